cmake_minimum_required(VERSION 3.24)
project(inferrel_c_examples LANGUAGES C)

set(LINKAGE shared CACHE STRING "shared or static")
find_package(inferrel 0.1 CONFIG REQUIRED)
foreach(name architectures chat similarity)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE inferrel::${LINKAGE})
endforeach()
