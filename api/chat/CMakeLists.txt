target_sources(
  troupe_api
  PRIVATE call_reader.cpp
          call_splitter.cpp
          chat_parsing.cpp
          message_writer.cpp
          reasoning_splitter.cpp
          tool_parsing.cpp
          tool_schema.cpp)
