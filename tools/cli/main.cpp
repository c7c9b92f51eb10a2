// The `troupe` program.
#include <cstdlib>
#include <span>

#include <CLI/CLI.hpp>
#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "core/version.hpp"
#include "tools/cli/bench_command.hpp"
#include "tools/cli/descriptor_limit.hpp"
#include "tools/cli/help_formatter.hpp"
#include "tools/cli/logging.hpp"
#include "tools/cli/serve.hpp"
#include "tools/cli/serve_flags.hpp"
#include "tools/cli/vllm_flags.hpp"

namespace {

/// One status for all mistakes in the flags, so that a supervisor can be told not to try again.
constexpr int usage_status = 2;

/// If the parent left one closed, a socket or a stats file would take its number, and get the log.
void fill_standard_descriptors() {
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(number, F_GETFD) < 0) open("/dev/null", O_RDWR);  // It takes the lowest free number.
  }
}

int run(int count, char** arguments) {
  CLI::App program("Troupe serves a language model behind the OpenAI API.", "troupe");
  program.require_subcommand(1);
  program.set_version_flag("--version", std::string(troupe::version()));
  program.formatter(std::make_shared<troupe::HelpFormatter>());
  troupe::ServeOptions options;
  troupe::add_serve_flags(*program.add_subcommand("serve", "Load a model and serve it."), options);
  CLI::App& bench = *program.add_subcommand("bench", "Measure servers, or this machine.");
  const auto run_bench = troupe::bench::add_bench_flags(bench);
  troupe::respell_flags(std::span(arguments, count).subspan(1));
  try {
    program.parse(count, arguments);
  } catch (const CLI::ParseError& error) {  // --help and --version come this way too.
    return program.exit(error) == EXIT_SUCCESS ? EXIT_SUCCESS : usage_status;
  }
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
