troupe_test(
  api
  SOURCES backlogs_test.cpp
          http_codec_test.cpp
          http_server_test.cpp
          lanes_test.cpp
          reply_size_test.cpp
          request_parsing_test.cpp
          splitter_test.cpp
  LIBRARIES troupe_api)
