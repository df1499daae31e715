find_package(ZLIB REQUIRED)
pkg_check_modules(CBC REQUIRED IMPORTED_TARGET cbc)

isoform_component(extract
  PUBLIC isoform_support isoform_plan
  PRIVATE Boost::headers nlohmann_json::nlohmann_json PkgConfig::CBC ZLIB::ZLIB)
# Boost.Graph hides the get() that disjoint_sets calls, if it is included first.
set_source_files_properties(graph.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
