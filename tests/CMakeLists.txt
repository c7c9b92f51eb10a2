find_package(Catch2 REQUIRED)

if(Catch2_VERSION VERSION_LESS 3)
  add_library(troupe_test_main STATIC support/main.cpp)
  target_link_libraries(troupe_test_main PUBLIC Catch2::Catch2)
  target_compile_options(troupe_test_main PRIVATE -O0)
else()
  add_library(troupe_test_main ALIAS Catch2::Catch2WithMain)
endif()

# troupe_test(NAME [SOURCES pattern...] [EXCEPT regex] LIBRARIES target...) builds and registers
# NAME_test, by default from every *_test.cpp under this folder.
# Test code is not optimised: it compiles in a third of the time, and the libraries do the work.
function(troupe_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCEPT" "SOURCES;LIBRARIES")
  if(NOT arg_SOURCES)
    set(arg_SOURCES *_test.cpp)
  endif()
  troupe_sources(sources ${arg_SOURCES})
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "/tests/[^/]+/(${arg_EXCEPT})$")
  endif()
  add_executable(${name}_test ${sources})
  troupe_bundle(${name}_test WHOLE)
  target_link_libraries(${name}_test PRIVATE troupe_test_main ${arg_LIBRARIES})
  target_compile_options(${name}_test PRIVATE -O0)
  target_compile_definitions(${name}_test
                             PRIVATE TROUPE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  if(TROUPE_SANITIZERS)
    set(filter "~[long]")
  endif()
  add_test(NAME ${name} COMMAND ${name}_test ${filter})
endfunction()

foreach(folder IN ITEMS core text model metrics cpu gpu actors api tools fuzz)
  add_subdirectory(${folder})
endforeach()

add_library(troupe_caf_ordering OBJECT EXCLUDE_FROM_ALL actors/caf_ordering.cpp)
target_link_libraries(troupe_caf_ordering PRIVATE CAF::core ${CMAKE_DL_LIBS})
if(TROUPE_SANITIZERS MATCHES thread)
  target_link_libraries(troupe PRIVATE troupe_caf_ordering)
  target_link_libraries(embed_example PRIVATE troupe_caf_ordering)
endif()
