if(MSVC)
  message(FATAL_ERROR "On Windows, inferrel builds with MinGW-w64; see docs/platforms.md")
endif()

# How a run path names the folder of the file that holds it.
set(origin $ORIGIN)
if(APPLE)
  set(origin @loader_path)
endif()
list(APPEND CMAKE_INSTALL_RPATH ${origin}/../lib ${origin}/../lib/inferrel)

if(INFERREL_BOOTSTRAP)
  find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
  # conda-forge builds for another compiler on Windows, so there the libraries are MSYS2's, but for one.
  set(environment libraries)
  if(WIN32)
    set(environment httplib)
  endif()
  execute_process(COMMAND ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/scripts/bootstrap.py ${environment}
                  COMMAND_ERROR_IS_FATAL ANY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS environments/libraries.txt)
  list(PREPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/.deps/${environment})
  # conda-forge's C++ libraries need the newer libstdc++ or libc++ that comes with them.
  link_directories(${PROJECT_SOURCE_DIR}/.deps/${environment}/lib)
  if(APPLE)
    # That libc++ has from_chars for floats, which the system's lacks before macOS 26.
    add_compile_definitions(_LIBCPP_DISABLE_AVAILABILITY)
  endif()
endif()

find_package(Threads REQUIRED)
find_package(OpenSSL REQUIRED)
foreach(package CLI11 Eigen3 fmt hwy nlohmann_json)
  find_package(${package} CONFIG REQUIRED)
endforeach()

# Each instruction set multiplies the kernels' build time, so keep those that differ in what matters: AVX-512 with
# VNNI, AVX2, NEON with dot products, and the processor family's baseline.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  # Highway uses dot products only along with BF16, which Apple's M1 and Graviton2 lack, so our HWY_NEON kernels emit
  # them by hand, and we choose between the two ourselves. Both are compiled with the same options, since GCC cannot
  # inline Highway's constructors across a change of them. The compiler never emits the AES that this allows.
  set(instruction_sets "HWY_NEON|HWY_NEON_WITHOUT_AES")
  target_compile_definitions(hwy::hwy INTERFACE HWY_COMPILE_ALL_ATTAINABLE HWY_HAVE_RUNTIME_DISPATCH=0)
  if(NOT APPLE)
    add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-march=armv8-a+crypto>)
  endif()
else()
  set(instruction_sets "HWY_AVX3_DL|HWY_AVX2|HWY_SSE2|HWY_EMU128|HWY_SCALAR")
endif()
target_compile_definitions(hwy::hwy INTERFACE "HWY_DISABLED_TARGETS=(~(${instruction_sets}))")

# Finds a C library without pkg-config, which a fresh machine may lack.
function(inferrel_c_library name header)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  add_library(c::${name} UNKNOWN IMPORTED)
  set_target_properties(c::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

inferrel_c_library(pcre2-8 pcre2.h)
inferrel_c_library(sndfile sndfile.h)
inferrel_c_library(soxr soxr.h)
inferrel_c_library(sqlite3 sqlite3.h)
inferrel_c_library(utf8proc utf8proc.h)

# cpp-httplib's own package file insists on compression libraries that we do not use.
find_path(httplib_INCLUDE_DIR httplib.h REQUIRED)
add_library(httplib::httplib INTERFACE IMPORTED)
target_include_directories(httplib::httplib INTERFACE ${httplib_INCLUDE_DIR})
target_compile_definitions(httplib::httplib INTERFACE CPPHTTPLIB_OPENSSL_SUPPORT)
target_link_libraries(httplib::httplib INTERFACE OpenSSL::SSL Threads::Threads)
# OpenSSL alone judges certificates, so that SSL_CERT_FILE means the same everywhere.
if(WIN32)
  target_compile_definitions(httplib::httplib INTERFACE CPPHTTPLIB_DISABLE_WINDOWS_AUTOMATIC_ROOT_CERTIFICATES_UPDATE)
  target_link_libraries(httplib::httplib INTERFACE crypt32 ws2_32)
elseif(APPLE)
  target_compile_definitions(httplib::httplib INTERFACE CPPHTTPLIB_DISABLE_MACOSX_AUTOMATIC_ROOT_CERTIFICATES)
endif()
