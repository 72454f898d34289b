# What the build does differently on each system.

if(WIN32)
  set(system_family windows)
  set(other_systems "posix|linux|macos")
  set(system_libraries ws2_32)
  add_compile_definitions(_WIN32_WINNT=0x0A00)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC spills AVX registers as if the stack were aligned for them, and on Windows it is not (GCC bug 54412).
    add_compile_options(-Wa,-muse-unaligned-vector-move -Wa,-mbig-obj)
  endif()
else()
  set(system_family posix)
  set(other_systems "windows|macos")
  if(APPLE)
    set(other_systems "windows|linux")
  endif()
endif()

# What a program needs from the system, and a library does not.
add_library(program_parts INTERFACE)
target_sources(program_parts INTERFACE ${PROJECT_SOURCE_DIR}/src/base/${system_family}/line_reader.cpp)
if(WIN32)
  enable_language(RC)
  target_sources(program_parts INTERFACE ${PROJECT_SOURCE_DIR}/src/base/windows/program.rc)
else()
  inferrel_c_library(edit histedit.h)
  target_link_libraries(program_parts INTERFACE c::edit)
endif()
