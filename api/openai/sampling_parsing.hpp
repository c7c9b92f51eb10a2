// Reads the fields that every dialect shares with vLLM's completions: sampling, stops and
// constraints.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/field.hpp"
#include "core/request.hpp"
#include "core/request_limits.hpp"

namespace troupe {

/// A request that still lacks its id, its prompts, `max_tokens` and `logprobs`.
Request parse_sampling(const Field& body, const RequestLimits& limits);
/// The same, for a dialect whose reply has one choice, and no place for the prompt's logprobs.
Request parse_sampling_of_one(const Field& body, const RequestLimits& limits);

/// A string or a list of them.
std::vector<std::string> parse_stop(const Field& field, const RequestLimits& limits);
/// A count of logprobs, where -1 asks for the whole vocabulary.
std::optional<int> parse_num_alternatives(const Field& field, const RequestLimits& limits);

/// `prefix`, then the X-Request-Id header, or else the body's `request_id`, or else a random one.
std::string parse_request_id(std::string_view prefix, const Field& body,
                             std::string_view id_header);

/// Throws a RequestError for a known field that would change the result and is not supported.
void refuse_unsupported_fields(const Field& body);

std::optional<Side> parse_truncation_side(const Field& body);

}  // namespace troupe
