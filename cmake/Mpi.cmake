# MPI is linked only by a library of its own, which is loaded under a launcher, so that the program starts without it.

option(INFERREL_MPI "Build the support for several machines if MPI is found" ON)
if(NOT INFERREL_MPI)
  return()
endif()
if(NOT DEFINED MPI_HOME AND EXISTS ${PROJECT_SOURCE_DIR}/.deps/mpi)
  set(MPI_HOME ${PROJECT_SOURCE_DIR}/.deps/mpi)
endif()
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3.0 QUIET COMPONENTS CXX)
if(NOT MPI_FOUND)
  return()
endif()

add_library(inferrel-mpi MODULE src/mpi/ring.cpp)
target_include_directories(inferrel-mpi PRIVATE src)
target_link_libraries(inferrel-mpi PRIVATE inferrel_library fmt::fmt MPI::MPI_CXX)
set_target_properties(inferrel-mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS inferrel-mpi LIBRARY DESTINATION lib)

# The module is loaded by its bare name.
set_property(TARGET inferrel_library APPEND PROPERTY BUILD_RPATH ${PROJECT_BINARY_DIR})
