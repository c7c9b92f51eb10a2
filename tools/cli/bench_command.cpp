#include "tools/cli/bench_command.hpp"

#include <csignal>
#include <cstdlib>
#include <memory>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "tools/bench/comparison.hpp"
#include "tools/bench/engine_cost.hpp"
#include "tools/bench/machine.hpp"
#include "tools/bench/progress.hpp"
#include "tools/cli/flag_section.hpp"

namespace troupe::bench {
namespace {

struct Options {
  ComparisonOptions comparison;
  CeilingOptions ceilings;
  std::string ceilings_json;
  EngineCostOptions engine;
};

/// `Count` is an int or an optional one.
template <class Count>
CLI::Option* add_count(CLI::App& command, const std::string& name, Count& target, int least,
                       int most, const std::string& help) {
  CLI::Option* option =
      command.add_option_function<int>(name, [&target](int count) { target = count; }, help);
  if (const std::optional<int> initial = target) option->default_str(std::to_string(*initial));
  return option->check(between(least, most));
}

void add_output(CLI::App& command, std::string& path) {
  command.add_option("--output-json", path, "Also write the results to this file.")
      ->check(not_empty());
}

void add_rounds(CLI::App& command, int& rounds) {
  add_count(command, "--rounds", rounds, 1, 10'000, "Times to measure. Rates are their median.");
}

std::vector<CLI::Option*> add_ceiling_flags(CLI::App& command, CeilingOptions& options) {
  return {add_count(command, "--threads", options.threads, 0, 4096,
                    "Threads that measure the ceilings. 0 takes the usable cores."),
          command
              .add_option("--weight-bits", options.weight_bits,
                          "The size of a weight with its scales, such as 4.5, for the ceilings.")
              ->capture_default_str()
              ->check(between(1, 32)),
          add_count(command, "--kv-bits", options.kv_bits, 1, 32,
                    "The size of a number in the KV cache, for the ceilings."),
          command.add_flag("--float-products", options.float_products,
                           "For the ceilings: weights are multiplied in float32, as FP8 is.")};
}

void add_target_flags(CLI::App& command, ComparisonOptions& options) {
  command
      .add_option("SERVER", options.servers,
                  "[NAME=]URL[,model=MODEL][,split-n]. split-n sends n requests for a server that "
                  "lacks n. Ratios are of the first server to each other.")
      ->default_str(options.servers.front());
  command.add_option("--model", options.model, "Default: the first that each server lists.");
  command.add_option("--api-key", options.client.api_key, "Sent to every server.")
      ->envname("VLLM_API_KEY");
  command.add_option("--ca-file", options.client.ca_file, "Certificates to trust for https.")
      ->check(CLI::ExistingFile.description(""));
  Section(command, "Options")
      .time<std::chrono::seconds>("--timeout", options.client.timeout,
                                  "Seconds that a request may take.")
      ->check(between(0.001, 1e6));
}

void add_workload_flags(CLI::App& command, ComparisonOptions& options) {
  std::vector<std::string> names;
  for (const Workload& workload : named_workloads()) names.push_back(workload.name);
  command
      .add_option("--workload", options.workloads,
                  "Names, with commas. Default: all but thrash and edit, or a custom one if the "
                  "flags below describe it.")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(names));
  add_count(command, "--num-prompts", options.num_prompts, 1, 1'000'000,
            "Requests in a round. Custom: 32, or all of a file.");
  add_count(command, "--max-concurrency", options.max_concurrency, 1, 1'000'000,
            "Requests in flight. Custom: no limit.");
  CLI::Option* input_len = add_count(command, "--input-len", options.input_len, 1, 10'000'000,
                                     "Random tokens in a prompt. Custom: 128.");
  add_count(command, "--output-len", options.output_len, 1, 10'000'000,
            "Tokens in a choice. Custom: 128.");
  add_count(command, "-n,--n", options.n, 1, 16'384, "Choices in a request. Custom: 1.");
  const auto set_rate = [&options](double rate) { options.request_rate = rate; };
  command
      .add_option_function<double>("--request-rate", set_rate,
                                   "Poisson arrivals a second. Default: all at once.")
      ->check(between(0.001, 1e9));
  CLI::Option* vocab_size = add_count(command, "--vocab-size", options.source.vocab_size, 2,
                                      10'000'000, "Random token ids are below this.");
  CLI::Option* file =
      command.add_option("--prompt-file", options.prompt_file, "Plain lines, or JSON Lines.")
          ->check(not_empty())
          ->excludes(input_len, vocab_size);
  command.add_flag("--chat", options.chat, "Send each text of the file as a user's message.")
      ->needs(file);
  command.add_flag("--ignore-eos,!--no-ignore-eos", options.ignore_eos,
                   "Demand outputs of exactly their length. On by default.");
  command.add_option("--extra-body", options.source.extra_body,
                     "A JSON object of fields for every request. Null leaves a field out.");
}

void add_comparison_flags(CLI::App& command, ComparisonOptions& options) {
  add_target_flags(command, options);
  add_workload_flags(command, options);
  add_rounds(command, options.rounds);
  command
      .add_option("--goodput", options.goodput,
                  "Limits for a good request, in milliseconds: ttft:MS tpot:MS e2el:MS.")
      ->delimiter(',');
  CLI::Option* ceilings =
      command
          .add_option("--ceilings", options.ceilings.model,
                      "Before each round, measure what this machine allows this model (a folder "
                      "or a name on huggingface.co).")
          ->check(not_empty())
          ->excludes("--request-rate", "--prompt-file");
  command.callback([&options, ceilings] {
    if (!ceilings->empty() && !options.ignore_eos)
      throw CLI::ExcludesError("--ceilings", "--no-ignore-eos");
  });
  for (CLI::Option* flag : add_ceiling_flags(command, options.ceilings)) flag->needs(ceilings);
  add_output(command, options.output_json);
}

void add_engine_cost_flags(CLI::App& command, EngineCostOptions& options) {
  command
      .add_option("MODEL", options.model, "Gives the config and tokenizer. No weights are read.")
      ->required();
  add_count(command, "--streams", options.streams, 1, 4096, "Requests that run at once.");
  add_count(command, "--output-len", options.output_len, 8, 32'768, "Tokens in a reply.");
  add_count(command, "--waiting", options.waiting, 1, 1'000'000, "Requests in the long queue.");
  add_rounds(command, options.rounds);
  add_output(command, options.output_json);
}

}  // namespace

std::function<int()> add_bench_flags(CLI::App& command) {
  const auto options = std::make_shared<Options>();
  command.require_subcommand(1);
  CLI::App* serve =
      command.add_subcommand("serve", "Measure or compare OpenAI-compatible servers.");
  add_comparison_flags(*serve, options->comparison);
  CLI::App* ceilings =
      command.add_subcommand("ceilings", "Measure this machine's bandwidth and arithmetic.");
  ceilings->add_option("MODEL", options->ceilings.model, "Also give each workload's ceiling.");
  add_ceiling_flags(*ceilings, options->ceilings);
  add_output(*ceilings, options->ceilings_json);
  CLI::App* engine =
      command.add_subcommand("engine", "Measure Troupe's own cost, with a model that has none.");
  add_engine_cost_flags(*engine, options->engine);

  return [=] {
    std::signal(SIGPIPE, SIG_IGN);
    try {
      if (ceilings->parsed()) report_ceilings(options->ceilings, options->ceilings_json);
      if (engine->parsed()) report_engine_cost(options->engine);
      if (serve->parsed() && !compare_servers(options->comparison)) return EXIT_FAILURE;
      return EXIT_SUCCESS;
    } catch (const std::exception& error) {
      show_line(fmt::format("troupe bench: {}", error.what()));
      return EXIT_FAILURE;
    }
  };
}

}  // namespace troupe::bench
