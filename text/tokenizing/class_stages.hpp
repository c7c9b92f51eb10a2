// The stages of a tokenizer.json that follow from the tokenizer's class and its settings.
#pragma once

#include <cstdint>

#include <boost/json/fwd.hpp>

#include "text/tokenizing/settings.hpp"

namespace troupe::tokenizing {

/// Gives a file that has only a model the stages of the classes of GPT-2, RoBERTa or Qwen2.
void add_byte_stages(const Settings& settings, boost::json::object& file);

/// Changes a whole tokenizer.json as `legacy` and `add_prefix_space` ask. A vocabulary of bytes
/// keeps its own rules for cutting words, since its model was trained with them.
void adjust_stages(const Settings& settings, boost::json::object& file);

/// Applies `fix_mistral_regex`, if the settings ask for it and `model`, its config.json, is that of
/// a Mistral from before `transformers` 5.
void fix_mistral_words(const Settings& settings, const boost::json::object& model,
                       std::int64_t num_tokens, boost::json::object& file);

}  // namespace troupe::tokenizing
