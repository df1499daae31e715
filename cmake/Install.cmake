# libisoform, the command, the headers, and the files that find_package(isoform) reads.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(isoform_library SHARED $<TARGET_OBJECTS:isoform_driver>)
target_link_libraries(isoform_library PRIVATE isoform_driver)
target_link_options(isoform_library PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_include_directories(isoform_library INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(isoform_library INTERFACE cxx_std_20)
set_target_properties(isoform_library PROPERTIES OUTPUT_NAME isoform EXPORT_NAME isoform
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
add_library(isoform::isoform ALIAS isoform_library)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/isoform)
write_basic_package_version_file(isoformConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS isoform)
install(TARGETS isoform_library EXPORT isoform)
install(DIRECTORY include/isoform TYPE INCLUDE)
install(EXPORT isoform NAMESPACE isoform:: FILE isoformConfig.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/isoformConfigVersion.cmake DESTINATION ${package_folder})
