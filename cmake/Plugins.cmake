# What a plugin is built against: the headers of the rooms that an architecture may include, and the shared library.

set(plugin_headers)
foreach(folder base loading graph layers architectures/core)
  file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.h)
  list(APPEND plugin_headers ${headers})
  install(FILES ${headers} DESTINATION include/inferrel/${folder} COMPONENT development)
endforeach()

# The interface is C++, so any change to those headers makes another build.
set(digests)
foreach(header ${plugin_headers})
  file(SHA256 ${header} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest ${digests})
string(SUBSTRING ${digest} 0 12 digest)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${plugin_headers})
file(CONFIGURE OUTPUT generated/base/build_id.h
     CONTENT "#pragma once\n\n#define INFERREL_BUILD_ID \"${PROJECT_VERSION}+${digest}\"\n")
target_include_directories(room_architectures PRIVATE ${PROJECT_BINARY_DIR}/generated)

get_target_property(fmt_headers fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
install(FILES ${fmt_headers}/fmt/base.h DESTINATION include/inferrel/fmt COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/generated/base/build_id.h DESTINATION include/inferrel/base COMPONENT development)
target_include_directories(inferrel_library INTERFACE $<INSTALL_INTERFACE:include/inferrel>)
target_compile_features(inferrel_library PUBLIC cxx_std_20)
