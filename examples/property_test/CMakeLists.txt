cmake_minimum_required(VERSION 3.25)
project(property_test CXX)

find_package(isoform REQUIRED)
find_package(GTest REQUIRED)

add_executable(toy_pass_test toy_pass_test.cpp)
target_link_libraries(toy_pass_test PRIVATE isoform::isoform GTest::gtest_main)
