// The `troupe` program.
#include <cstdlib>
#include <span>

#include <CLI/CLI.hpp>
#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "core/version.hpp"
#include "tools/cli/batch_command.hpp"
#include "tools/cli/bench_command.hpp"
#include "tools/cli/chat_command.hpp"
#include "tools/cli/descriptor_limit.hpp"
#include "tools/cli/help_formatter.hpp"
#include "tools/cli/logging.hpp"
#include "tools/cli/serve.hpp"
#include "tools/cli/serve_flags.hpp"
#include "tools/cli/vllm_flags.hpp"
#include "tools/report/report.hpp"

namespace {

/// One status for all mistakes in the flags, so that a supervisor can be told not to try again.
constexpr int usage_status = 2;

/// If the parent left one closed, a socket or a stats file would take its number, and get the log.
void fill_standard_descriptors() {
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(number, F_GETFD) < 0) open("/dev/null", O_RDWR);  // It takes the lowest free number.
  }
}

void add_report_flags(CLI::App& command, troupe::report::Options& options) {
  command.add_option("FILE", options.paths,
                     "Logs that --stat-logger jsonl:FILE wrote, gzipped or not. With - or no "
                     "file, standard input.");
  command.add_option("--slowest", options.num_slowest, "How many of the slowest requests to list.")
      ->check(CLI::Range(0, 1000))
      ->capture_default_str();
  command.callback([&options] {
    if (!options.paths.empty()) return;
    if (isatty(STDIN_FILENO) != 0) throw CLI::RequiredError("FILE");
    options.paths = {"-"};
  });
}

int run(int count, char** arguments) {
  CLI::App program("Troupe serves a language model behind the OpenAI API.", "troupe");
  program.require_subcommand(1);
  program.set_version_flag("--version", std::string(troupe::version()));
  program.formatter(std::make_shared<troupe::HelpFormatter>());
  troupe::ServeOptions options;
  troupe::add_serve_flags(*program.add_subcommand("serve", "Load a model and serve it."), options);
  CLI::App& chat = *program.add_subcommand("chat", "Talk with a running server's model.");
  const auto run_chat = troupe::add_chat_command(chat);
  CLI::App& complete = *program.add_subcommand("complete", "Have a running server continue texts.");
  const auto run_complete = troupe::add_complete_command(complete);
  CLI::App& batch = *program.add_subcommand("run-batch", "Answer a file of requests.");
  const auto run_batch = troupe::add_batch_command(batch);
  CLI::App& bench = *program.add_subcommand("bench", "Measure servers, or this machine.");
  const auto run_bench = troupe::bench::add_bench_flags(bench);
  CLI::App& report = *program.add_subcommand("report", "Sum up a past run from its log of stats.");
  troupe::report::Options report_options;
  add_report_flags(report, report_options);
  troupe::respell_flags(std::span(arguments, count).subspan(1));
  try {
    program.parse(count, arguments);
  } catch (const CLI::ParseError& error) {  // --help and --version come this way too.
    return program.exit(error) == EXIT_SUCCESS ? EXIT_SUCCESS : usage_status;
  }
  if (chat.parsed()) return run_chat();
  if (complete.parsed()) return run_complete();
  if (batch.parsed()) return run_batch();
  if (report.parsed()) return troupe::report::print_report(report_options);
  if (bench.parsed()) {
    troupe::raise_descriptor_limit();
    return run_bench();
  }
  troupe::serve(std::move(options));
}

}  // namespace

int main(int count, char** arguments) {
  fill_standard_descriptors();
  try {
    return run(count, arguments);
  } catch (const std::exception& error) {
    spdlog::critical("{}", error.what());
    troupe::exit_now(EXIT_FAILURE);
  }
}
