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

file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS src/backends/cuda/*.cpp src/backends/cuda/*.cu)
add_library(inferrel-cuda MODULE ${cuda_sources})
target_include_directories(inferrel-cuda PRIVATE src)
set_target_properties(inferrel-cuda PROPERTIES CUDA_STANDARD 20)
target_link_libraries(inferrel-cuda PRIVATE inferrel_library fmt::fmt CUDA::cudart_static CUDA::cublas)
set(nvcc_options --extended-lambda --expt-relaxed-constexpr --fmad=false -Xfatbin=-compress-all
                 $<$<BOOL:${INFERREL_WERROR}>:--Werror=all-warnings>)
# The other options are the C++ compiler's, and nvcc's own output for it would not pass them.
get_target_property(cxx_options inferrel-cuda COMPILE_OPTIONS)
set_target_properties(inferrel-cuda PROPERTIES
  COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>;$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
set_property(TARGET inferrel-cuda APPEND PROPERTY INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})
install(TARGETS inferrel-cuda LIBRARY DESTINATION lib)

# The module is loaded by its bare name.
set_property(TARGET inferrel_library APPEND PROPERTY BUILD_RPATH ${PROJECT_BINARY_DIR})
list(APPEND CMAKE_BUILD_RPATH ${PROJECT_BINARY_DIR})
