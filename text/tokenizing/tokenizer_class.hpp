// The tokenizer classes of `transformers` that add something of their own to a checkpoint's files.
#pragma once

#include <cstdint>

#include <boost/json/fwd.hpp>

#include "text/read_file.hpp"

namespace troupe::tokenizing {

/// With `other`, the stages in tokenizer.json stand as they are.
enum class TokenizerClass : std::uint8_t {
  gpt2,
  qwen2,
  llama,
  code_llama,
  gemma,
  bert,
  roberta,
  xlm_roberta,
  other
};

/// The class that AutoTokenizer picks, from tokenizer_config.json and the model's config.json.
TokenizerClass find_class(const boost::json::object& config, const boost::json::object& model,
                          const ReadFile& read);

/// Names the special tokens that the class has, unless `config` does.
void add_default_tokens(TokenizerClass tokenizer_class, boost::json::object& config);

}  // namespace troupe::tokenizing
