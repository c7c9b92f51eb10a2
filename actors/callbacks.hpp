// How the engine answers whoever sent a request.
#pragma once

#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "core/error.hpp"
#include "core/ids.hpp"
#include "core/output.hpp"
#include "metrics/record.hpp"

namespace troupe {

using PromptTokens = std::vector<std::shared_ptr<const std::vector<TokenId>>>;

/// A request gets either `on_rejected` alone, or `on_accepted`, its outputs and `on_finished`.
/// Calls come in order and one at a time, on the engine's threads: return quickly, and do not wait
/// for the engine inside one. Any may be left empty. An exception from one is logged and ignored.
struct RequestCallbacks {
  /// With `max_queue_time` it comes with the first outputs: until then the request may be rejected.
  std::function<void(PromptTokens)> on_accepted;
  /// The outputs of one step. Where the outcome is an error, some choices get no last output.
  std::function<void(std::vector<ChoiceOutput>)> on_outputs;
  /// By now the request is counted in the engine's metrics.
  std::function<void(RequestRecord)> on_finished;
  std::function<void(const RequestError&)> on_rejected;
};

using TokenizeCallback = std::function<void(std::variant<std::vector<TokenId>, RequestError>)>;

}  // namespace troupe
