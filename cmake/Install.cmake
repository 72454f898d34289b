# What `cmake --install` writes. The component `runtime` is the program and its libraries; `development` is the rest.

set_target_properties(inferrel_library PROPERTIES EXPORT_NAME inferrel)
install(TARGETS inferrel)
install(TARGETS inferrel_library EXPORT inferrel LIBRARY DESTINATION lib ARCHIVE DESTINATION lib COMPONENT development)

# What a program links. inferrel::inferrel is for plugins, and would put the engine's inner headers in its way.
add_library(inferrel_shared INTERFACE)
target_include_directories(inferrel_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(inferrel_shared INTERFACE $<LINK_ONLY:inferrel_library>)
set_target_properties(inferrel_shared PROPERTIES EXPORT_NAME shared)
add_library(inferrel::shared ALIAS inferrel_shared)

set(needed fmt hwy ssl crypto pcre2-8 utf8proc sndfile soxr sqlite3)
if(INFERREL_BOOTSTRAP)
  # An installed copy must not depend on the checkout. Libraries that lie where Highway does are ours to bring.
  set(bundle "\"${Python3_EXECUTABLE}\" \"${PROJECT_SOURCE_DIR}/scripts/bundle.py\"")
  set(destination "\"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\"")
  install(CODE "
    file(GET_RUNTIME_DEPENDENCIES EXECUTABLES \"$<TARGET_FILE:inferrel>\" DIRECTORIES \"$<TARGET_FILE_DIR:hwy::hwy>\"
         RESOLVED_DEPENDENCIES_VAR found UNRESOLVED_DEPENDENCIES_VAR systems CONFLICTING_DEPENDENCIES_PREFIX twice
         PRE_EXCLUDE_REGEXES \"^(.*/)?lib(stdc..|gcc_s)[.]so\" ^api-ms- ^ext-ms-)
    execute_process(COMMAND ${bundle} copy ${destination} \"$<TARGET_FILE_DIR:hwy::hwy>\" \${found}
                    COMMAND_ERROR_IS_FATAL ANY)")
  list(JOIN needed " " names)
  if(NOT WIN32)
    install(CODE "execute_process(COMMAND ${bundle} link ${destination} ${names} COMMAND_ERROR_IS_FATAL ANY)"
            COMPONENT development)
  endif()
  install(FILES ${xgrammar_LIBRARY} DESTINATION lib/inferrel COMPONENT development)
endif()
if(SKBUILD)
  return()
endif()

# The static library is of the same objects. Nothing refers to an architecture's, so a program must link the whole.
get_target_property(objects inferrel_library SOURCES)
add_library(inferrel_archive STATIC ${objects} $<TARGET_OBJECTS:room_architectures>)
set_target_properties(inferrel_archive PROPERTIES OUTPUT_NAME inferrel-static EXPORT_NAME archive LINKER_LANGUAGE CXX)
# A C compiler does not link the C++ runtime by itself.
set(runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER runtime INCLUDE REGEX "^(stdc..|c[+][+]|m)$")
list(PREPEND needed xgrammar)
list(APPEND needed ${runtime} ${system_libraries} ${CMAKE_DL_LIBS} ${CMAKE_THREAD_LIBS_INIT})
if(WIN32)
  list(APPEND needed crypt32)
endif()
list(TRANSFORM needed PREPEND -l REGEX "^[^-]")

add_library(inferrel_static INTERFACE)
target_include_directories(inferrel_static INTERFACE $<INSTALL_INTERFACE:include>)
target_link_directories(inferrel_static INTERFACE $<INSTALL_INTERFACE:lib/inferrel>)
target_link_libraries(inferrel_static INTERFACE "$<INSTALL_INTERFACE:$<LINK_LIBRARY:WHOLE_ARCHIVE,inferrel::archive>>" ${needed})
set_target_properties(inferrel_static PROPERTIES EXPORT_NAME static)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(generated/inferrelConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS inferrel_shared inferrel_static inferrel_archive EXPORT inferrel ARCHIVE DESTINATION lib COMPONENT development)
install(EXPORT inferrel NAMESPACE inferrel:: FILE inferrelConfig.cmake DESTINATION lib/cmake/inferrel COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/generated/inferrelConfigVersion.cmake DESTINATION lib/cmake/inferrel COMPONENT development)
install(DIRECTORY include/inferrel DESTINATION include COMPONENT development)

function(inferrel_pkg_config name libraries)
  configure_file(cmake/inferrel.pc.in generated/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/generated/${name}.pc DESTINATION lib/pkgconfig COMPONENT development)
endfunction()

list(JOIN needed " " needed)
if(APPLE)
  set(whole "-Wl,-force_load,\${libdir}/libinferrel-static.a")
else()
  set(whole "-Wl,--whole-archive,\${libdir}/libinferrel-static.a,--no-whole-archive")
endif()
inferrel_pkg_config(inferrel "-L\${libdir} -Wl,-rpath,\${libdir} -linferrel")
inferrel_pkg_config(inferrel-static "${whole} -L\${libdir}/inferrel -Wl,-rpath,\${libdir}/inferrel ${needed}")
