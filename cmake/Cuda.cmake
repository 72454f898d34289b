# The CUDA back end is a library of its own, loaded at run time, so that the same program starts without a driver.

if(NOT INFERREL_CUDA)
  return()
endif()
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  return()
endif()

# Code for 8.0 runs on every 8.x, and the driver compiles that for 9.0 for anything later.
set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "The GPUs to compile for")
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.5)
  message(WARNING "The CUDA back end needs nvcc 12.5 or later, and is left out")
  return()
endif()
find_package(CUDAToolkit REQUIRED)
# CMake learnt this in 3.25.2.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

file(GLOB host_sources CONFIGURE_DEPENDS src/backends/cuda/*.cpp)
add_library(cuda_host OBJECT ${host_sources})
target_include_directories(cuda_host PUBLIC src)
target_include_directories(cuda_host SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cuda_host PUBLIC fmt::fmt)

file(GLOB kernel_sources CONFIGURE_DEPENDS src/backends/cuda/kernels/*.cu)
add_library(inferrel-cuda MODULE ${kernel_sources})
target_link_libraries(inferrel-cuda PRIVATE cuda_host inferrel_library CUDA::cudart_static CUDA::cublas)
# These replace the C++ compiler's options, which nvcc's own output would not pass.
set(nvcc_options --extended-lambda --expt-relaxed-constexpr --fmad=false -Xfatbin=-compress-all
                 $<$<BOOL:${INFERREL_WERROR}>:--Werror=all-warnings>)
set_target_properties(inferrel-cuda PROPERTIES CUDA_STANDARD 20 COMPILE_OPTIONS "${nvcc_options}")
set_property(TARGET inferrel-cuda APPEND PROPERTY INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})
install(TARGETS inferrel-cuda LIBRARY DESTINATION lib)

# The module is loaded by its bare name.
set_property(TARGET inferrel_library APPEND PROPERTY BUILD_RPATH ${PROJECT_BINARY_DIR})
list(APPEND CMAKE_BUILD_RPATH ${PROJECT_BINARY_DIR})
