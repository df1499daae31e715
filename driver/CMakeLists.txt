find_package(CLI11 REQUIRED CONFIG)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

set(parts ir formats egraph rules extract verify runtime plan plan_proof llvm)
list(TRANSFORM parts PREPEND isoform_)

isoform_component(driver EXCEPT cli
  PUBLIC ${parts} nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::XXHASH ${CMAKE_DL_LIBS}
  TEST rapidcheck)
set_source_files_properties(pipeline.cpp PROPERTIES
  COMPILE_DEFINITIONS ISOFORM_VERSION="${PROJECT_VERSION}")

option(ISOFORM_CBLAS "Build the CBLAS back end, if OpenBLAS is installed" ON)
pkg_check_modules(OPENBLAS QUIET openblas)
if(ISOFORM_CBLAS AND OPENBLAS_FOUND)
  set_source_files_properties(offload/cblas.cpp PROPERTIES
    COMPILE_DEFINITIONS ISOFORM_HAS_CBLAS INCLUDE_DIRECTORIES "${OPENBLAS_INCLUDE_DIRS}")
endif()

file(GLOB commands CONFIGURE_DEPENDS cli/*.cpp)
add_executable(isoform ${commands})
target_link_libraries(isoform PRIVATE isoform_driver CLI11::CLI11)
isoform_compile_options(isoform)
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_OPTIONS -O0) # Slow to optimize.

if(ISOFORM_TESTS)
  set(ISOFORM_RANDOM_PROGRAMS 100 CACHE STRING "How many ctest checks in each mode")
  set_tests_properties(driver PROPERTIES
    ENVIRONMENT "RC_PARAMS=seed=1 max_success=${ISOFORM_RANDOM_PROGRAMS}")

  add_executable(example_backend ${PROJECT_SOURCE_DIR}/examples/backend/backend.cpp)
  target_link_libraries(example_backend PRIVATE isoform_driver)
  add_dependencies(test_programs example_backend)
  add_test(NAME example_backend COMMAND example_backend)
endif()
