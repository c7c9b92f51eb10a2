#include "text/detokenizer.hpp"

#include <algorithm>
#include <utility>

#include "core/support/overloaded.hpp"

namespace troupe {

void Detokenizer::open(std::shared_ptr<const AcceptedRequest> request,
                       const std::shared_ptr<const StopStrings>& stops) {
  OpenRequest& open = requests_[request->id];
  open.num_open = request->num_choices();
  open.choices.reserve(open.num_open);
  for (int index = 0; index < open.num_open; ++index) {
    open.choices.push_back({StreamDecoder(tokenizer_, request->skip_special_tokens),
                            StopMatcher(stops, request->include_stop_str_in_output)});
  }
  open.accepted = std::move(request);
}

DetokenizedReport Detokenizer::process(const StepReport& report, TimePoint now) {
  DetokenizedReport result{.report = {.totals = report.totals}};
  result.report.events.reserve(report.events.size());
  for (const ChoiceEvent& event : report.events) process(event, now, result);
  return result;
}

void Detokenizer::process(const ChoiceEvent& event, TimePoint now, DetokenizedReport& result) {
  const ChoiceId id = event.choice;
  const auto found = requests_.find(id.request);
  if (found == requests_.end() || found->second.choices[id.index].has_ended) {
    if (std::holds_alternative<event::Sampled>(event.what)) ++result.report.totals.discarded_tokens;
    return;
  }
  OpenRequest& request = found->second;
  OpenChoice& choice = request.choices[id.index];
  std::vector<ChoiceEvent>& events = result.report.events;
  std::visit(
      Overloaded{
          [&](const event::Scheduled&) {
            request.has_started = true;
            events.push_back(event);
          },
          [&](const event::Prefilled& prefill) {
            choice.prompt_logprobs = prefill.prompt_logprobs;
            events.push_back(event);
          },
          [&](const event::Sampled& sampled) {
            ChoiceOutput output = decode(request, id.index, sampled);
            if (output.finish_reason && !sampled.finish_reason) result.stopped.push_back(id);
            events.push_back({id, now, event::Sampled{sampled.token, {}, output.finish_reason}});
            deliver(id, std::move(output), result);
          },
          [&](const event::Ended& ended) {
            events.push_back({id, now, ended});
            const bool fails = ended.reason == FinishReason::error && request.has_started;
            if (fails && !std::exchange(request.has_failed, true))
              result.failures.push_back({request.accepted, ended.error});
            const std::string rest = choice.matcher.finish() + choice.decoder.finish();
            deliver(id, {.text = rest, .finish_reason = ended.reason}, result);
          },
          [&](const auto&) { events.push_back(event); },
      },
      event.what);
}

ChoiceOutput Detokenizer::decode(OpenRequest& request, int index,
                                 const event::Sampled& sampled) const {
  const AcceptedRequest& accepted = *request.accepted;
  OpenChoice& choice = request.choices[index];
  ChoiceOutput output{
      .token = sampled.token, .logprobs = sampled.logprobs, .finish_reason = sampled.finish_reason};

  const bool is_end_token = sampled.finish_reason == FinishReason::stop;
  std::string text;
  if (!is_end_token || accepted.include_stop_str_in_output)
    text = choice.decoder.push(sampled.token);
  if (sampled.finish_reason) text += choice.decoder.finish();
  if (is_end_token && std::ranges::binary_search(accepted.stop_token_ids, sampled.token)) {
    output.stop_reason = sampled.token;
  }

  const bool may_stop = ++choice.num_tokens > accepted.prompt_of(index).rules->min_tokens;
  StopMatcher::Result match = choice.matcher.push(text, may_stop);
  output.text = std::move(match.text);
  if (!match.stop && may_stop && !is_end_token && is_skipped_stop(accepted, sampled.token)) {
    match.stop = tokenizer_.token_bytes(sampled.token);
    output.text += choice.matcher.finish() + choice.decoder.finish();
    if (accepted.include_stop_str_in_output) output.text += *match.stop;
  }
  if (match.stop) {  // Stop beats length.
    output.finish_reason = FinishReason::stop;
    output.stop_reason = std::move(*match.stop);
  } else if (output.finish_reason) {
    output.text += choice.matcher.finish();
  }
  return output;
}

/// A special token that is left out of the text never reaches the matcher.
bool Detokenizer::is_skipped_stop(const AcceptedRequest& request, TokenId token) const {
  return request.skip_special_tokens && tokenizer_.is_special(token) &&
         std::ranges::count(request.stop, tokenizer_.token_bytes(token)) > 0;
}

void Detokenizer::deliver(ChoiceId id, ChoiceOutput output, DetokenizedReport& result) {
  OpenRequest& request = requests_.at(id.request);
  OpenChoice& choice = request.choices[id.index];
  choice.has_ended = output.finish_reason.has_value();
  output.index = id.index;
  output.prompt_logprobs = std::exchange(choice.prompt_logprobs, nullptr);

  // A request's choices are neighbours in a step, so this groups them.
  if (result.requests.empty() || result.requests.back().id != id.request)
    result.requests.push_back({id.request});
  result.requests.back().outputs.push_back(std::move(output));
  if (choice.has_ended && --request.num_open == 0) {
    result.requests.back().is_last = true;
    requests_.erase(id.request);
  }
}

}  // namespace troupe
