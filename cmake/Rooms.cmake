add_compile_options(-Wall -Wextra -Wshadow -Wpedantic $<$<BOOL:${INFERREL_WERROR}>:-Werror>)
# A contracted multiply-add rounds differently, and the compiler contracts by context: the bits would vary by batch.
add_compile_options(-ffp-contract=off -fno-math-errno)
# The kernels are unrolled by hand, so -O3 would only add build time.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# The rooms also go into the shared library. Nothing replaces their functions there, so they may be inlined.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)

include(${CMAKE_CURRENT_LIST_DIR}/Systems.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Sanitizers.cmake)

# Precompiled, which takes a second off each file.
set(common_headers <algorithm> <chrono> <cmath> <filesystem> <functional> <map> <memory> <optional> <set> <span> <sstream>
                   <string> <variant> <vector>)
file(CONFIGURE OUTPUT generated/empty.cpp CONTENT "")
add_library(precompiled OBJECT ${PROJECT_BINARY_DIR}/generated/empty.cpp)
target_precompile_headers(precompiled PRIVATE ${common_headers})

# Makes the static library room_NAME of every source file under src/NAME. Further arguments are its link libraries.
function(inferrel_room name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/src/backends/cuda/")  # a library of its own
  list(FILTER sources EXCLUDE REGEX "/src/base/(${other_systems})/|/line_reader.cpp$")
  add_library(room_${name} STATIC ${sources})
  target_include_directories(room_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(room_${name} ${ARGN} PRIVATE ${system_libraries})
  if(name STREQUAL "architectures")
    # These files are many and small, so nearly all their time would go into their one header.
    target_precompile_headers(room_${name} PRIVATE <architectures/core/decoder.h>)
  elseif(name IN_LIST optimised_rooms)
    # No fuzzer steers by what numbers do.
    target_compile_options(room_${name} PRIVATE -O1 $<$<IN_LIST:${name},backends$<SEMICOLON>audio>:-fno-sanitize=fuzzer-no-link>)
    target_precompile_headers(room_${name} PRIVATE ${common_headers})
  else()
    target_precompile_headers(room_${name} REUSE_FROM precompiled)
  endif()
endfunction()
