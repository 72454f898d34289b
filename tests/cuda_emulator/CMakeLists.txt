# Runs the CUDA back end's kernels on the CPU, so that their logic can be tested without a GPU. It shows nothing about
# speed, races or the driver. Put this folder of the build in LD_LIBRARY_PATH, and the device cuda:0 appears.

add_library(cuda_emulator MODULE kernels.cpp runtime.cpp threads.cpp $<TARGET_OBJECTS:cuda_host>)
# This folder comes first, for its version of intrinsics.cuh.
target_include_directories(cuda_emulator BEFORE PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_include_directories(cuda_emulator SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cuda_emulator PRIVATE inferrel_library fmt::fmt)
target_compile_options(cuda_emulator PRIVATE -fno-strict-aliasing -U_FORTIFY_SOURCE)
set_source_files_properties(kernels.cpp PROPERTIES COMPILE_OPTIONS "-Og;-Wno-unknown-pragmas;-Wno-uninitialized")
set_target_properties(cuda_emulator PROPERTIES OUTPUT_NAME inferrel-cuda)
# The back end is only looked for where there is a driver.
add_custom_command(TARGET cuda_emulator POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink libinferrel-cuda.so libcuda.so.1)

# The rest of the tests would take minutes here.
set(slow "Recurrences.FollowEveryUpdate:*FarBack*:*LongProducts*:*AnyNumberOfRows*:*PackWithoutLoss*:*Rounding.*")
add_test(NAME cuda_emulated COMMAND backends_test --gtest_brief=1
         "--gtest_filter=Att*:Enc*:Gpu*:Heads*:Operations*:Recurrences*:*/Q4_K:*/F32:*Embeddings*-${slow}")
set_tests_properties(cuda_emulated PROPERTIES
  ENVIRONMENT "LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR};INFERREL_TEST_DEVICE=cuda:0")
