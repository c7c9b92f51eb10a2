#include "api/responses/writer.hpp"

#include <ctime>
#include <iterator>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "api/chat/json_member.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "text/syntax/arguments_mender.hpp"

namespace troupe::responses {
namespace {

namespace json = boost::json;
using Step = BlockEvent::Step;

/// 0.7, where a plain conversion would give 0.699999988079071.
json::value shortest(float number) {
  return parse_json(fmt::format("{}", number));
}

std::string_view status_of(const RequestRecord& record) {
  if (record.outcome == FinishReason::error) return "failed";
  if (record.outcome == FinishReason::abort) return "cancelled";
  return record.outcome == FinishReason::stop ? "completed" : "incomplete";
}

json::object failure_of(const RequestRecord& record) {
  return {{"code", "server_error"}, {"message", to_valid_utf8(failure_message(record))}};
}

}  // namespace

Writer::Writer(Options options, ReplyStyle style, TokenNames names)
    : options_(std::move(options)),
      style_(std::move(style)),
      names_(names),
      blocks_(options_.message, options_.stream),
      reasoning_(options_.message.reply.get(), names.tokenizer),
      created_at_(std::time(nullptr)) {}

std::string Writer::whole(const PromptTokens& /*prompts*/,
                          std::vector<std::vector<ChoiceOutput>> choices,
                          const RequestRecord& record) {
  for (const ChoiceOutput& output : std::exchange(choices.at(0), {})) read(output);
  return response(&record);
}

std::string Writer::begin(const PromptTokens& /*prompts*/) {
  const std::string started = response(nullptr);
  add_response_event("created", started);
  add_response_event("in_progress", started);
  return std::exchange(events_, {});
}

std::string Writer::write(std::span<const ChoiceOutput> outputs) {
  for (const ChoiceOutput& output : outputs) read(output);
  return std::exchange(events_, {});
}

std::string Writer::end(const RequestRecord& record) {
  if (record.outcome == FinishReason::error) {
    if (!items_.empty() && items_.back().status == "in_progress") close(/*is_cut=*/true);
    json::object event = failure_of(record);
    event["type"] = "error";
    event["sequence_number"] = num_events_++;
    event["error"] = failure_of(record);  // OpenAI's SDKs raise only where they find this.
    add_event(events_, "error", to_json_text(std::move(event)));
  }
  add_response_event(status_of(record), response(&record));
  return std::exchange(events_, {});
}

void Writer::read(const ChoiceOutput& output) {
  reasoning_.add(output);
  if (std::ssize(output.text) == output.reasoning_bytes && output.reasoning_bytes > 0) {
    held_logprobs_.clear();
  } else if (output.logprobs) {
    held_logprobs_.push_back(*output.logprobs);
  }
  const bool is_cut = output.finish_reason.value_or(FinishReason::stop) != FinishReason::stop;
  const std::vector<BlockEvent> events = blocks_.push(output);
  for (const BlockEvent& event : events) {
    if (event.step == Step::open) open(event);
    if (event.step == Step::append) append(event.text);
    if (event.step == Step::close) close(is_cut && &event == &events.back());
  }
}

void Writer::open(const BlockEvent& opening) {
  const Item& item = items_.emplace_back(opening, options_.tools);
  if (!options_.stream) return;
  add_item_event("output_item.added", item.outline());
  if (item.kind != BlockKind::call)
    add_part_event("content_part.added", {{"part", item.part(names_)}});
}

void Writer::append(const std::string& text) {
  Item& item = items_.back();
  const bool is_message = item.kind == BlockKind::text;
  if (is_message && item.text.empty()) drop_logprobs_before(text);
  item.text += text;
  if (options_.stream && !item.tool.is_custom) {
    json::object data{{"delta", text}};
    if (is_message) data["logprobs"] = logprobs_list(names_, held_logprobs_);
    add_part_event(std::string(item.subject()) + ".delta", std::move(data));
  }
  if (!is_message) return;
  std::ranges::move(held_logprobs_, std::back_inserter(item.logprobs));
  held_logprobs_.clear();
}

void Writer::close(bool is_cut) {
  Item& item = items_.back();
  const bool is_call = item.kind == BlockKind::call;
  item.status = is_cut || (is_call && !is_json_object(item.text)) ? "incomplete" : "completed";
  if (!options_.stream) return;
  const std::string subject(item.subject());
  // It is known only once the arguments are whole.
  if (item.tool.is_custom) add_part_event(subject + ".delta", {{"delta", item.shown_text()}});
  json::object done{{item.text_key(), item.shown_text()}};
  if (item.kind == BlockKind::text) done["logprobs"] = logprobs_list(names_, item.logprobs);
  if (is_call) done["name"] = item.tool.name;
  add_part_event(subject + ".done", std::move(done));
  if (!is_call) add_part_event("content_part.done", {{"part", item.part(names_)}});
  add_item_event("output_item.done", item.to_json(names_));
}

/// Those of markers and calls, which are no part of a message.
void Writer::drop_logprobs_before(std::string_view first_text) {
  const auto bytes_of = [&](const Logprobs& each) {
    return names_.tokenizer.token_bytes(each.chosen.token);
  };
  std::string bytes;
  for (const Logprobs& each : held_logprobs_) bytes += bytes_of(each);
  std::size_t num_left = bytes.rfind(first_text);
  if (num_left == bytes.npos) return;
  auto first = held_logprobs_.begin();
  for (; bytes_of(*first).size() <= num_left; ++first) num_left -= bytes_of(*first).size();
  held_logprobs_.erase(held_logprobs_.begin(), first);
}

void Writer::add_item_event(std::string_view name, json::object item) {
  const std::string type = std::string("response.").append(name);
  json::object data{
      {"type", type}, {"sequence_number", num_events_++}, {"output_index", items_.size() - 1}};
  data["item"] = std::move(item);
  add_event(events_, type, to_json_text(std::move(data)));
}

void Writer::add_part_event(std::string_view name, json::object data) {
  const std::string type = std::string("response.").append(name);
  data.reserve(8);
  data["type"] = type;
  data["sequence_number"] = num_events_++;
  data["item_id"] = items_.back().id;
  data["output_index"] = items_.size() - 1;
  if (items_.back().kind != BlockKind::call) data["content_index"] = 0;
  add_event(events_, type, to_json_text(std::move(data)));
}

void Writer::add_response_event(std::string_view name, std::string_view response) {
  const std::string type = std::string("response.").append(name);
  const json::object data{{"type", type}, {"sequence_number", num_events_++}};
  add_event(events_, type, with_member(data, "response", response));
}

std::string Writer::response(const RequestRecord* record) const {
  json::object state{{"id", options_.id},
                     {"object", "response"},
                     {"created_at", created_at_},
                     {"model", style_.model},
                     {"status", "in_progress"}};
  for (const char* key : {"error", "incomplete_details", "temperature", "top_p", "usage"})
    state[key] = nullptr;
  if (record != nullptr) add_outcome(state, *record);
  JsonObjectWriter out = options_.settings;
  out.add_members(state);
  out.add_array("output", items_.size(),
                [&](std::size_t index) { return items_[index].to_json(names_); });
  return std::move(out).finish();
}

void Writer::add_outcome(json::object& out, const RequestRecord& record) const {
  out["status"] = status_of(record);
  if (record.outcome == FinishReason::error) out["error"] = failure_of(record);
  if (record.outcome == FinishReason::length)
    out["incomplete_details"].emplace_object()["reason"] = "max_output_tokens";
  out["temperature"] = shortest(record.temperature);
  out["top_p"] = shortest(record.top_p);

  // The SDKs require every count. What the cache gains counts as plain input.
  json::object& usage = out["usage"].emplace_object();
  usage["input_tokens"] = record.prompt_tokens;
  usage["input_tokens_details"] = {
      {"cached_tokens", style_.include_cached_tokens ? record.cached_tokens : 0},
      {"cache_write_tokens", style_.include_cached_tokens ? record.stored_tokens : 0}};
  usage["output_tokens"] = record.timeline.output_tokens;
  usage["output_tokens_details"].emplace_object()["reasoning_tokens"] = reasoning_.count();
  usage["total_tokens"] = record.prompt_tokens + record.timeline.output_tokens;
  style_.add_metrics(out, record);
}

}  // namespace troupe::responses
