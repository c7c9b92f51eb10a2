#include "tools/report/entry.hpp"

#include <algorithm>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"
#include "tools/report/wording.hpp"

namespace troupe::report {
namespace {

namespace json = boost::json;

// No run comes near these, and under them a number converts without overflow.
constexpr double max_ms = 1e10;
constexpr double max_count = 1e12;
constexpr double max_unix_time = 1e11;

/// A value of the line, with the name under which an error reports it.
class Field {
 public:
  Field(const json::value* value, std::string_view name) : value_(value), name_(name) {}

  /// False if it is absent or null.
  explicit operator bool() const { return value_ != nullptr; }

  Field operator[](std::string_view key) const {
    if (value_ == nullptr || !value_->is_object()) fail("an object");
    return {find_member(value_->get_object(), key), key};
  }

  std::vector<Field> items() const {
    if (value_ == nullptr || !value_->is_array()) fail("a list");
    std::vector<Field> all;
    for (const json::value& item : value_->get_array()) all.emplace_back(&item, name_);
    return all;
  }

  std::string text() const {
    if (value_ == nullptr || !value_->is_string()) fail("a string");
    return printable(value_->get_string());
  }

  double number(double most) const {
    const double value = value_ && value_->is_number() ? value_->to_number<double>() : -1;
    if (value < 0 || value > most) fail(fmt::format("a number from 0 to {:g}", most));
    return value;
  }

  std::string text_or(std::string_view other) const { return *this ? text() : std::string(other); }
  std::int64_t count() const { return static_cast<std::int64_t>(number(max_count)); }
  Duration time() const {
    return std::chrono::round<Duration>(std::chrono::duration<double, std::milli>(number(max_ms)));
  }

 private:
  [[noreturn]] void fail(std::string_view wanted) const {
    throw BadEntry(fmt::format("{} must be {}", name_, wanted));
  }

  const json::value* value_;
  std::string_view name_;
};

std::vector<Duration> times_of(Field list) {
  std::vector<Duration> times;
  for (const Field item : list.items()) times.push_back(item.time());
  return times;
}

Breakdown breakdown_of(Field object) {
  Breakdown breakdown;
  for (const TimeCause cause : Breakdown::keys()) breakdown[cause] = object[name_of(cause)].time();
  return breakdown;
}

WorkTokens work_of(Field owner) {
  WorkTokens work;
  for (const Fate fate : WorkTokens::keys())
    work[fate] = owner["work_tokens"][name_of(fate)].count();
  return work;
}

Bill bill_of(Field owner) {
  return {owner["device_time_ms"].time(), owner["kv_block_seconds"].number(max_count)};
}

FinishReason outcome_of(Field field) {
  using enum FinishReason;
  const std::string name = field.text();
  for (const FinishReason outcome : {stop, length, abort, error}) {
    if (name == name_of(outcome)) return outcome;
  }
  throw BadEntry(fmt::format("outcome must be stop, length, abort or error, not {}", name));
}

StepEntry step_of(Field line) {
  StepEntry step;
  if (const Field work = line["work"]) {
    step.duration = work["duration_ms"].time();
    for (const std::string_view kind : {"prefill_tokens", "decode_tokens", "recomputed_tokens"})
      step.computed_tokens += work[kind].count();
  }
  step.discarded_tokens = line["counts"]["discarded_tokens"].count();
  step.first_token_times = times_of(line["samples"]["arrival_to_first_token_ms"]);
  step.gaps = times_of(line["samples"]["itl_ms"]);
  if (const Field late = line["late"]) step.late_work = work_of(late);
  if (const Field tenants = line["tenants"]) {
    for (const Field use : tenants.items())
      step.bills.emplace_back(use["tenant"].text_or(""), bill_of(use));
  }
  return step;
}

Accounts accounts_of(Field metrics) {
  Accounts accounts;
  accounts.breakdown = breakdown_of(metrics["breakdown_ms"]);
  for (const Field delay : metrics["delayed_by"].items()) {
    accounts.delayed_by.push_back({delay["id"].text_or("another tenant's request"),
                                   delay["tenant"].text_or(""), delay["time_ms"].time()});
  }
  accounts.work = work_of(metrics);
  accounts.bill = bill_of(metrics);
  return accounts;
}

RequestEntry request_of(Field line) {
  const Field metrics = line["metrics"];
  RequestEntry request;
  request.id = line["id"].text();
  request.tenant = line["tenant"].text_or("");
  request.arrival_time = line["arrival_time"].number(max_unix_time);
  request.outcome = outcome_of(line["outcome"]);
  request.e2e_time = metrics["e2e_time_ms"].time();
  if (const Field queue = metrics["queue_time_ms"]) {
    request.queue_time = queue.time();
  } else if (const Field intake = metrics["intake_time_ms"]) {
    request.queue_time = std::max(request.e2e_time - intake.time(), Duration{});
  }
  request.preempted_time = metrics["preempted_time_ms"].time();
  request.prompt_tokens = metrics["prompt_tokens"].count();
  request.output_tokens = metrics["output_tokens"].count();
  request.recomputed_tokens = metrics["recomputed_tokens"].count();
  if (metrics["breakdown_ms"]) request.accounts = accounts_of(metrics);
  for (const Field choice : metrics["choices"].items()) {
    if (const Field first = choice["arrival_to_first_token_ms"])
      request.first_token_times.push_back(first.time());
    if (request.accounts) request.time_of_choices += breakdown_of(choice["breakdown_ms"]);
  }
  return request;
}

}  // namespace

Entry parse_entry(std::string_view line) {
  const json::value value = parse_json(line);
  const Field root(&value, "a record");
  const std::int64_t version = root["version"].count();
  if (version != 1)
    throw BadEntry(fmt::format("its version is {}, and this release reads version 1", version));
  const std::string type = root["type"].text();
  const double time = root["time"].number(max_unix_time);
  if (type == "start") return {time, StartEntry{root["config"]["model_name"].text()}};
  if (type == "step") return {time, step_of(root)};
  if (type == "request") return {time, request_of(root)};
  if (type == "rejection")
    return {time, RejectionEntry{root["reason"].text(), root["tenant"].text_or("")}};
  return {time, {}};
}

}  // namespace troupe::report
