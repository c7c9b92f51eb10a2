// What a prompt ends with, which is how a template opens or closes a model's reasoning.
#pragma once

#include <span>
#include <string_view>

#include "core/ids.hpp"

namespace troupe {

class Tokenizer;
struct Request;

/// White space after the marker does not count.
bool ends_with_marker(const Tokenizer& tokenizer, std::span<const TokenId> prompt,
                      std::string_view marker);

/// Makes a constraint that waits for a marker hold at once, if every prompt ends with that marker.
/// The prompts must be tokens by now.
void drop_spent_marker(Request& request, const Tokenizer& tokenizer);

}  // namespace troupe
