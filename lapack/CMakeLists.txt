find_file(OPENBLAS_ARCHIVE libopenblas.a PATH_SUFFIXES lib/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-pthread lib
  REQUIRED)

# It goes into users' libraries too, which have no sanitizer's runtime.
add_library(isoform_lapack_table OBJECT table.cpp)
target_include_directories(isoform_lapack_table PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(isoform_lapack_table PRIVATE -fno-sanitize=all -fno-exceptions)

set(object ${CMAKE_CURRENT_BINARY_DIR}/openblas.o)
add_custom_command(OUTPUT ${object} DEPENDS isoform_lapack_table $<TARGET_OBJECTS:isoform_lapack_table>
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o ${object} $<TARGET_OBJECTS:isoform_lapack_table>
    ${OPENBLAS_ARCHIVE} -lgcc -Wl,-d,--force-group-allocation,-z,noexecstack
  COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol=isoform_lapack --weaken-symbol=isoform_lapack
    --strip-unneeded ${object})

add_library(isoform_lapack STATIC lapack.cpp ${object})
target_include_directories(isoform_lapack PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(isoform_lapack PRIVATE Threads::Threads m)
set_source_files_properties(lapack.cpp PROPERTIES OBJECT_DEPENDS ${object}
  COMPILE_DEFINITIONS ISOFORM_LAPACK_OBJECT="${object}")
set_target_properties(isoform_lapack isoform_lapack_table PROPERTIES UNITY_BUILD OFF)
