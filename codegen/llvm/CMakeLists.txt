find_package(LLVM 19.1 REQUIRED CONFIG) # The minor version must be named.

isoform_component(llvm PUBLIC isoform_ir isoform_runtime PRIVATE isoform_plan LLVM TEST isoform_plan)
target_include_directories(isoform_llvm SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
