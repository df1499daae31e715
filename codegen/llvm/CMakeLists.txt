find_package(LLVM 19.1 REQUIRED CONFIG) # The minor version must be named.

# Loading all of LLVM costs a process 30 MiB, and it may already hold another version. So releases
# link the parts that they use. The shared library is quicker to link.
option(ISOFORM_SHARED_LLVM "Link LLVM's shared library" OFF)
set(llvm LLVM)
if(NOT ISOFORM_SHARED_LLVM)
  llvm_map_components_to_libnames(llvm orcjit passes irreader linker
    x86codegen x86asmparser x86desc x86info aarch64codegen aarch64desc aarch64info)
endif()

isoform_component(llvm PUBLIC isoform_ir isoform_runtime PRIVATE isoform_plan ${llvm}
  TEST isoform_plan isoform_plan_proof)
target_include_directories(isoform_llvm SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_options(isoform_llvm INTERFACE LINKER:--gc-sections)
