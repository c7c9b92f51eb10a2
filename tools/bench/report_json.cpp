#include <cerrno>
#include <filesystem>
#include <fstream>

#include <boost/json/value.hpp>
#include <fmt/core.h>
#include <unistd.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "core/version.hpp"
#include "tools/bench/report.hpp"

namespace troupe::bench {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

constexpr int format_version = 1;

template <class Number>
json::value or_null(const std::optional<Number>& number) {
  return number ? json::value(*number) : json::value();
}

json::value json_of(const std::optional<Distribution>& samples) {
  if (!samples) return {};
  return json::object{{"mean", samples->mean},
                      {"p50", samples->p50},
                      {"p90", samples->p90},
                      {"p99", samples->p99},
                      {"max", samples->max}};
}

json::object json_of(const RoundFigures& round, const Objectives& objectives) {
  json::array faults;
  for (const auto& [cause, count] : round.faults)
    faults.push_back(json::object{{"cause", cause}, {"requests", count}});
  return {{"seconds", round.seconds},
          {"tokens_per_second", round.tokens_per_second},
          {"completed", round.completed},
          {"failed", round.failed},
          {"good", objectives.any() ? json::value(round.good) : json::value()},
          {"prompt_tokens", round.prompt_tokens},
          {"output_tokens", round.output_tokens},
          {"cached_tokens", or_null(round.cached_tokens)},
          {"accepted_drafts", or_null(round.accepted_drafts)},
          {"client_cpu_seconds", round.client_cpu_seconds},
          {"steal_share", round.steal_share},
          {"faults", std::move(faults)}};
}

json::array entries_of(const WorkloadResults& part, const Results& results) {
  json::array entries;
  for (const Summary& summary : summarize(part)) {
    const std::size_t server = entries.size();
    json::object entry{
        {"server", results.servers[server].name},
        {"valid", summary.is_valid},
        {"tokens_per_second", summary.tokens_per_second},
        {"ratio", or_null(summary.ratio)},
        {"share_of_ceiling", or_null(summary.share_of_ceiling)},
        {"requests_per_second", summary.requests_per_second},
        {"goodput", results.objectives.any() ? json::value(summary.goodput) : json::value()}};
    for (std::size_t kind = 0; kind < latency_kinds.size(); ++kind)
      entry[fmt::format("{}_ms", latency_kinds[kind].first)] = json_of(summary.latencies[kind]);
    json::array& rounds = entry["rounds"].emplace_array();
    for (const RoundFigures& round : part.rounds[server])
      rounds.push_back(json_of(round, results.objectives));
    entries.push_back(std::move(entry));
  }
  return entries;
}

json::value ceiling_json(const WorkloadResults& part) {
  if (part.ceilings.empty()) return {};
  json::array rounds;
  for (const RoundCeiling& ceiling : part.ceilings) {
    json::object round = to_json(ceiling.machine);
    round["tokens_per_second"] = ceiling.tokens_per_second;
    rounds.push_back(std::move(round));
  }
  return json::object{{"tokens_per_second", *ceiling_of(part)}, {"rounds", std::move(rounds)}};
}

json::object json_of(const WorkloadResults& part, const Results& results) {
  const Workload& workload = part.workload;
  return {{"name", workload.name},
          {"num_prompts", workload.num_prompts},
          {"max_concurrency", or_null(workload.max_concurrency)},
          {"input_len", or_null(workload.input_len)},
          {"output_len", workload.output_len},
          {"n", workload.n},
          {"request_rate", or_null(workload.request_rate)},
          {"ignore_eos", workload.ignore_eos},
          {"counts", workload.counts_prompt_tokens() ? "prompt_tokens" : "output_tokens"},
          {"ceiling", ceiling_json(part)},
          {"results", entries_of(part, results)}};
}

std::error_code overwrite(const std::string& path, const std::string& text) {
  std::ofstream file(path);
  file << text;
  if (file) file.close();
  return file ? std::error_code() : std::error_code(errno, std::generic_category());
}

/// Writes beside the file and renames, so that a full disk destroys nothing. What a new file cannot
/// stand in for is overwritten: a link, a pipe, a device, a mount, or a file in a folder that is
/// closed to new ones.
std::error_code replace_file(const std::string& path, const std::string& text) {
  std::error_code ignored;
  const fs::file_status old = fs::symlink_status(path, ignored);
  if (fs::exists(old) && (!fs::is_regular_file(old) || access(path.c_str(), W_OK) != 0))
    return overwrite(path, text);
  const std::string draft = fmt::format("{}.{}.draft", path, getpid());
  std::error_code error = overwrite(draft, text);
  if (fs::exists(old)) fs::permissions(draft, old.permissions(), ignored);
  if (!error) fs::rename(draft, path, error);
  if (error) fs::remove(draft, ignored);
  if (error == std::errc::permission_denied || error == std::errc::read_only_file_system ||
      error == std::errc::device_or_resource_busy)
    return overwrite(path, text);
  return error;
}

}  // namespace

json::object to_json(const Ceilings& ceilings) {
  return {{"bytes_per_second", ceilings.bandwidth.sustained},
          {"burst_bytes_per_second", ceilings.bandwidth.burst},
          {"flops_per_second", ceilings.flops_per_second},
          {"product_flops_per_second", ceilings.product_flops_per_second}};
}

json::object to_json(const CeilingOptions& options) {
  return {{"model", options.model.empty() ? json::value() : json::value(options.model)},
          {"threads", options.threads},
          {"weight_bits", options.weight_bits},
          {"kv_bits", options.kv_bits},
          {"float_products", options.float_products}};
}

json::object to_json(const Results& results) {
  json::array servers;
  for (const Server& server : results.servers) {
    servers.push_back(json::object{{"name", server.name},
                                   {"url", server.url},
                                   {"model", server.model},
                                   {"split_n", server.split_n}});
  }
  json::array workloads;
  for (const WorkloadResults& part : results.workloads) {
    if (!part.rounds.front().empty()) workloads.push_back(json_of(part, results));
  }
  const Objectives& objectives = results.objectives;
  const CeilingOptions& ceilings = results.ceiling_options;
  return {{"started", results.started},
          {"servers", std::move(servers)},
          {"prompt_file",
           results.prompt_file.empty() ? json::value() : json::value(results.prompt_file)},
          {"objectives_ms", json::object{{"ttft", or_null(objectives.ttft)},
                                         {"tpot", or_null(objectives.tpot)},
                                         {"e2el", or_null(objectives.e2el)}}},
          {"ceiling_options", ceilings.model.empty() ? json::value() : to_json(ceilings)},
          {"workloads", std::move(workloads)}};
}

void write_report(const std::string& path, std::string_view kind, const json::object& fields) {
  if (path.empty()) return;
  json::object report{{"format_version", format_version},
                      {"kind", json::string(kind)},
                      {"troupe_version", version()}};
  report.insert(fields.begin(), fields.end());
  if (const auto error = replace_file(path, to_valid_utf8(to_json_text(std::move(report))) + '\n'))
    throw SetupError(fmt::format("cannot write {}: {}", path, error.message()));
}

}  // namespace troupe::bench
