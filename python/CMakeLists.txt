find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy
  ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind REQUIRED CONFIG)

nanobind_add_module(_isoform STABLE_ABI NB_SUPPRESS_WARNINGS
  module.cpp arrays.cpp checks.cpp options.cpp sizes.cpp terms.cpp threads.cpp xla.cpp)
target_link_libraries(_isoform PRIVATE isoform_driver Python::NumPy)
# Shares a process with JAX and ONNX Runtime, so it exports nothing but its entry point.
target_link_options(_isoform PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# The build folder holds the whole package, for PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/isoform)
set_target_properties(_isoform PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package}/torch)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/isoform
  isoform/*.py isoform/torch/*.py isoform/*.pyi isoform/py.typed)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/isoform/${module} ${package}/${module} SYMBOLIC)
endforeach()

set(metadata ${CMAKE_CURRENT_BINARY_DIR}/isoform-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Name: isoform\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\nisoform = isoform.torch:backend\n")

if(SKBUILD)
  install(TARGETS _isoform LIBRARY DESTINATION isoform)
  install(TARGETS isoform RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
  if(ISOFORM_LICENSES) # Of what a self-contained wheel bundles.
    install(DIRECTORY ${ISOFORM_LICENSES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
  endif()
endif()
