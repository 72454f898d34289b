# Nearly all the time of the server's files would go into the same JSON templates, so they are compiled together. The
# linter, which turns precompiled headers off, still gets them one by one.
if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
  set_target_properties(room_server PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  file(GLOB core CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/server/*.cpp)
  file(GLOB dialects CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/server/dialects/*.cpp)
  set_source_files_properties(${core} PROPERTIES UNITY_GROUP core)
  set_source_files_properties(${dialects} PROPERTIES UNITY_GROUP dialects)
endif()
