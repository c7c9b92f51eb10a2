// The two kinds of mistake that a user can make. Each message names the cause.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace troupe {

/// The engine cannot start: a bad option, or a model file that is missing, damaged or unsupported.
class SetupError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class RejectReason : std::uint8_t {
  invalid,        ///< A malformed request, or a value out of range.
  too_long,       ///< The prompt and its output do not fit the context.
  unknown_model,  ///< The request names a model that is not served here.
  queue_full,     ///< Worth trying again soon.
  unavailable,    ///< The engine is loading, draining or dead.
  overloaded,     ///< It could not be served within the time that its sender will wait.
};

constexpr std::string_view name_of(RejectReason reason) {
  constexpr std::array names{"invalid",    "too_long",    "unknown_model",
                             "queue_full", "unavailable", "overloaded"};
  return names[static_cast<std::size_t>(reason)];
}

/// The bound of the queue that a `queue_full` refusal met, if it met one.
enum class QueueLimit : std::uint8_t { none, max_num_queued_reqs, max_num_queued_tokens };

/// One request is refused. No other request is affected.
class RequestError : public std::runtime_error {
 public:
  RequestError(std::string field, const std::string& message,
               RejectReason reason = RejectReason::invalid)
      : std::runtime_error(message), field_(std::move(field)), reason_(reason) {}

  /// The request's field that is at fault, or empty.
  const std::string& field() const { return field_; }
  RejectReason reason() const { return reason_; }

  QueueLimit limit = QueueLimit::none;
  std::optional<std::chrono::seconds> retry_after;  ///< When room is expected, if that is known.

 private:
  std::string field_;
  RejectReason reason_;
};

}  // namespace troupe
