// The settings that a checkpoint keeps beside its tokenizer, merged as `transformers` merges them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/value.hpp>

#include "text/read_file.hpp"
#include "text/tokenizing/tokenizer_class.hpp"

namespace troupe::tokenizing {

inline constexpr std::string_view config_file = "tokenizer_config.json";

struct SpecialToken {
  std::string name;            ///< Such as "eos_token". Empty for one from a list.
  boost::json::object fields;  ///< A string "content", and any flags.
};

struct Settings {
  boost::json::object members;
  TokenizerClass tokenizer_class = TokenizerClass::other;
  std::vector<SpecialToken> special_tokens;  ///< In the order in which they get their ids.
  std::optional<std::int64_t> vocab_size;    ///< The model's, if its config.json says.

  bool flag(std::string_view key, bool if_absent = false) const;
};

/// Reads tokenizer_config.json, special_tokens_map.json and config.json, and fills in the special
/// tokens that the tokenizer's class has by default. Throws SetupError, as all of these do.
Settings read_settings(const ReadFile& read);

/// Empty for a file that is absent.
boost::json::object read_object(const ReadFile& read, std::string_view file);

/// Unset unless the member is a string.
std::optional<std::string> text_of(const boost::json::object& object, std::string_view key);

/// A token is written as its text, or as an object with that "content" and some flags. Unset for
/// anything else.
std::optional<boost::json::object> token_fields(const boost::json::value& token);

[[noreturn]] void fail(std::string_view file, std::string_view fault);
[[noreturn]] void fail_token(std::string_view file, std::string_view key);

}  // namespace troupe::tokenizing
