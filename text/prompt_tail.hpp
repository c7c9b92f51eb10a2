// What a prompt ends with, which is how a template opens or closes a model's reasoning.
#pragma once

namespace troupe {

class Tokenizer;
struct Request;

/// Decides what the request's replies start as, for the detokenizer and the grammar alike: it sets
/// the `start` of its format, and drops a constraint's marker that every prompt ends with. The
/// prompts must be tokens by now.
void settle_reasoning(Request& request, const Tokenizer& tokenizer);

}  // namespace troupe
