#include "tools/cli/batch_command.hpp"

#include <csignal>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>

#include <spdlog/spdlog.h>

#include "actors/setup/dry_run.hpp"
#include "api/routes/router.hpp"
#include "core/support/memory_reserve.hpp"
#include "tools/batch/local_client.hpp"
#include "tools/batch/progress.hpp"
#include "tools/batch/runner.hpp"
#include "tools/cli/flag_section.hpp"
#include "tools/cli/heap_tuning.hpp"
#include "tools/cli/serve_flags.hpp"

namespace troupe {
namespace {

struct BatchOptions {
  ServeOptions serve;
  std::string input;
  std::string output;
  std::optional<int> max_in_flight;
  bool overwrite = false;
  bool enable_metrics = false;
  bool logs_requests = false;
};

/// Lets clients watch, but not send work.
class ReadOnlyHandler final : public HttpHandler {
 public:
  explicit ReadOnlyHandler(HttpHandler& inner) : inner_(inner) {}

  bool wants_body(const HttpRequest& /*head*/) const override { return false; }
  void handle(HttpRequest request, std::shared_ptr<Responder> responder) override {
    if (request.method == "GET" || request.method == "HEAD")
      return inner_.handle(std::move(request), std::move(responder));
    refuse(std::move(request), 405, "troupe run-batch takes only GET", std::move(responder));
  }
  void refuse(HttpRequest head, int status, const std::string& message,
              std::shared_ptr<Responder> responder) override {
    inner_.refuse(std::move(head), status, message, std::move(responder));
  }

 private:
  HttpHandler& inner_;
};

/// --max-inflight bounds the queue, and a line has no client that could try again.
void lift_queue_limits(EngineOptions& engine) {
  engine.max_num_queued_reqs = std::numeric_limits<int>::max() / 4;
  engine.max_num_queued_tokens = std::numeric_limits<std::int64_t>::max() / 4;
  engine.max_queue_time.reset();
}

/// It runs no destructors, as `serve` runs none: the engine's would wait for its worker.
[[noreturn]] void answer_rest(BatchOptions& options, batch::Input& input, batch::Output& output,
                              batch::Progress& progress) {
  ServeOptions& serve = options.serve;
  lift_queue_limits(serve.engine);
  Router watchers(serve.api);
  ReadOnlyHandler read_only(watchers);
  std::optional<HttpServer> server;
  if (options.enable_metrics) {
    server.emplace(serve.http, read_only);
    spdlog::info("the metrics are at {}/metrics", server->url());
  }
  spdlog::info("loading {}", serve.engine.model);
  Engine engine(serve.engine);
  if (server) watchers.attach(engine);
  serve.api.tenants = std::make_shared<TenantDirectory>();  // A line needs no key.
  Router router(serve.api);
  router.attach(engine);
  batch::LocalClient client(router, serve.http.max_buffered_bytes);
  if (!options.logs_requests) spdlog::set_level(spdlog::level::warn);
  const int num_slots = engine.info().max_num_seqs * serve.engine.data_parallel_size;
  int status = EXIT_SUCCESS;
  try {
    output.begin();
    progress.start();
    batch::run(input, output,
               {.max_in_flight = options.max_in_flight.value_or(2 * num_slots),
                .max_held_bytes = serve.http.max_buffered_bytes,
                .send = std::bind_front(&batch::LocalClient::send, &client),
                .has_engine_failed = [&] { return engine.state() == EngineState::failed; },
                .on_progress = std::bind_front(&batch::Progress::report, &progress)});
    progress.finish();
  } catch (const std::exception& error) {
    spdlog::critical("{}", error.what());
    status = EXIT_FAILURE;
  }
  engine.shutdown({});
  exit_now(status);
}

[[noreturn]] void run_batch(BatchOptions& options) {
  ServeOptions& serve = options.serve;
  limit_malloc_arenas();
  memory_reserve::create();
  // A write to a closed pipe, or past the limit on file size, then fails with its cause.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  start_logging(serve.log_level, serve.log_format);
  settle_options(serve);
  if (std::error_code absent; std::filesystem::equivalent(options.input, options.output, absent))
    throw SetupError("--input-file and --output-file are the same file");
  const batch::InputOptions source{options.input, serve.engine.model,
                                   serve.engine.limits.max_nesting, serve.http.max_body_bytes};
  const std::optional<batch::Survey> survey = batch::survey(source);
  if (survey && survey->num_faulty > 0) {
    spdlog::warn("{} of the lines cannot be run, and get errors; {}", survey->num_faulty,
                 survey->first_fault);
  }
  if (serve.dry_run) {
    check_engine_setup(serve.engine);
    spdlog::info("the flags, the input and the model's configuration are read; nothing was run");
    exit_now(EXIT_SUCCESS);
  }
  batch::Input input(source);
  batch::Output output(options.output);
  if (!options.overwrite) output.resume(input);
  batch::Progress progress(output, survey ? std::optional(survey->num_lines) : std::nullopt);
  if (std::optional<batch::Input::Entry> entry = input.next()) {
    input.put_back(std::move(*entry));
    answer_rest(options, input, output, progress);
  }
  output.begin();
  progress.finish();
  exit_now(EXIT_SUCCESS);
}

CLI::Validator not_url() {
  const auto check = [](const std::string& text) {
    const bool is_url = text.starts_with("http://") || text.starts_with("https://");
    return is_url ? "must be a file, not a URL; curl can pipe one to or from -" : "";
  };
  return {check, ""};
}

}  // namespace

std::function<int()> add_batch_command(CLI::App& command) {
  const auto options = std::make_shared<BatchOptions>();
  command.option_defaults()->take_last();
  Section section(command, "Batch");
  section
      .value("-i,--input-file", options->input, "Requests, one on each line. - is standard input.")
      ->required()
      ->check(not_url());
  section
      .value("-o,--output-file", options->output,
             "Their answers, in the same order. A run goes on from those that it has. - is "
             "standard output.")
      ->required()
      ->check(not_url());
  section.flag("--overwrite", options->overwrite, "Start again, whatever the output holds.");
  section
      .value("--max-inflight", options->max_in_flight,
             "Requests in the engine at once. Default: twice --max-num-seqs for each replica.")
      ->check(between(1));
  section.flag("--enable-metrics", options->enable_metrics,
               "Serve /metrics and /dashboard on --host and --port meanwhile.");
  add_serve_flags(command, options->serve);
  command.footer(
      "Example:\n"
      "  troupe run-batch -i requests.jsonl -o answers.jsonl --model "
      "HuggingFaceTB/SmolLM2-135M-Instruct");
  return [options, &command]() -> int {
    options->logs_requests = command.count("--log-level") > 0;
    run_batch(*options);
  };
}

}  // namespace troupe
