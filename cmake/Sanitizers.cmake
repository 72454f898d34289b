# A build under AddressSanitizer and UndefinedBehaviorSanitizer, with the hooks that libFuzzer steers by. It needs
# Clang; scripts/sanitize makes one.

option(INFERREL_SANITIZE "Build for the sanitizers and the fuzzers" OFF)
if(NOT INFERREL_SANITIZE)
  return()
endif()

set(CMAKE_CXX_FLAGS_RELEASE "")
# The check of each virtual call would add half to the build.
set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr)
add_compile_options(${sanitizers} -fsanitize=fuzzer-no-link -fno-sanitize-recover=all -gline-tables-only)
# Clang reports GCC 12's own std::stable_sort.
add_compile_options(-Wno-deprecated-declarations)
add_link_options(${sanitizers})
add_compile_definitions(_GLIBCXX_ASSERTIONS)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # The kernels are slow to instrument, so they get one instruction set.
  add_compile_options(-march=haswell -maes)
  add_compile_definitions(HWY_COMPILE_ONLY_STATIC)
endif()

# Where the fuzzers and the tests spend their time. The rest would take longer to optimise than to run.
set(optimised_rooms base loading text backends audio)
