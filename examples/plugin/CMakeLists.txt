cmake_minimum_required(VERSION 3.24)
project(vaultgemma_plugin LANGUAGES CXX)

find_package(inferrel CONFIG REQUIRED)
add_library(vaultgemma MODULE vaultgemma.cpp)
target_link_libraries(vaultgemma PRIVATE inferrel::inferrel)
