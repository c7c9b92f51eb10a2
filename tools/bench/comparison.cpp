#include "tools/bench/comparison.hpp"

#include <algorithm>
#include <ctime>

#include <boost/json/value.hpp>
#include <fmt/chrono.h>

#include "core/error.hpp"
#include "core/support/arithmetic.hpp"
#include "core/support/json.hpp"
#include "model/checkpoint/text_file.hpp"
#include "tools/bench/load.hpp"
#include "tools/bench/progress.hpp"
#include "tools/bench/report.hpp"

namespace troupe::bench {
namespace {

/// A round's requests are all written out before it starts.
constexpr std::int64_t max_planned_tokens = 500'000'000;
constexpr std::int64_t max_planned_file_bytes = 2'000'000'000;

std::vector<Server> servers_of(const ComparisonOptions& options) {
  std::vector<Server> servers;
  for (const std::string& text : options.servers) {
    Server server = parse_server(text);
    if (std::ranges::count(servers, server.name, &Server::name) > 0) {
      throw SetupError(fmt::format("two servers are called {}; name them apart, as in NAME=URL",
                                   quote(server.name)));
    }
    if (server.model.empty()) server.model = options.model;
    servers.push_back(std::move(server));
  }
  return servers;
}

void check_size(const Workload& workload, const std::vector<FilePrompt>& prompts) {
  if (std::int64_t{workload.num_prompts} * workload.input_len.value_or(0) > max_planned_tokens) {
    throw SetupError(
        fmt::format("--num-prompts times --input-len must be at most {}", max_planned_tokens));
  }
  std::int64_t bytes = 0;
  for (const FilePrompt& prompt : prompts) bytes += std::ssize(prompt.json);
  const std::int64_t mean =
      prompts.empty() ? std::ssize(workload.text) : divide_up(bytes, std::ssize(prompts));
  if (workload.num_prompts * mean > max_planned_file_bytes) {
    throw SetupError(fmt::format("--num-prompts must be at most {} for prompts of {} bytes, got {}",
                                 max_planned_file_bytes / mean, mean, workload.num_prompts));
  }
}

Workload adjusted(Workload workload, const ComparisonOptions& options) {
  workload.num_prompts = options.num_prompts.value_or(workload.num_prompts);
  if (options.max_concurrency) workload.max_concurrency = options.max_concurrency;
  if (options.input_len) workload.input_len = options.input_len;
  if (!options.prompt_file.empty()) workload.input_len.reset();
  if (options.input_len || !options.prompt_file.empty()) workload.text = {};
  workload.speculates = !workload.input_len;
  workload.output_len = options.output_len.value_or(workload.output_len);
  workload.n = options.n.value_or(workload.n);
  workload.request_rate = options.request_rate;
  workload.ignore_eos = options.ignore_eos;
  check_size(workload, options.source.prompts);
  return workload;
}

std::vector<Workload> workloads_of(const ComparisonOptions& options) {
  const bool is_changed = options.num_prompts || options.max_concurrency || options.input_len ||
                          options.output_len || options.n || options.request_rate ||
                          !options.prompt_file.empty();
  std::vector<std::string> names = options.workloads;
  if (names.empty() && is_changed) {
    const int count = static_cast<int>(options.source.prompts.size());
    return {adjusted({"custom", count > 0 ? count : 32, std::nullopt, 128, 128}, options)};
  }
  if (names.empty()) names = {"single", "prefill", "batch", "parallel"};
  const std::vector<Workload> named = named_workloads();
  std::vector<Workload> workloads;
  for (const std::string& name : names) {
    workloads.push_back(adjusted(*std::ranges::find(named, name, &Workload::name), options));
    if (is_changed) workloads.back().name += " (changed)";
  }
  return workloads;
}

void add_ceiling(WorkloadResults& part, const Roofline& roofline, const CeilingOptions& options) {
  show_status("measuring the ceilings");
  const Ceilings machine = options.measure();
  part.ceilings.push_back({machine, roofline.tokens_per_second(part.workload, machine)});
}

/// Returns whether it was free of faults.
bool add_round(WorkloadResults& part, int round, const Results& results,
               const ComparisonOptions& options) {
  bool is_valid = true;
  for (std::size_t turn = 0; turn < results.servers.size(); ++turn) {
    // Each server has its turn at going first.
    const std::size_t index = (round + turn) % results.servers.size();
    const Server& server = results.servers[index];
    const std::string label = fmt::format("round {} of {}, {}, {}", round + 1, options.rounds,
                                          part.workload.name, server.name);
    const auto plan = plan_round(part.workload, options.source, server, round);
    const auto accepted_before = read_accepted_drafts(options.client, server);
    Round done = run_round(options.client, server, part.workload, plan, label);
    if (const auto accepted = read_accepted_drafts(options.client, server);
        accepted && accepted_before)
      done.accepted_drafts = *accepted - *accepted_before;
    const RoundFigures& figures =
        part.rounds[index].emplace_back(figures_of(done, part.workload, plan, results.objectives));
    show_line(fmt::format("{}: {:.1f} tokens/s over {:.2f} s{}", label, figures.tokens_per_second,
                          figures.seconds,
                          figures.faults.empty() ? "" : "; " + figures.faults.begin()->first));
    is_valid = is_valid && figures.faults.empty();
  }
  return is_valid;
}

/// Returns whether it could. The rounds go on without the file, since the text is still to come.
bool save(const Results& results, const std::string& path) {
  try {
    if (!path.empty()) write_report(path, "serve", to_json(results));
    return true;
  } catch (const SetupError& error) {
    show_line(fmt::format("troupe bench: {}", error.what()));
    return false;
  }
}

}  // namespace

bool compare_servers(ComparisonOptions options) {
  if (const std::string& path = options.prompt_file; !path.empty())
    options.source.prompts = parse_prompts(read_text_file(path), path, options.chat);
  Results results{.started = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
                  .servers = servers_of(options),
                  .prompt_file = options.prompt_file,
                  .objectives = parse_objectives(options.goodput),
                  .ceiling_options = options.ceilings};
  for (Workload& workload : workloads_of(options)) {
    results.workloads.push_back({std::move(workload)});
    results.workloads.back().rounds.resize(results.servers.size());
  }
  std::optional<Roofline> roofline;
  if (!options.ceilings.model.empty()) roofline = Roofline::load(options.ceilings);
  for (Server& server : results.servers) warm_up(options.client, server, options.source);

  // Written early and often, so that a bad path shows at once and an interruption loses little.
  bool is_saved = save(results, options.output_json);
  if (!is_saved) return false;
  bool is_valid = true;
  for (int round = 0; round < options.rounds; ++round) {
    for (WorkloadResults& part : results.workloads) {
      if (roofline && part.workload.input_len) add_ceiling(part, *roofline, options.ceilings);
      is_valid = add_round(part, round, results, options) && is_valid;
      is_saved = save(results, options.output_json);
    }
  }
  fmt::print("{}", to_text(results));
  return is_valid && is_saved;
}

}  // namespace troupe::bench
