# What the text room needs to constrain and read replies: XGrammar, and the list of tool-call formats.

if(INFERREL_BOOTSTRAP)
  execute_process(COMMAND ${CMAKE_COMMAND} -E env CXX=${CMAKE_CXX_COMPILER} CMAKE_GENERATOR=${CMAKE_GENERATOR}
                          ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/scripts/bootstrap.py xgrammar
                  COMMAND_ERROR_IS_FATAL ANY)
  list(PREPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/.deps/xgrammar)
endif()
inferrel_c_library(xgrammar xgrammar/xgrammar.h)
target_link_libraries(room_text INTERFACE $<LINK_ONLY:c::xgrammar>)
set_source_files_properties(src/text/grammar/matcher.cpp PROPERTIES COMPILE_OPTIONS -isystem${xgrammar_INCLUDE_DIR})

file(GLOB formats CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/text/chat/formats/*.h)
list(TRANSFORM formats REPLACE ".*/(.*)\\.h$" "#include \"text/chat/formats/\\1.h\"\n" OUTPUT_VARIABLE includes)
list(TRANSFORM formats REPLACE ".*/(.*)\\.h$" "formats::\\1()")
list(JOIN includes "" includes)
list(JOIN formats ", " formats)
file(CONFIGURE OUTPUT generated/text/chat/all_formats.h CONTENT "${includes}\n#define INFERREL_ALL_FORMATS ${formats}\n")
set_source_files_properties(src/text/chat/format.cpp PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)
