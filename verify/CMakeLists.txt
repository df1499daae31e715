pkg_check_modules(Z3 REQUIRED IMPORTED_TARGET z3)
isoform_component(verify EXCEPT plan
  PUBLIC isoform_ir PRIVATE isoform_rules PkgConfig::Z3 TEST isoform_rules)
