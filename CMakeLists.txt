cmake_minimum_required(VERSION 3.24)
project(inferrel VERSION 0.1.0 LANGUAGES CXX)

option(INFERREL_BOOTSTRAP "Install the libraries into .deps; turn off to use your own" ON)
option(INFERREL_CUDA "Build the CUDA back end if nvcc is found" ON)
option(INFERREL_PYTHON "Build the Python module" OFF)
option(INFERREL_TESTS "Build the unit tests" OFF)
option(INFERREL_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME runtime)

include(cmake/Dependencies.cmake)
include(cmake/Rooms.cmake)

inferrel_room(base PUBLIC fmt::fmt Threads::Threads PRIVATE hwy::hwy ${CMAKE_DL_LIBS})
inferrel_room(loading PUBLIC room_base PRIVATE nlohmann_json::nlohmann_json httplib::httplib)
inferrel_room(text PUBLIC room_loading nlohmann_json::nlohmann_json PRIVATE c::pcre2-8 c::utf8proc)
inferrel_room(graph PUBLIC room_loading)
inferrel_room(layers PUBLIC room_graph)
inferrel_room(architectures PUBLIC room_layers room_audio)
inferrel_room(backends PUBLIC room_graph PRIVATE hwy::hwy)
inferrel_room(audio PUBLIC room_base PRIVATE hwy::hwy c::sndfile c::soxr Eigen3::Eigen)
inferrel_room(memory PUBLIC room_graph PRIVATE OpenSSL::Crypto)
# Nothing refers to an architecture's file, so the linker must be told to keep it.
inferrel_room(engine PUBLIC room_text room_audio room_backends room_memory room_layers
              "$<LINK_LIBRARY:WHOLE_ARCHIVE,room_architectures>")
inferrel_room(convert PUBLIC room_text room_layers "$<LINK_LIBRARY:WHOLE_ARCHIVE,room_architectures>")
inferrel_room(index PUBLIC room_engine PRIVATE c::sqlite3 hwy::hwy)
inferrel_room(server PUBLIC room_engine PRIVATE httplib::httplib)
inferrel_room(capi PUBLIC room_index room_server)
target_include_directories(room_capi PUBLIC include)
set_source_files_properties(src/capi/boundary.cpp PROPERTIES COMPILE_DEFINITIONS INFERREL_VERSION="${PROJECT_VERSION}")
include(cmake/Grammar.cmake)
include(cmake/Server.cmake)
include(cmake/ChatPage.cmake)

# One shared library of all rooms, so that the program and its plugins share one registry.
add_library(inferrel_library SHARED)
foreach(room base loading text graph layers backends audio memory engine convert index server capi)
  target_sources(inferrel_library PRIVATE $<TARGET_OBJECTS:room_${room}>)
endforeach()
target_link_libraries(inferrel_library PRIVATE room_engine room_convert room_capi)
set_target_properties(inferrel_library PROPERTIES OUTPUT_NAME inferrel)
# Else it would call a program's own copies of inline functions, such as std::string's, which may not be optimised.
target_link_options(inferrel_library PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-Bsymbolic-functions>)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
# Of two copies of an inline function the linker keeps the first, and those of main.cpp are slow.
list(FILTER cli_sources EXCLUDE REGEX /main.cpp$)
add_executable(inferrel ${cli_sources} src/cli/main.cpp)
# On Windows, its import library would take the name of the shared library's.
set_target_properties(inferrel PROPERTIES ARCHIVE_OUTPUT_NAME inferrel-program)
target_include_directories(inferrel PRIVATE src)
target_precompile_headers(inferrel PRIVATE ${common_headers} <cli/open_model.h>)
target_link_libraries(inferrel PRIVATE inferrel_library fmt::fmt nlohmann_json::nlohmann_json CLI11::CLI11 program_parts)
# The parser runs once, and optimising its templates would take longer than any other file.
set_source_files_properties(src/cli/main.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS INFERREL_VERSION="${PROJECT_VERSION}")

include(cmake/Cuda.cmake)
include(cmake/Mpi.cmake)
include(cmake/Plugins.cmake)
include(cmake/Install.cmake)
if(INFERREL_PYTHON)
  add_subdirectory(python)
endif()

if(INFERREL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
