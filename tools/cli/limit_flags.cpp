// The flags for the bounds on requests and on the queue.
#include "tools/cli/serve_sections.hpp"

namespace troupe {

void add_limit_flags(Section section, ServeOptions& options) {
  RequestLimits& limits = options.engine.limits;
  section.value("--max-num-queued-reqs", options.engine.max_num_queued_reqs,
                "Queued choices; past it, 503.");
  section
      .value("--max-num-queued-tokens", options.engine.max_num_queued_tokens,
             "Prompt tokens in the queue; past it, 503.")
      ->transform(with_suffix());
  section.time<std::chrono::seconds>(
      "--max-queue-time", options.engine.max_queue_time,
      "Seconds that a request may wait to start; past it, 503. Default: no limit.");
  section.value("--max-choices", limits.max_choices, "Prompts times n in a request.");
  section.value("--max-nesting", limits.max_nesting,
                "Levels in a request's JSON, in a schema, in a pattern and in the chat template.");
  section.value("--max-logprobs", limits.max_logprobs,
                "Alternatives for each token; -1 allows all.");
  section
      .value("--max-prompt-logprobs", limits.max_prompt_logprobs,
             "Prompt tokens times n times (alternatives + 1) in a reply.")
      ->transform(with_suffix());
  section.value("--max-stop-strings", limits.max_stop_strings, "Stop strings in a request.");
  section
      .value("--max-stop-string-bytes", limits.max_stop_string_bytes,
             "The length of a stop string.")
      ->transform(with_suffix());
  section.value("--max-stop-token-ids", limits.max_stop_token_ids, "Stop tokens in a request.");
  section.value("--max-logit-biases", limits.max_logit_biases, "Tokens in a request's logit_bias.");
  section.value("--max-body-bytes", options.http.max_body_bytes, "A request's body; past it, 413.")
      ->transform(with_suffix())
      ->check(between(1));
  section
      .value("--max-header-bytes", options.http.max_header_bytes,
             "A request's headers; past it, 431.")
      ->transform(with_suffix())
      ->check(between(1));
  section
      .value("--max-buffered-bytes", options.http.max_buffered_bytes,
             "The bodies, replies and unread streams that requests in flight hold together; past "
             "it, those that hold the most get 503 or are cut off. The default is lower if under 8 "
             "GiB is free.")
      ->transform(with_suffix())
      ->check(between(1));
  section
      .value("--max-working-bytes", options.engine.max_working_bytes,
             "The memory to parse one request, and again to render, tokenize and compile it; past "
             "it, 400. The default is lower if under 16 GiB is free.")
      ->transform(with_suffix())
      ->check(between(1 << 20));
  section
      .value("--max-connections", options.http.max_connections,
             "Open connections; past it, 503. 0 allows as many as ulimit -Hn.")
      ->check(between(0));
  section
      .value("--max-unread-bytes", options.http.max_unread_bytes,
             "Stream output that a client may leave unread before it is cut off.")
      ->transform(with_suffix())
      ->check(between(1));
  section
      .time<std::chrono::seconds>("--client-timeout", options.http.client_timeout,
                                  "Seconds that a client has to send a request, or may stay idle.")
      ->check(between(0.001));
}

}  // namespace troupe
