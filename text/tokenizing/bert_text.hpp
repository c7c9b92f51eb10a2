// How BERT cleans a text, and which characters it takes for punctuation.
#pragma once

#include <string>
#include <string_view>

#include "text/tokenizing/spec.hpp"

namespace troupe::tokenizing {

class BertNormalizer {
 public:
  explicit BertNormalizer(const Spec& spec);

  std::string operator()(std::string_view text) const;

 private:
  bool cleans_;  ///< Drops control characters, and makes all white space a space.
  bool parts_ideographs_;
  bool lowers_;
  bool strips_accents_;
};

/// It takes in every symbol of ASCII, such as the dollar sign.
bool is_bert_punctuation(char32_t code_point);

}  // namespace troupe::tokenizing
