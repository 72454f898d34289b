# Builds XGrammar for scripts/bootstrap.py. Its own build adds -O3, link-time optimisation and -Werror, which would be
# slow, and tie the library to one compiler.
cmake_minimum_required(VERSION 3.24)
project(xgrammar LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

file(GLOB sources ${SOURCE}/cpp/*.cc ${SOURCE}/cpp/support/*.cc ${SOURCE}/cpp/converter_ext/*.cc)
# The converters and the interfaces around them are most of the code, and next to none of the running time.
set(hot ${sources})
list(FILTER hot INCLUDE REGEX "/(earley_parser|fsm|fsm_builder|grammar_(builder|compiler|functor|matcher)|tokenizer_info)\\.cc$")
list(REMOVE_ITEM sources ${hot})
set_source_files_properties(${hot} PROPERTIES COMPILE_OPTIONS -O2)

add_library(xgrammar STATIC ${hot} ${sources})
target_include_directories(xgrammar PRIVATE ${SOURCE}/include ${SOURCE}/3rdparty/picojson ${SOURCE}/3rdparty/dlpack/include)
target_compile_definitions(xgrammar PRIVATE NDEBUG XGRAMMAR_ENABLE_CPPTRACE=0 XGRAMMAR_ENABLE_INTERNAL_CHECK=0)
target_compile_options(xgrammar PRIVATE -w)

install(TARGETS xgrammar DESTINATION lib)
install(DIRECTORY ${SOURCE}/include/xgrammar ${SOURCE}/3rdparty/dlpack/include/dlpack DESTINATION include)
install(FILES ${SOURCE}/LICENSE ${SOURCE}/NOTICE DESTINATION share/licenses/xgrammar)
