# isoform_component(NAME [EXCEPT subfolder] [PUBLIC libs...] [PRIVATE libs...] [TEST libs...])
#
# Makes the static library isoform_NAME from the sources below the current folder, and the test
# program test_NAME from the same folder under tests/. One target a folder, so that a dependency
# in the wrong direction fails to link.
function(isoform_component name)
  cmake_parse_arguments(arg "" "EXCEPT" "PUBLIC;PRIVATE;TEST" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "/${name}/${arg_EXCEPT}/[^/]*$")
  endif()
  add_library(isoform_${name} STATIC ${sources})
  target_include_directories(isoform_${name}
    PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(isoform_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  isoform_compile_options(isoform_${name})

  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  if(ISOFORM_TESTS)
    file(GLOB_RECURSE tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.cpp)
    list(FILTER tests EXCLUDE REGEX "/${name}/${arg_EXCEPT}/[^/]*$")
  endif()
  if(tests)
    add_executable(test_${name} ${tests})
    target_link_libraries(test_${name} PRIVATE isoform_${name} ${arg_TEST} GTest::gmock_main)
    isoform_compile_options(test_${name})
    target_compile_options(test_${name} PRIVATE -O0) # Tests take longer to optimize than to run.
    add_dependencies(test_programs test_${name})
    add_test(NAME ${name} COMMAND test_${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)
  endif()
endfunction()

function(isoform_compile_options target)
  # No contraction to FMA: the interpreter must round once an operation on every CPU.
  target_compile_options(${target} PRIVATE -ffp-contract=off -Wall -Wextra -Wno-sign-compare
    -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized
    -Wno-stringop-overread -Wno-stringop-overflow -Wno-array-bounds -Wno-restrict>)
endfunction()
