// The actors' end of a sender's callbacks.
#pragma once

#include <optional>
#include <utility>

#include "actors/callbacks.hpp"

namespace troupe {

/// Keeps the sender's exceptions out of the actors. If the last copy goes with no answer given, as
/// in the mailbox of an actor that has died, it answers that the engine has stopped.
class Requester {
 public:
  explicit Requester(RequestCallbacks callbacks) : callbacks_(std::move(callbacks)) {}
  Requester(const Requester&) = delete;
  Requester& operator=(const Requester&) = delete;
  ~Requester();

  static RequestError engine_stopped() {
    return {"", "the engine has stopped", RejectReason::unavailable};
  }

  void accept(PromptTokens prompts);
  /// Accepts with the first outputs, so that a request which expires in the queue is rejected.
  void accept_once_started(PromptTokens prompts) { held_prompts_ = std::move(prompts); }
  /// Call it before sending the error of a request that had started, which is no expiry.
  void accept_if_held();
  void send(std::vector<ChoiceOutput> outputs);
  void finish(RequestRecord record);
  void reject(const RequestError& error);

 private:
  RequestCallbacks callbacks_;
  std::optional<PromptTokens> held_prompts_;
  bool is_accepted_ = false;
  bool has_expired_ = false;
};

}  // namespace troupe
