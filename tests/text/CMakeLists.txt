troupe_test(text EXCEPT "(grammar|jinja)/[^/]+" LIBRARIES troupe_text Threads::Threads)
troupe_test(grammar SOURCES grammar/*_test.cpp
            LIBRARIES troupe_text PkgConfig::pcre2 Threads::Threads)
troupe_test(jinja SOURCES jinja/*_test.cpp LIBRARIES troupe_text Threads::Threads)
