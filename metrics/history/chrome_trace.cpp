#include "metrics/history/chrome_trace.hpp"

#include <algorithm>
#include <set>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "metrics/record_json.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

/// A row of the picture.
struct Track {
  int process = 0;
  int thread = 0;
};

/// Writes events one by one, since a tree of them all would take several times their text.
class TraceWriter {
 public:
  explicit TraceWriter(TimePoint origin) : origin_(origin) {}

  void name(std::string_view kind, Track track, std::string_view name) {
    add({{"name", kind}, {"ph", "M"}}, track, {{"name", to_valid_utf8(name)}});
  }
  void slice(std::string_view name, Track track, TimePoint start, TimePoint end,
             json::object args = {}) {
    add({{"name", name}, {"ph", "X"}, {"ts", stamp(start)}, {"dur", stamp(end) - stamp(start)}},
        track, std::move(args));
  }
  void counter(std::string_view name, Track track, TimePoint time, json::object values) {
    add({{"name", name}, {"ph", "C"}, {"ts", stamp(time)}}, track, std::move(values));
  }
  std::string finish(const json::object& other_data) const {
    return fmt::format(R"({{"displayTimeUnit":"ms","otherData":{},"traceEvents":[{}]}})",
                       to_json_text(other_data), events_);
  }

 private:
  std::int64_t stamp(TimePoint time) const {
    return (time - origin_) / std::chrono::microseconds(1);
  }

  void add(json::object event, Track track, json::object args) {
    event["pid"] = track.process;
    event["tid"] = track.thread;
    if (!args.empty()) event["args"] = std::move(args);
    events_.append(events_.empty() ? "" : ",").append(to_json_text(json::value(std::move(event))));
  }

  TimePoint origin_;
  std::string events_;
};

/// Returns the last number that it gave to a process.
int write_steps(TraceWriter& trace, const std::vector<StepMark>& steps) {
  std::set<int> processes;
  for (const StepMark& step : steps) {
    const Track track{step.engine + 1, step.engine + 1};
    if (processes.insert(track.process).second) {
      trace.name("process_name", track, fmt::format("engine {}", step.engine));
      trace.name("thread_name", track, "steps");
    }
    const TimePoint end = step.start + step.duration;
    const bool only_decodes = step.prefill_tokens + step.recomputed_tokens == 0;
    trace.slice(only_decodes ? "decode step" : "prefill step", track, step.start, end,
                {{"prefill_tokens", step.prefill_tokens},
                 {"decode_tokens", step.decode_tokens},
                 {"recomputed_tokens", step.recomputed_tokens}});
    trace.counter("load", track, end,
                  {{"running", step.running},
                   {"waiting", step.waiting},
                   {"kv_blocks_used", step.kv_blocks_used}});
  }
  return processes.empty() ? 0 : *processes.rbegin();
}

void write_choice(TraceWriter& trace, Track track, const ChoiceRecord& choice,
                  std::string_view label) {
  const Timeline& timeline = choice.timeline;
  trace.name("thread_name", track, fmt::format("choice {}", choice.index));
  json::object args{{"prompt_tokens", choice.prompt_tokens},
                    {"output_tokens", timeline.output_tokens}};
  for (const TimeCause cause : Breakdown::keys())
    args[fmt::format("{}_ms", name_of(cause))] = milliseconds(choice.breakdown[cause]);
  trace.slice(label, track, timeline.arrival, timeline.finished, std::move(args));

  const auto phase = [&](std::string_view name, std::optional<TimePoint> start,
                         std::optional<TimePoint> end) {
    if (start) trace.slice(name, track, *start, end.value_or(timeline.finished));
  };
  phase("intake", timeline.arrival, timeline.queued);
  phase("queue", timeline.queued, timeline.scheduled);
  phase("prefill", timeline.scheduled, timeline.first_token);
  phase("decode", timeline.first_token, timeline.finished);
  for (const TimeSpan& stall : timeline.stalls) phase("preempted", stall.start, stall.end);
}

TimePoint first_moment(const TraceContent& content) {
  TimePoint first = content.calendar.now;
  for (const StepMark& step : content.steps) first = std::min(first, step.start);
  for (const RecordList* records : {&content.in_flight, &content.finished}) {
    for (const auto& record : *records) first = std::min(first, record->timeline.arrival);
  }
  return first;
}

std::size_t count_choices(const TraceContent& content) {
  std::size_t count = 0;
  for (const RecordList* records : {&content.in_flight, &content.finished}) {
    for (const auto& record : *records) count += record->choices.size();
  }
  return count;
}

}  // namespace

std::size_t trace_size(const TraceContent& content) {
  return 250 * content.steps.size() +
         750 * std::min(count_choices(content), TraceContent::max_choices);
}

std::string chrome_trace(const TraceContent& content) {
  const TimePoint origin = first_moment(content);
  TraceWriter trace(origin);
  // Viewers take the numbers for a system's, so no two threads have the same one.
  int last_number = write_steps(trace, content.steps);
  std::size_t num_written = 0;
  for (const RecordList* records : {&content.in_flight, &content.finished}) {
    for (const auto& record : *records) {
      if (num_written == TraceContent::max_choices) break;
      const int process = ++last_number;
      trace.name("process_name", {process, process},
                 record->tenant.empty() ? record->id : record->tenant + ": " + record->id);
      for (const ChoiceRecord& choice : record->choices) {
        if (num_written == TraceContent::max_choices) break;
        write_choice(trace, {process, ++last_number}, choice,
                     records == &content.in_flight ? "in flight" : name_of(choice.finish_reason));
        ++num_written;
      }
    }
  }
  return trace.finish({{"start_time", content.calendar.unix_time_of(origin)},
                       {"omitted_choices", count_choices(content) - num_written}});
}

}  // namespace troupe
