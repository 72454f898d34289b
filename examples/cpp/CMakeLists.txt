cmake_minimum_required(VERSION 3.24)
project(inferrel_cpp_examples LANGUAGES CXX)

find_package(inferrel 0.1 CONFIG REQUIRED)
add_executable(ask ask.cpp)
target_compile_features(ask PRIVATE cxx_std_20)
target_link_libraries(ask PRIVATE inferrel::shared)
