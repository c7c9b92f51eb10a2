troupe_test(api SOURCES request_parsing_test.cpp splitter_test.cpp LIBRARIES troupe_api)
