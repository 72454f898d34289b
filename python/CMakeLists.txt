# The Python package is the install components `runtime` and `python`, with the package's folder as their prefix.

if(INFERREL_BOOTSTRAP AND NOT Python_EXECUTABLE)
  execute_process(COMMAND ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/scripts/bootstrap.py bindings
                  COMMAND_ERROR_IS_FATAL ANY)
  set(environment ${PROJECT_SOURCE_DIR}/.deps/bindings)
  find_program(Python_EXECUTABLE python PATHS ${environment}/bin ${environment} NO_DEFAULT_PATH NO_CACHE REQUIRED)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# nanobind's own sources are not written for our warnings.
get_directory_property(our_options COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
nanobind_add_module(_core STABLE_ABI NB_DOMAIN inferrel NB_SUPPRESS_WARNINGS core.cpp)
target_compile_options(_core PRIVATE ${our_options})
target_link_libraries(_core PRIVATE inferrel::shared)
set_target_properties(_core PROPERTIES INSTALL_RPATH ${origin}/lib)
# A RUNPATH would hide a conda Python's own libstdc++, and the system's may be too old for modules imported later.
target_link_options(_core PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--disable-new-dtags>)

install(TARGETS _core DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY inferrel/ DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)
if(INFERREL_BOOTSTRAP AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  cmake_path(GET Python_EXECUTABLE PARENT_PATH tools)
  find_program(INFERREL_PATCHELF patchelf HINTS ${tools} NO_CACHE REQUIRED)
  install(CODE "execute_process(COMMAND ${bundle} rename ${destination} \"${INFERREL_PATCHELF}\" COMMAND_ERROR_IS_FATAL ANY)"
          COMPONENT python EXCLUDE_FROM_ALL)
endif()
