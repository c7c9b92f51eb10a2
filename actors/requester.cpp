#include "actors/requester.hpp"

#include "actors/guarded_call.hpp"

namespace troupe {

Requester::~Requester() {
  if (is_accepted_ && callbacks_.on_finished) {
    finish({.outcome = FinishReason::error, .error = engine_stopped().what()});
  } else if (!is_accepted_ && callbacks_.on_rejected) {
    reject(engine_stopped());
  }
}

void Requester::accept(PromptTokens prompts) {
  is_accepted_ = true;
  guarded_call("on_accepted", callbacks_.on_accepted, std::move(prompts));
}

void Requester::accept_if_held() {
  if (held_prompts_) accept(*std::exchange(held_prompts_, std::nullopt));
}

void Requester::send(std::vector<ChoiceOutput> outputs) {
  // An error with nothing before it is how the scheduler ends a request that never started.
  has_expired_ = held_prompts_ && outputs.front().finish_reason == FinishReason::error;
  if (has_expired_) return;
  accept_if_held();
  guarded_call("on_outputs", callbacks_.on_outputs, std::move(outputs));
}

void Requester::finish(RequestRecord record) {
  if (has_expired_) {
    reject({"", record.error, RejectReason::queue_full});
    return;
  }
  accept_if_held();
  guarded_call("on_finished", std::exchange(callbacks_, {}).on_finished, std::move(record));
}

void Requester::reject(const RequestError& error) {
  guarded_call("on_rejected", std::exchange(callbacks_, {}).on_rejected, error);
}

}  // namespace troupe
