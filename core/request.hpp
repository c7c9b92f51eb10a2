// A request as its sender states it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/adapter.hpp"
#include "core/chat.hpp"
#include "core/ids.hpp"
#include "core/pooling.hpp"
#include "core/time.hpp"

namespace troupe {

/// How a chat's replies write reasoning and tool calls. Only the HTTP server makes one.
struct ReplyFormat;

struct Prompt {
  std::variant<std::string, std::vector<TokenId>, Chat> content;
  /// Unset adds them to text but not to a chat, whose template has them.
  std::optional<bool> add_special_tokens;
  /// Makes a pair of a text prompt, as a cross-encoder reads a query and a document.
  std::optional<std::string> second_text;
  int second_start =
      0;  ///< Of a pair given as tokens: the first position of the second. 0 is none.
  /// Unless 0, only the first so many tokens of each text are kept, special tokens apart.
  int max_text_tokens = 0;
  int max_second_tokens = 0;
  std::string pair_variables_json;     ///< As a chat's, for a template that joins a pair.
  std::shared_ptr<const Prompt> next;  ///< Unless null, it is encoded apart and appended.

  std::int64_t size_bytes() const;
};

/// A shape that the text of every choice must have.
struct StructuredOutput {
  /// The last two go with `tools`: any text beside the calls, or none.
  enum class Kind : std::uint8_t { json_schema, regex, choice, any_text, no_text };

  Kind kind = Kind::json_schema;
  std::string source;                ///< The schema as JSON text, or the pattern.
  std::vector<std::string> choices;  ///< For `Kind::choice`.
  std::string after;  ///< Unless empty, the text is free until this has appeared, as `</think>`.
  std::string field = "structured_outputs";  ///< What an error names.

  /// Empty, or a JSON list of the functions that may be called instead, in the request's
  /// `reply_format`. Each has a `name`, `parameters` that may be null, and maybe `strict`.
  std::string tools;
};

/// The fields of a request that give way to the model's `generation_config.json`.
struct ModelDefaults {
  bool max_tokens = false;  ///< Only if it is unset.
  bool presence_penalty = false;
  bool frequency_penalty = false;
  bool skip_special_tokens = false;  ///< Only if it is true.
};

/// How long a sender will wait, from the request's arrival.
struct Patience {
  std::optional<Duration> first_output;
  std::optional<Duration> whole_reply;
};

enum class Side : std::uint8_t { left, right };

/// How many tokens a prompt may have.
struct PromptRoom {
  int max_tokens = 0;
  std::optional<Side> cut;  ///< Where a longer one loses the rest. Unset leaves it whole.
};

/// The fields mean what they do in the HTTP API. An unset one takes the model's default.
struct Request {
  std::string id;  ///< The sender's name for it, shown in records and logs. Need not be unique.
  std::vector<Prompt> prompts;
  int n = 1;
  /// A ceiling: the output also ends where the context does. Unset is the rest of the context.
  std::optional<int> max_tokens;
  int min_tokens = 0;
  std::optional<std::int64_t> seed;
  std::int64_t priority = 0;  ///< Lower is served sooner.

  std::optional<double> temperature;
  std::optional<double> top_p;
  std::optional<int> top_k;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
  double presence_penalty = 0;
  double frequency_penalty = 0;
  std::vector<std::pair<TokenId, double>> logit_bias;
  std::optional<std::vector<TokenId>> allowed_token_ids;
  std::optional<StructuredOutput> structured_output;

  std::vector<std::string> stop;
  std::vector<TokenId> stop_token_ids;
  bool include_stop_str_in_output = false;
  bool ignore_eos = false;
  bool skip_special_tokens = true;

  std::optional<int> logprobs;         ///< Alternatives per output token; unset for no logprobs.
  std::optional<int> prompt_logprobs;  ///< The same for the prompt.
  /// Keeps the last so many; -1 keeps as many as leave room for one token of output.
  std::optional<int> truncate_prompt_tokens;
  std::string cache_salt;  ///< Only requests with the same salt share cached prefixes.

  std::string traceparent;  ///< The W3C trace context that the request's span belongs under.
  std::optional<TimePoint> arrival;  ///< Unset is the moment of submission.

  ModelDefaults model_defaults;

  /// Whose it is, as its record shows. Requests of different tenants share no cached prefix.
  std::string tenant;

  std::string tracestate;  ///< What W3C's header of that name adds to `traceparent`.
  std::shared_ptr<const ReplyFormat> reply_format;  ///< Null makes all of the text content.

  double tenant_weight = 1;  ///< Under the fair policy, busy tenants share the engine by weight.
  /// Unless empty, tenants that name the same group share cached prefixes.
  std::string cache_group;
  Patience patience;        ///< An overloaded engine refuses what it cannot serve within this.
  bool is_streamed = true;  ///< False if its outputs reach the client only once all are done.

  /// If set, each prompt gets one output, which has `pooled` and no token.
  std::optional<Pooling> pooling;
  /// Where `truncate_prompt_tokens` cuts. Unset is the right with `pooling`, and else the left.
  std::optional<Side> truncation_side;
  AdapterPtr adapter;  ///< From `Engine::find_adapter`. Null is the base model.
  std::vector<std::string> bad_words;
  std::optional<int> thinking_token_budget;
  std::vector<TokenId> logprob_token_ids;  ///< Unless empty, these are a token's alternatives.
  std::string prediction;      ///< Text that the output may resemble. It changes no token.
  std::optional<int> replica;  ///< Unset lets the engine pick.
  bool speculation = true;     ///< False checks no drafts for it.

  std::int64_t num_choices() const { return std::ssize(prompts) * n; }
};

}  // namespace troupe
