// Catches token ids of another tokenizer. They are in range often enough, and would give a vector
// of nonsense.
#pragma once

#include <span>

#include "api/field.hpp"
#include "core/request.hpp"
#include "text/tokenizer.hpp"

namespace troupe::pooling {

/// Refuses ids that lack the special tokens which `tokenizer` puts around a text.
void require_own_frame(const Field& field, std::span<const TokenId> tokens,
                       const Tokenizer& tokenizer);

/// For a tokenizer that puts none there: refuses ids that are not how it would split their text. It
/// looks only at the starts of the first few prompts.
void require_own_splits(const Field& field, std::span<const Prompt> prompts,
                        const Tokenizer& tokenizer);

}  // namespace troupe::pooling
