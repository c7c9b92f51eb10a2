#include "tools/report/run_text.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include <fmt/format.h>

#include "tools/report/wording.hpp"
#include "tools/text_table.hpp"

namespace troupe::report {
namespace {

std::string words_for(TimeCause cause) {
  constexpr std::array words{"being read and tokenized",
                             "waiting for a slot",
                             "waiting for KV blocks",
                             "preempted",
                             "its own work",
                             "others' prompts",
                             "others' output",
                             "between steps"};
  return words[static_cast<std::size_t>(cause)];
}

std::string words_for(Fate fate) {
  constexpr std::array words{"reached a client", "the client left or got an error first",
                             "lost to a preemption, and computed again", "past the end of a choice",
                             "a draft that was wrong"};
  return words[static_cast<std::size_t>(fate)];
}

std::string tenant_text(const std::string& tenant) {
  return tenant.empty() ? "default" : tenant;
}

std::string heading(const Run& run) {
  TableRow models;
  for (const auto& [model, count] : run.starts)
    models.push_back(count == 1 ? model : fmt::format("{} (started {} times)", model, count));
  return fmt::format("{}{}{} to {}\n", fmt::join(models, ", "), models.empty() ? "" : "\n",
                     date_text(run.first_time), date_text(run.last_time));
}

std::string requests_section(const Run& run) {
  std::vector<TableRow> rows;
  rows.reserve(run.outcomes.size() + run.rejections.size());
  std::int64_t num_rejected = 0;
  for (const auto& [outcome, count] : run.outcomes)
    rows.push_back({std::string(name_of(outcome)), count_text(count)});
  for (const auto& [reason, count] : run.rejections) {
    rows.push_back({"rejected: " + reason, count_text(count)});
    num_rejected += count;
  }
  return fmt::format("Requests: {} finished, {} rejected\n{}", count_text(run.num_requests),
                     count_text(num_rejected), table_text(rows, "<>"));
}

std::string latency_section(const Run& run) {
  std::vector<TableRow> rows{{"", "samples", "p50", "p90", "p99", "max"}};
  const auto add = [&](const char* name, const Sketch& samples) {
    if (samples.count() == 0) return;
    rows.push_back({name, count_text(samples.count()), time_text(samples.quantile(0.5)),
                    time_text(samples.quantile(0.9)), time_text(samples.quantile(0.99)),
                    time_text(samples.max())});
  };
  add("queue", run.queue_times);
  add("first token", run.num_steps > 0 ? run.first_token_times : run.recorded_first_token_times);
  add("gap between tokens", run.gaps);
  add("whole request", run.e2e_times);
  add("step", run.step_times);
  return rows.size() == 1 ? "" : "Latency\n" + table_text(rows, "<>>>>>");
}

std::string work_section(const Run& run) {
  const std::int64_t total = run.work.total();
  if (total == 0) return "";
  std::vector<TableRow> rows;
  for (const Fate fate : WorkTokens::keys()) {
    if (run.work[fate] == 0) continue;
    rows.push_back({std::string(name_of(fate)), count_text(run.work[fate]),
                    share_text(run.work[fate], total), words_for(fate)});
  }
  return fmt::format("Waste: {} of {}\n{}", share_text(total - run.work[Fate::delivered], total),
                     counted(total, "computed token"), table_text(rows, "<>><"));
}

/// As much as a log with no accounts tells of the waste.
std::string rough_work_section(const Run& run) {
  if (run.num_accounted == run.num_requests) return "";
  std::vector<TableRow> rows{
      {"output of aborted or failed requests", count_text(run.unfinished_output_tokens),
       share_text(run.unfinished_output_tokens, run.output_tokens), "of output tokens"}};
  const auto add = [&](const char* name, std::int64_t count) {
    rows.push_back(
        {name, count_text(count), share_text(count, run.computed_tokens), "of computed tokens"});
  };
  add("recomputed after a preemption", run.recomputed_tokens);
  if (run.num_steps > 0) add("past the end of a choice", run.discarded_tokens);
  return "Signs of waste\n" + table_text(rows, "<>><");
}

/// Those that took any time, the largest first.
template <class Times>
std::vector<TimeCause> main_causes(const Times& times) {
  std::vector<TimeCause> causes;
  for (const TimeCause cause : Times::keys()) {
    if (times[cause] > decltype(times.total()){}) causes.push_back(cause);
  }
  std::ranges::stable_sort(causes, std::greater{}, [&](TimeCause cause) { return times[cause]; });
  return causes;
}

std::string causes_section(const Run& run) {
  const auto& seconds = run.seconds_by_cause;
  std::vector<TableRow> rows;
  for (const TimeCause cause : main_causes(seconds)) {
    rows.push_back({std::string(name_of(cause)), fmt::format("{:.3f} s", seconds[cause]),
                    share_text(seconds[cause], seconds.total()), words_for(cause)});
  }
  return rows.empty() ? "" : "Where the choices' time went\n" + table_text(rows, "<>><");
}

std::string bills_section(const Run& run) {
  if (run.tenants.empty()) return "";
  std::vector<TableRow> rows{{"tenant", "requests", "rejected", "prompt tokens", "output tokens",
                              "device s", "KV block s"}};
  const auto seconds = [&](double value) {
    return run.steps_have_bills || run.num_accounted > 0 ? fmt::format("{:.3f}", value) : "-";
  };
  for (const auto& [name, used] : run.tenants) {
    const Bill& bill = run.steps_have_bills ? used.bill : used.recorded_bill;
    rows.push_back({tenant_text(name), count_text(used.requests), count_text(used.rejected),
                    count_text(used.prompt_tokens), count_text(used.output_tokens),
                    seconds(to_seconds(bill.device_time)), seconds(bill.kv_block_seconds)});
  }
  return "Bills\n" + table_text(rows, "<>>>>>>");
}

/// Lines that say why a request took as long as it did.
TableRow reasons_for(const RequestEntry& request) {
  if (!request.accounts) {
    return {fmt::format("queued for {}, preempted for {}", time_text(request.queue_time),
                        time_text(request.preempted_time))};
  }
  const Breakdown& breakdown = request.accounts->breakdown;
  TableRow causes;
  for (const TimeCause cause : main_causes(breakdown)) {
    if (breakdown[cause] * 100 < breakdown.total()) break;
    causes.push_back(fmt::format("{} {}", words_for(cause), time_text(breakdown[cause])));
  }
  TableRow lines{fmt::format("{}", fmt::join(causes, ", "))};
  for (const Delay& delay : request.accounts->delayed_by) {
    lines.push_back(fmt::format("delayed {} by {}{}", time_text(delay.time), delay.id,
                                delay.tenant.empty() ? "" : " of " + delay.tenant));
  }
  return lines;
}

std::string slowest_section(const Run& run) {
  std::string text;
  for (const RequestEntry& request : run.slowest) {
    text += fmt::format("  {:>8}  {}\n", time_text(request.e2e_time), request.id);
    TableRow lines = reasons_for(request);
    lines.insert(
        lines.begin(),
        fmt::format("{}, {} in, {} out, tenant {}, arrived {}", name_of(request.outcome),
                    counted(request.prompt_tokens, "token"), count_text(request.output_tokens),
                    tenant_text(request.tenant), date_text(request.arrival_time)));
    for (const std::string& line : lines) text += fmt::format("{:12}{}\n", "", line);
  }
  return text.empty() ? "" : "Slowest requests\n" + text;
}

std::string notes_section(const Run& run, TableRow notes) {
  if (run.num_accounted < run.num_requests) {
    notes.push_back(fmt::format(
        "{} of {} came from a release that kept no accounts. For those, the log cannot tell time "
        "by cause, who delayed whom, the fate of each token, device time or KV use.",
        count_text(run.num_requests - run.num_accounted), counted(run.num_requests, "request")));
  }
  if (run.num_steps == 0 && run.num_requests > 0)
    notes.emplace_back("The log has no steps, so it cannot tell the gaps between tokens.");
  return notes.empty() ? "" : fmt::format("Notes\n  {}\n", fmt::join(notes, "\n  "));
}

}  // namespace

std::string text_of(const Run& run, std::vector<std::string> notes) {
  TableRow sections{
      heading(run),       requests_section(run),   latency_section(run),
      work_section(run),  rough_work_section(run), causes_section(run),
      bills_section(run), slowest_section(run),    notes_section(run, std::move(notes))};
  std::erase(sections, "");
  return fmt::format("{}", fmt::join(sections, "\n"));
}

}  // namespace troupe::report
