// What a prompt ends with, which is how a template opens or closes a model's reasoning.
#pragma once

#include <span>
#include <string_view>

#include "core/ids.hpp"

namespace troupe {

class Tokenizer;

/// White space after the marker does not count.
bool ends_with_marker(const Tokenizer& tokenizer, std::span<const TokenId> prompt,
                      std::string_view marker);

}  // namespace troupe
