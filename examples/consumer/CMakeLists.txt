# A project that uses an installed isoform:
#   cmake -S examples/consumer -B consumer -DCMAKE_PREFIX_PATH=PREFIX && cmake --build consumer
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

find_package(isoform REQUIRED)

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE isoform::isoform)
