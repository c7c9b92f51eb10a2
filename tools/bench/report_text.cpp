#include <algorithm>

#include <fmt/format.h>

#include "tools/bench/report.hpp"
#include "tools/text_table.hpp"

namespace troupe::bench {
namespace {

/// With three significant digits or more.
std::string figure(double value) {
  return fmt::format("{:.{}f}", value, value >= 100 ? 0 : (value >= 10 ? 1 : 2));
}

std::string heading_of(const WorkloadResults& part) {
  const Workload& workload = part.workload;
  TableRow facts{fmt::format("{} {}", workload.num_prompts,
                             workload.num_prompts == 1 ? "request" : "requests")};
  if (workload.request_rate) facts.push_back(fmt::format("{} a second", *workload.request_rate));
  if (workload.max_concurrency)
    facts.push_back(fmt::format("{} at a time", *workload.max_concurrency));
  if (workload.input_len)
    facts.push_back(fmt::format("{} tokens in, {} out", *workload.input_len, workload.output_len));
  if (workload.n > 1) facts.push_back(fmt::format("n = {}", workload.n));
  if (const auto ceiling = ceiling_of(part))
    facts.push_back(fmt::format("ceiling {} tokens/s", figure(*ceiling)));
  return fmt::format("{}: {}\n", workload.name, fmt::join(facts, ", "));
}

/// A column for each server, and a row for each figure that any of them has.
std::string figures_table(const WorkloadResults& part, const Results& results) {
  const std::vector<Summary> summaries = summarize(part);
  std::vector<TableRow> rows;
  const auto add = [&](std::string name, const auto& cell) {
    TableRow row{std::move(name)};
    for (std::size_t server = 0; server < summaries.size(); ++server)
      row.push_back(cell(summaries[server], server));
    if (std::ranges::count(row, "-") < std::ssize(summaries)) rows.push_back(std::move(row));
  };
  add("", [&](const Summary&, auto server) { return results.servers[server].name; });
  add(part.workload.counts_prompt_tokens() ? "prompt tokens/s" : "output tokens/s",
      [](const Summary& own, auto) {
        return figure(own.tokens_per_second) + (own.is_valid ? "" : " (invalid)");
      });
  add("  range of the rounds", [&](const Summary&, auto server) {
    const std::vector<RoundFigures>& rounds = part.rounds[server];
    const auto [least, most] =
        std::ranges::minmax_element(rounds, {}, &RoundFigures::tokens_per_second);
    return rounds.size() < 2
               ? "-"
               : figure(least->tokens_per_second) + " to " + figure(most->tokens_per_second);
  });
  add("  " + results.servers.front().name + " over this", [](const Summary& own, auto server) {
    return server > 0 && own.ratio ? fmt::format("{:.2f}x", *own.ratio) : "-";
  });
  add("  share of the ceiling", [](const Summary& own, auto) {
    return own.share_of_ceiling ? fmt::format("{:.0f}%", 100 * *own.share_of_ceiling) : "-";
  });
  add("  accepted as drafts", [&](const Summary&, auto server) {
    double accepted = 0;
    double tokens = 0;
    for (const RoundFigures& round : part.rounds[server]) {
      accepted += static_cast<double>(round.accepted_drafts.value_or(0));
      tokens += static_cast<double>(round.output_tokens);
    }
    return accepted > 0 && tokens > 0 ? fmt::format("{:.0f}%", 100 * accepted / tokens) : "-";
  });
  add("requests/s", [](const Summary& own, auto) { return figure(own.requests_per_second); });
  if (results.objectives.any())
    add("goodput, requests/s", [](const Summary& own, auto) { return figure(own.goodput); });
  for (std::size_t kind = 0; kind < latency_kinds.size(); ++kind) {
    add(fmt::format("{} ms: p50, p90, p99", latency_kinds[kind].first),
        [&](const Summary& own, auto) {
          const std::optional<Distribution>& times = own.latencies[kind];
          return times ? fmt::format("{:>6} {:>6} {:>6}", figure(times->p50), figure(times->p90),
                                     figure(times->p99))
                       : "-";
        });
  }
  return table_text(rows, '<' + std::string(rows.front().size() - 1, '>'));
}

/// What a reader must know before trusting one server's figures.
std::string notes_of(const std::vector<RoundFigures>& rounds, const Workload& workload,
                     const std::string& name) {
  constexpr double busy_client_share = 0.8;
  constexpr double notable_steal_share = 0.05;
  std::string text;
  for (std::size_t i = 0; i < rounds.size(); ++i) {
    const RoundFigures& round = rounds[i];
    const auto note = [&](const std::string& line) {
      text += fmt::format("  {}, round {}: {}\n", name, i + 1, line);
    };
    for (const auto& [cause, count] : round.faults)
      note(fmt::format("{} of {} requests: {}", count, workload.num_prompts, cause));
    if (!workload.input_len && round.cached_tokens > 0) {
      note(fmt::format("{} of {} prompt tokens were cached", *round.cached_tokens,
                       round.prompt_tokens));
    }
    if (round.client_cpu_seconds > busy_client_share * round.seconds)
      note("the client was busy for most of the time, and may have been the limit");
    if (round.steal_share > notable_steal_share && round.seconds > 1)
      note(fmt::format("{:.0f}% of the CPU went to other virtual machines",
                       100 * round.steal_share));
  }
  if (rounds.front().completed > 0 && !rounds.front().cached_tokens)
    text += fmt::format("  {} does not report cached tokens, so they were not checked\n", name);
  return text;
}

}  // namespace

std::string to_text(const Results& results) {
  std::string text;
  for (const WorkloadResults& part : results.workloads) {
    text += "\n" + heading_of(part) + figures_table(part, results);
    for (std::size_t server = 0; server < part.rounds.size(); ++server)
      text += notes_of(part.rounds[server], part.workload, results.servers[server].name);
  }
  return text;
}

}  // namespace troupe::bench
