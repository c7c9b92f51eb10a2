// Gathers a checkpoint's added tokens from all the files that may name one.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include <boost/json/value.hpp>

#include "text/read_file.hpp"
#include "text/tokenizing/settings.hpp"
#include "text/tokenizing/spec.hpp"

namespace troupe::tokenizing {

/// The tokens come in the order in which `transformers` adds them, which decides their ids.
class TokenList {
 public:
  /// `file` is a tokenizer.json. Throws SetupError.
  TokenList(const Settings& settings, const ReadFile& read, const Spec& file);

  /// The "added_tokens" of a tokenizer.json. A token may have several entries.
  const boost::json::array& entries() const { return entries_; }

  /// Of the vocabulary and the entries together.
  std::int64_t num_ids() const { return next_id_; }

  /// Unset for a token that is not among the entries.
  std::optional<std::int64_t> id_of(const std::string& content) const;

 private:
  void add(boost::json::object fields, const boost::json::object& vocabulary);
  void add_special_tokens(const Settings& settings, const boost::json::object& vocabulary);

  std::int64_t next_id_ = 0;
  boost::json::array entries_;
  std::map<std::string, std::int64_t> ids_;
};

}  // namespace troupe::tokenizing
