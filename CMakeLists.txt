cmake_minimum_required(VERSION 3.25)
project(isoform VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

option(ISOFORM_TESTS "Build the tests" OFF)
option(ISOFORM_PYTHON "Build the Python package" OFF)
option(ISOFORM_FUZZ "Build the fuzzer; needs clang" OFF)

include(cmake/Components.cmake)

# With paths relative to the source, a clone or a wheel build reuses what a checkout compiled.
find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()

add_link_options(LINKER:--build-id) # It is part of the key of a cached kernel.

find_package(Boost 1.81 REQUIRED CONFIG)
find_package(fmt REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED CONFIG)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

if(ISOFORM_TESTS)
  enable_testing()
  add_custom_target(test_programs)
  find_package(GTest REQUIRED CONFIG)
  find_package(rapidcheck REQUIRED CONFIG)
endif()

foreach(folder support lapack ir formats egraph rules extract verify runtime codegen/plan verify/plan
    codegen/llvm driver)
  add_subdirectory(${folder})
endforeach()

if(ISOFORM_PYTHON)
  add_subdirectory(python)
endif()

if(ISOFORM_TESTS)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
endif()
if(ISOFORM_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()
