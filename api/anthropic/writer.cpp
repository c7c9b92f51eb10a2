#include "api/anthropic/writer.hpp"

#include <utility>

#include <boost/json/value.hpp>

#include "api/chat/json_member.hpp"
#include "api/random_id.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "text/syntax/arguments_mender.hpp"

namespace troupe::anthropic {
namespace {

namespace json = boost::json;
using Step = BlockEvent::Step;

std::string_view error_type(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 404) return "not_found_error";
  if (status == 413) return "request_too_large";
  if (status == 429) return "rate_limit_error";
  if (status == 503) return "overloaded_error";
  return status < 500 ? "invalid_request_error" : "api_error";
}

void add_typed_event(std::string& events, json::object data) {
  const json::value event = std::move(data);
  add_event(events, event.at("type").as_string(), to_json_text(event));
}

json::object empty_block(const BlockEvent& opening) {
  if (opening.kind == BlockKind::text) return {{"type", "text"}, {"text", ""}};
  if (opening.kind == BlockKind::reasoning)
    return {{"type", "thinking"}, {"thinking", ""}, {"signature", ""}};
  return {{"type", "tool_use"},
          {"id", opening.call_id},
          {"name", opening.text},
          {"input", json::object()}};
}

/// Arguments go in as the model wrote them, since parsing would round integers of more than 64
/// bits.
std::string whole_block(json::object block, BlockKind kind, const std::string& text) {
  if (kind == BlockKind::call)
    return with_member(block, "input", is_json_object(text) ? text : "{}");
  block[kind == BlockKind::text ? "text" : "thinking"] = text;
  // Some clients drop thinking that has no signature. It is never checked.
  if (kind == BlockKind::reasoning) block["signature"] = random_request_id();
  return to_json_text(std::move(block));
}

json::object delta_of(const BlockEvent& event) {
  if (event.kind == BlockKind::text) return {{"type", "text_delta"}, {"text", event.text}};
  if (event.kind == BlockKind::reasoning)
    return {{"type", "thinking_delta"}, {"thinking", event.text}};
  return {{"type", "input_json_delta"}, {"partial_json", event.text}};
}

}  // namespace

json::object error_body(int status, std::string_view message, std::string_view /*field*/) {
  return {{"type", "error"},
          {"error", {{"type", error_type(status)}, {"message", to_valid_utf8(message)}}}};
}

Writer::Writer(Options options, ReplyStyle style, const Tokenizer& tokenizer)
    : options_(std::move(options)),
      style_(std::move(style)),
      blocks_(options_.message, options_.stream),
      reasoning_(options_.message.reply.get(), tokenizer) {}

std::string Writer::whole(const PromptTokens& /*prompts*/,
                          std::vector<std::vector<ChoiceOutput>> choices,
                          const RequestRecord& record) {
  std::string content;
  json::object block;
  std::string text;
  for (const ChoiceOutput& output : choices.at(0)) {
    for (const BlockEvent& event : read(output)) {
      if (event.step == Step::open) block = empty_block(event);
      if (event.step == Step::append) text += event.text;
      if (event.step != Step::close) continue;
      content.append(content.empty() ? "" : ",").append(whole_block(block, event.kind, text));
      text.clear();
    }
  }
  json::object reply = message();
  add_stop(reply);
  reply["usage"] = usage(record);
  style_.add_metrics(reply, record);
  return with_member(reply, "content", '[' + content + ']');
}

std::string Writer::begin(const PromptTokens& prompts) {
  json::object started = message();
  started["usage"] = {{"input_tokens", prompts.at(0)->size()}, {"output_tokens", 0}};
  std::string events;
  add_typed_event(events, {{"type", "message_start"}, {"message", std::move(started)}});
  return events;
}

std::string Writer::write(std::span<const ChoiceOutput> outputs) {
  std::string events;
  for (const ChoiceOutput& output : outputs) {
    for (const BlockEvent& event : read(output)) stream(event, events);
  }
  return events;
}

std::string Writer::end(const RequestRecord& record) {
  std::string events;
  if (!is_completed(record.outcome)) {
    add_typed_event(events, error_body(record.outcome == FinishReason::abort ? 503 : 500,
                                       failure_message(record), {}));
    return events;
  }
  json::object last{{"type", "message_delta"}};
  add_stop(last["delta"].emplace_object());
  last["usage"] = usage(record);
  style_.add_metrics(last, record);
  add_typed_event(events, std::move(last));
  add_typed_event(events, {{"type", "message_stop"}});
  return events;
}

std::vector<BlockEvent> Writer::read(const ChoiceOutput& output) {
  reasoning_.add(output);
  if (output.finish_reason) {
    finish_reason_ = *output.finish_reason;
    stop_reason_ = output.stop_reason;
  }
  return blocks_.push(output);
}

void Writer::stream(const BlockEvent& event, std::string& events) {
  const auto add_delta = [&](json::object delta) {
    add_typed_event(
        events, {{"type", "content_block_delta"}, {"index", index_}, {"delta", std::move(delta)}});
  };
  if (event.step == Step::open) {
    if (event.kind == BlockKind::call)
      arguments_.emplace(json::storage_ptr(),
                         json::parse_options{.max_depth = max_arguments_depth});
    add_typed_event(events, {{"type", "content_block_start"},
                             {"index", index_},
                             {"content_block", empty_block(event)}});
  } else if (event.step == Step::append) {
    if (event.kind != BlockKind::call || is_still_json(event.text)) add_delta(delta_of(event));
  } else {
    if (event.kind == BlockKind::reasoning)
      add_delta({{"type", "signature_delta"}, {"signature", random_request_id()}});
    add_typed_event(events, {{"type", "content_block_stop"}, {"index", index_++}});
  }
}

/// Anthropic's SDKs parse the arguments after each delta, and give up on the whole stream at a
/// fault.
bool Writer::is_still_json(std::string_view more_arguments) {
  json::error_code error;
  if (arguments_) arguments_->write(more_arguments, error);
  if (error) arguments_.reset();
  return arguments_.has_value();
}

/// As it is at the start.
json::object Writer::message() const {
  return {{"id", options_.id},       {"type", "message"},        {"role", "assistant"},
          {"model", style_.model},   {"content", json::array()}, {"stop_reason", nullptr},
          {"stop_sequence", nullptr}};
}

void Writer::add_stop(json::object& out) const {
  const auto* sequence = std::get_if<std::string>(&stop_reason_);
  out["stop_sequence"] = nullptr;
  if (finish_reason_ == FinishReason::length) {
    out["stop_reason"] = "max_tokens";
  } else if (blocks_.has_whole_calls()) {
    out["stop_reason"] = "tool_use";
  } else if (sequence != nullptr) {
    out["stop_reason"] = "stop_sequence";
    out["stop_sequence"] = *sequence;
  } else {
    out["stop_reason"] = "end_turn";
  }
}

/// The three counts of input add up to the prompt.
json::object Writer::usage(const RequestRecord& record) const {
  json::object out{{"input_tokens", record.prompt_tokens},
                   {"output_tokens", record.timeline.output_tokens}};
  if (style_.include_cached_tokens) {
    out["input_tokens"] = record.prompt_tokens - record.cached_tokens - record.stored_tokens;
    out["cache_read_input_tokens"] = record.cached_tokens;
    out["cache_creation_input_tokens"] = record.stored_tokens;
  }
  out["output_tokens_details"].emplace_object()["thinking_tokens"] = reasoning_.count();
  return out;
}

}  // namespace troupe::anthropic
