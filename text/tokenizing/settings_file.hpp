// Reads the JSON files that a checkpoint keeps beside its tokenizer, and says which has a fault.
#pragma once

#include <array>
#include <string_view>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/error.hpp"
#include "core/json.hpp"

namespace troupe::tokenizing {

inline constexpr std::string_view config_file = "tokenizer_config.json";
inline constexpr std::string_view token_map_file = "special_tokens_map.json";

/// In the order in which they get their ids.
inline constexpr std::array named_tokens{"bos_token", "eos_token", "unk_token", "sep_token",
                                         "pad_token", "cls_token", "mask_token"};

[[noreturn]] inline void fail(std::string_view file, std::string_view fault) {
  throw SetupError(fmt::format("{}: {}", file, fault));
}

inline boost::json::object parse_settings(std::string_view text, std::string_view file) {
  try {
    boost::json::value root = parse_json(text);
    if (!root.is_object()) fail(file, "the file must hold a JSON object");
    return std::move(root.get_object());
  } catch (const JsonError& error) {
    fail(file, error.what());
  }
}

}  // namespace troupe::tokenizing
