// The most that one request may ask for.
#pragma once

namespace troupe {

struct RequestLimits {
  int max_choices = 8192;  ///< Prompts times n.
  int max_stop_strings = 64;
  int max_stop_string_bytes = 1024;
  /// The worker goes through each of these two lists for every token of every choice.
  int max_logit_biases = 1024;
  int max_stop_token_ids = 1024;
  int max_logprobs = 20;
  /// In a reply: prompt tokens times n times (alternatives + 1). Each choice repeats its prompt's.
  int max_prompt_logprobs = 1 << 20;
  /// Of JSON, a schema's references, a pattern's groups and the chat template.
  int max_nesting = 64;
  /// Whether `max_logprobs` is the size of the vocabulary. The engine sets it as the model loads.
  bool allows_all_logprobs = false;
};

}  // namespace troupe
