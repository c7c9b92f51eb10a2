find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

add_library(
  troupe_model STATIC
  checkpoint_files.cpp
  config.cpp
  config_fields.cpp
  convert.cpp
  download_progress.cpp
  families.cpp
  file.cpp
  generation_config.cpp
  group_check.cpp
  hub.cpp
  hub_cache.cpp
  hub_client.cpp
  hub_http.cpp
  hub_names.cpp
  hub_settings.cpp
  json_fields.cpp
  model_folder.cpp
  model_runner.cpp
  random_weights.cpp
  rope_config.cpp
  safetensors.cpp
  safetensors_header.cpp
  sampler.cpp
  self_check.cpp
  shard.cpp
  text_file.cpp
  transformer.cpp
  transformer_weights.cpp)
target_link_libraries(
  troupe_model
  PUBLIC troupe_core
  PRIVATE CURL::libcurl OpenSSL::Crypto PkgConfig::xxhash spdlog::spdlog)
