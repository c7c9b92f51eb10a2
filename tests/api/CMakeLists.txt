troupe_test(api SOURCES lanes_test.cpp request_parsing_test.cpp splitter_test.cpp LIBRARIES troupe_api)
