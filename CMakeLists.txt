cmake_minimum_required(VERSION 3.21)
project(inferrel VERSION 0.1.0 LANGUAGES CXX)

option(INFERREL_BOOTSTRAP "Install the libraries into .deps; turn off to use your own" ON)
option(INFERREL_TESTS "Build the unit tests" OFF)
option(INFERREL_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Dependencies.cmake)
include(cmake/Rooms.cmake)

inferrel_room(base PUBLIC fmt::fmt Threads::Threads)
inferrel_room(loading PUBLIC room_base PRIVATE nlohmann_json::nlohmann_json httplib::httplib)
inferrel_room(text PUBLIC room_loading nlohmann_json::nlohmann_json PRIVATE c::pcre2-8 c::utf8proc)

if(INFERREL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
