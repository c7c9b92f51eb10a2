// The merges that give the same tokens as SentencePiece's scores.
#pragma once

#include <boost/json/value.hpp>

#include "model/gguf/token_table.hpp"

namespace troupe::gguf {

/// As tokenizer.json lists them: pairs of spellings, the first to apply first.
boost::json::array merges_from_scores(const JsonFields& metadata, const TokenTable& tokens);

}  // namespace troupe::gguf
