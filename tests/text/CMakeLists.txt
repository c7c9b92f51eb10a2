troupe_test(text EXCEPT "(grammar|jinja)/[^/]+" LIBRARIES troupe_text Threads::Threads)
troupe_test(grammar SOURCES grammar/*_test.cpp
            LIBRARIES troupe_text PkgConfig::pcre2 Threads::Threads)
troupe_test(jinja SOURCES jinja/*_test.cpp LIBRARIES troupe_text Threads::Threads)

add_executable(schema_writer ../benchmarks/schema_writer.cpp)
target_link_libraries(schema_writer PRIVATE troupe_text)
target_compile_definitions(schema_writer
                           PRIVATE TROUPE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
