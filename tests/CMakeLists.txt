find_package(GTest CONFIG REQUIRED)
add_custom_target(unit_tests)

if(INFERREL_SANITIZE)
  # These repeat a step millions of times, or a test for one more family of models, and would take minutes.
  string(JOIN : too_slow *.LongRunsPass* JinjaLimits.BoundWork JinjaLimits.BoundMemory Speculator.GainsWhere*
         *.ServesEveryoneUnderTightMemory/* *.StaysWithinASmallDevice/* */dense */window */experts */encoder_decoder)
endif()

# Makes the test program NAME_test of every C++ file under tests/NAME. Further arguments are its link libraries.
function(inferrel_test name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  # Test macros are slow to optimise, and the engine's code is optimised in its own libraries.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE GTest::gtest_main GTest::gmock ${ARGN})
  if(WIN32)
    target_sources(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/src/base/windows/program.rc)
  endif()
  if(name STREQUAL "base")
    target_precompile_headers(${name}_test PRIVATE ${common_headers} <random> <gmock/gmock.h>)
  else()
    target_precompile_headers(${name}_test REUSE_FROM base_test)
  endif()
  add_dependencies(unit_tests ${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1 --gtest_filter=-${too_slow})
  # Tests that are about a GPU ask for it by name.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT INFERREL_DEVICE=cpu)
endfunction()

inferrel_test(base room_base)
inferrel_test(loading room_loading)
inferrel_test(text room_text)
inferrel_test(graph room_backends)
inferrel_test(backends room_backends)
inferrel_test(architectures room_engine)
inferrel_test(memory room_memory room_backends)
inferrel_test(engine room_engine)
inferrel_test(audio room_audio)
inferrel_test(index room_index)

# Each file in tests/probes is a program through which the Python tests reach a part that has no command.
file(GLOB probes CONFIGURE_DEPENDS probes/*.cpp)
foreach(source ${probes})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE room_text)
endforeach()
target_link_libraries(batch_probe PRIVATE room_engine)
target_link_libraries(index_probe PRIVATE room_index)

# Each file in tests/fuzz is a program for libFuzzer. Without the sanitizers, this only tells the linter their flags.
file(GLOB fuzzers CONFIGURE_DEPENDS fuzz/*.cpp)
foreach(source ${fuzzers})
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${source})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz_${name} PRIVATE room_text)
endforeach()
target_link_libraries(fuzz_request PRIVATE room_server)
target_link_libraries(fuzz_settings PRIVATE room_engine)

if(TARGET cuda_host)
  add_subdirectory(cuda_emulator)
endif()

# The tests build these against an installed copy. This is only so that the linter knows their flags.
if(CMAKE_DISABLE_PRECOMPILE_HEADERS)
  enable_language(C)
  file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/c*/*.c* ${PROJECT_SOURCE_DIR}/bench/bindings.c)
  add_library(examples OBJECT EXCLUDE_FROM_ALL ${examples})
  target_link_libraries(examples PRIVATE inferrel::shared)
endif()
