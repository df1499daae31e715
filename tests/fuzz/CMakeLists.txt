add_executable(fuzz fuzz.cpp)
target_link_libraries(fuzz PRIVATE isoform_formats isoform_rules)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
isoform_compile_options(fuzz)
