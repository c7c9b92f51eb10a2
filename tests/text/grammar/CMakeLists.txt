troupe_test(grammar SOURCES masks_test.cpp texts_test.cpp LIBRARIES troupe_text PkgConfig::pcre2
            Threads::Threads)
