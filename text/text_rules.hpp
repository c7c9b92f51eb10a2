// Tokenizes the fields of a request that steer its choices: bad words, a budget and a prediction.
#pragma once

#include "core/intake/validation.hpp"
#include "text/tokenizer.hpp"

namespace troupe {

/// All but the grammar. Throws RequestError.
TextRules encode_text_rules(const Request& request, const Tokenizer& tokenizer,
                            const RequestPolicy& policy);

}  // namespace troupe
