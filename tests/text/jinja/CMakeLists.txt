troupe_test(jinja SOURCES chat_template_test.cpp reference_test.cpp
            LIBRARIES troupe_text Threads::Threads)
