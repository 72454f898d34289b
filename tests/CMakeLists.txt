find_package(GTest CONFIG REQUIRED)

# Makes the test program NAME_test of every C++ file under tests/NAME. Further arguments are its link libraries.
function(inferrel_test name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  # Test macros are slow to optimise, and the engine's code is optimised in its own libraries.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE GTest::gtest_main GTest::gmock ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

inferrel_test(base room_base)
inferrel_test(loading room_loading)
inferrel_test(text room_text)
inferrel_test(graph room_backends)
inferrel_test(backends room_backends)
inferrel_test(architectures room_engine)
inferrel_test(memory room_memory room_backends)
inferrel_test(engine room_engine)

# Each file in tests/probes is a program through which the Python tests reach a part that has no command.
file(GLOB probes CONFIGURE_DEPENDS probes/*.cpp)
foreach(source ${probes})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE room_text)
endforeach()
