// A Unigram model's vocabulary, which is a list of [spelling, score] in order of id.
#pragma once

#include <string_view>
#include <vector>

#include "text/tokenizing/spec.hpp"

namespace troupe::tokenizing {

/// Each throws SetupError. The views are into the file.
std::vector<std::string_view> read_piece_spellings(const Spec& list);
std::vector<double> read_piece_scores(const Spec& list);

}  // namespace troupe::tokenizing
