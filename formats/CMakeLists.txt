pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

isoform_component(formats PUBLIC isoform_ir PRIVATE PkgConfig::libzip)
target_include_directories(isoform_formats SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
# As one unit it would be the last to finish.
set_target_properties(isoform_formats PROPERTIES UNITY_BUILD_BATCH_SIZE 24)
