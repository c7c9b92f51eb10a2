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
  const ReplyFormat* format = request->reply_format.get();
  for (int index = 0; index < open.num_open; ++index) {
    open.choices.push_back({StreamDecoder(tokenizer_, request->skip_special_tokens),
                            format != nullptr ? make_reasoning_reader(*format) : nullptr,
                            StopMatcher(stops, request->include_stop_str_in_output)});
  }
  open.accepted = std::move(request);
}

DetokenizedReport Detokenizer::process(const StepReport& report, TimePoint now) {
  DetokenizedReport result{.report = {.totals = report.totals}};
  result.report.events.reserve(report.events.size());
  if (report.totals.step) result.requests.reserve(report.events.size());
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
            choice.pooled = prefill.pooled;
            events.push_back(event);
          },
          [&](const event::Sampled& sampled) {
            ChoiceOutput output = decode(request, id.index, sampled);
            if (output.finish_reason && !sampled.finish_reason) result.stopped.push_back(id);
            events.push_back({id, now, event::Sampled{sampled.token, {}, output.finish_reason}});
            deliver(request, id, std::move(output), result);
          },
          [&](const event::Ended& ended) {
            events.push_back({id, now, ended});
            const bool fails = ended.reason == FinishReason::error && request.has_started;
            if (fails && !std::exchange(request.has_failed, true))
              result.failures.push_back({request.accepted, ended.error});
            ChoiceOutput output{.finish_reason = ended.reason};
            write(choice, "", /*is_last=*/true, /*may_stop=*/false, output);
            deliver(request, id, std::move(output), result);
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
  if (is_end_token && std::ranges::binary_search(accepted.stop_token_ids, sampled.token)) {
    output.stop_reason = sampled.token;
  }
  const bool may_stop = ++choice.num_tokens > accepted.prompt_of(index).rules->min_tokens;
  const bool is_stop_string = may_stop && !is_end_token && is_hidden_stop(accepted, sampled.token);
  std::string text;
  if (!is_stop_string && (!is_end_token || accepted.include_stop_str_in_output)) {
    text = is_special_marker(accepted, choice, sampled.token)
               ? choice.decoder.push_as_text(sampled.token)
               : choice.decoder.push(sampled.token);
  }
  std::optional<std::string> stop =
      write(choice, std::move(text), sampled.finish_reason || is_stop_string, may_stop, output);
  if (!stop && is_stop_string) {
    stop = tokenizer_.token_bytes(sampled.token);
    if (accepted.include_stop_str_in_output) output.text += *stop;
  }
  if (stop) {  // Stop beats length.
    output.finish_reason = FinishReason::stop;
    output.stop_reason = std::move(*stop);
  }
  return output;
}

/// Sets the output's text to what is safe to send, and gives the stop string that matched, if any.
std::optional<std::string> Detokenizer::write(OpenChoice& choice, std::string text, bool is_last,
                                              bool may_stop, ChoiceOutput& output) {
  if (is_last) text += choice.decoder.finish();
  if (choice.reasoning) {
    ReasoningReader::Result parts = choice.reasoning->push(text, is_last);
    output.text = std::move(parts.reasoning);
    output.reasoning_bytes = static_cast<int>(output.text.size());
    text = std::move(parts.rest);
  }
  StopMatcher::Result match = choice.matcher.push(text, may_stop);
  output.text += match.text;
  if (is_last) output.text += choice.matcher.finish();
  return std::move(match.stop);
}

bool Detokenizer::is_special_marker(const AcceptedRequest& request, const OpenChoice& choice,
                                    TokenId token) const {
  if (!request.reply_format || !tokenizer_.is_special(token)) return false;
  const std::string_view bytes = tokenizer_.token_bytes(token);
  return request.reply_format->is_marker(bytes) &&
         !(choice.reasoning && choice.reasoning->is_stray_closer(bytes));
}

/// A token that never reaches the matcher: a special one that is left out of the text or that may
/// come in the reasoning, or the one that closes the reasoning.
bool Detokenizer::is_hidden_stop(const AcceptedRequest& request, TokenId token) const {
  const std::string_view bytes = tokenizer_.token_bytes(token);
  if (std::ranges::count(request.stop, bytes) == 0) return false;
  const ReplyFormat* format = request.reply_format.get();
  if (format == nullptr || format->start == ReasoningStart::content)
    return request.skip_special_tokens && tokenizer_.is_special(token);
  return tokenizer_.is_special(token) || bytes == format->reasoning->closer;
}

void Detokenizer::deliver(OpenRequest& request, ChoiceId id, ChoiceOutput&& output,
                          DetokenizedReport& result) {
  OpenChoice& choice = request.choices[id.index];
  choice.has_ended = output.finish_reason.has_value();
  output.index = id.index;
  output.prompt_logprobs = std::exchange(choice.prompt_logprobs, nullptr);
  output.pooled = std::exchange(choice.pooled, nullptr);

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
