find_package(ZLIB REQUIRED)
pkg_check_modules(CBC REQUIRED IMPORTED_TARGET cbc)

isoform_component(extract
  PUBLIC isoform_support
  PRIVATE Boost::headers nlohmann_json::nlohmann_json PkgConfig::CBC ZLIB::ZLIB)
