// How byte-level BPE cuts text into words. A GGUF file only names its way.
#pragma once

#include <string_view>

#include "model/checkpoint/json_fields.hpp"

namespace troupe::gguf {

struct WordPattern {
  std::string_view name;
  std::string_view regex;
  bool takes_whole_words = false;  ///< A word that is a token needs no merges.
  bool adds_bos = false;           ///< Where the file does not say.
  bool composes = false;           ///< The text is first brought to NFC.
  bool isolates_digits = false;    ///< Before the regular expression is applied.
};

/// Throws SetupError for a name that is not known, since a wrong pattern only makes answers worse.
const WordPattern& find_word_pattern(const JsonFields& metadata);

}  // namespace troupe::gguf
