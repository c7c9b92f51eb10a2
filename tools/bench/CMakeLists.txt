find_package(CURL 7.85 REQUIRED)

# The load generator, which needs no engine.
add_library(
  troupe_load STATIC
  comparison.cpp
  event_stream.cpp
  http_client.cpp
  load.cpp
  machine.cpp
  plan.cpp
  progress.cpp
  prompt_file.cpp
  reply_reader.cpp
  report_json.cpp
  report_text.cpp
  results.cpp
  roofline.cpp
  round.cpp
  server.cpp
  statistics.cpp)
target_link_libraries(troupe_load PUBLIC troupe_cpu troupe_model PRIVATE troupe_metrics CURL::libcurl)

add_library(troupe_bench STATIC command.cpp engine_cost.cpp)
target_link_libraries(troupe_bench PRIVATE troupe_api troupe_load CLI11::CLI11 spdlog::spdlog)
