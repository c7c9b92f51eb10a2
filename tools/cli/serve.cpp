#include "tools/cli/serve.hpp"

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include <poll.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "actors/engine.hpp"
#include "actors/server_port.hpp"
#include "actors/setup/adapters.hpp"
#include "actors/setup/dry_run.hpp"
#include "api/routes/router.hpp"
#include "core/support/memory_reserve.hpp"
#include "core/support/utf8.hpp"
#include "metrics/process_stats.hpp"
#include "tools/cli/descriptor_limit.hpp"
#include "tools/cli/heap_tuning.hpp"
#include "tools/cli/tenants_file.hpp"

namespace troupe {
namespace {

/// The least time that the last replies get to reach their clients.
constexpr std::chrono::seconds flush_grace{2};

enum class Phase : std::uint8_t { loading, serving, stopping };

/// Not on a stack: the thread that waits for signals outlives `serve`.
std::atomic<Phase> phase = Phase::loading;
std::atomic<Engine*> loaded_engine = nullptr;
std::atomic<bool> has_had_sighup = false;

void request_stop() {
  phase = Phase::stopping;
  phase.notify_all();
}

void reload_tenants(const ServeOptions& options) {
  const std::string& path = options.tenants_file;
  if (path.empty()) return;
  try {
    // To open a pipe again could block, and signals would then go unheeded.
    if (std::filesystem::is_other(path)) throw SetupError(path + " is not a regular file");
    const std::vector<TenantKey> keys = read_tenants(path, options.api_keys);
    options.api.tenants->replace(keys);
    spdlog::info("read the tenants again from {}: {} key(s) in all", path, keys.size());
  } catch (const std::exception& error) {
    spdlog::error("the tenants stay as they were, since --tenants is at fault: {}", error.what());
  }
}

/// SIGHUP only reads and reopens files. Of the others, the first to a running server shuts it down,
/// and any other ends the process at once.
void handle_signal(int number, const ServeOptions& options) {
  if (number == SIGHUP) {
    reload_tenants(options);
    has_had_sighup = true;
    if (Engine* engine = loaded_engine) engine->reopen_stat_files();
    return;
  }
  if (phase != Phase::serving) std::_Exit(128 + number);
  request_stop();
}

/// Threads inherit the blocked signals, so this comes before any other is started.
void watch_signals(const ServeOptions& options) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGHUP);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // A write to a closed pipe, or past the limit on file size, then fails and ends nothing.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::thread([signals, options] {
    for (int number = 0; sigwait(&signals, &number) == 0;) handle_signal(number, options);
  }).detach();
}

/// Discards whatever comes. The descriptor may be non-blocking, so this waits in `poll`.
void wait_for_end_of_input() {
  std::array<char, 4096> discarded{};
  for (pollfd input{.fd = STDIN_FILENO, .events = POLLIN};;) {
    poll(&input, 1, -1);
    const ssize_t size = read(STDIN_FILENO, discarded.data(), discarded.size());
    if (size == 0 || (size < 0 && errno != EINTR && errno != EAGAIN)) return;
  }
}

/// The parent that held the pipe has gone, so nobody is left to drain requests for.
void watch_stdin() {
  std::thread([] {
    wait_for_end_of_input();
    spdlog::info("exiting, since standard input has closed (--exit-on-stdin-close)");
    exit_now(EXIT_SUCCESS);
  }).detach();
}

const char* example_call(const EngineInfo& info) {
  if (!info.pooling) {
    return info.has_chat_template
               ? R"(/v1/chat/completions -d '{"messages": [{"role": "user", "content": "Name three rivers."}], "n": 2, "max_tokens": 60}')"
               : R"(/v1/completions -d '{"prompt": "The longest river is", "n": 2}')";
  }
  const PoolingTask task = info.pooling->tasks.front();
  if (task == PoolingTask::embed) return R"(/v1/embeddings -d '{"input": ["A cat", "A kitten"]}')";
  if (task != PoolingTask::classify) return R"(/pooling -d '{"input": "A kitten"}')";
  return info.pooling->width == 1
             ? R"(/v1/rerank -d '{"query": "cats", "documents": ["Tax law", "A kitten"]}')"
             : R"(/classify -d '{"input": "A kitten"}')";
}

void announce(const Engine& engine, const std::string& url, bool has_api_key) {
  const EngineInfo& info = engine.info();
  spdlog::info("serving {} on {}: a context of {} tokens, KV for {} tokens in {}", info.model_name,
               info.device, info.max_model_len, info.kv_cache_tokens(), info.kv_cache_dtype);
  spdlog::info("ready; try:\n  curl {}{} -H 'Content-Type: application/json'{}", url,
               example_call(info),
               has_api_key ? R"( -H "Authorization: Bearer $VLLM_API_KEY")" : "");
}

[[noreturn]] void finish_dry_run(const ServeOptions& options) {
  check_http_options(options.http);
  check_engine_setup(options.engine);
  spdlog::info(
      "the flags and the model's configuration are in order; nothing was started (--dry-run)");
  exit_now(EXIT_SUCCESS);
}

}  // namespace

void settle_options(ServeOptions& options) {
  for (const std::string& flag : options.ignored_flags) spdlog::info("{} has no effect here", flag);
  if (options.api.model_names.empty()) options.api.model_names = {options.engine.model};
  // A path can hold any bytes, but JSON and metric labels cannot.
  for (std::string& name : options.api.model_names) name = to_valid_utf8(name);
  require_adapters_apart(options.engine, options.api.model_names);
  options.api.model_source = to_valid_utf8(options.engine.model);
  options.engine.served_model_name = options.api.model_names.front();
  options.engine.chat_settings = describe(options.api.chat_flags);
  options.api.max_working_bytes = options.engine.max_working_bytes;
}

void serve(ServeOptions options) {
  limit_malloc_arenas();
  memory_reserve::create();
  watch_signals(options);
  start_logging(options.log_level, options.log_format);
  if (options.exit_on_stdin_close) watch_stdin();
  raise_descriptor_limit();
  hold_process_files();
  settle_options(options);
  if (options.dry_run) finish_dry_run(options);
  options.engine.on_failure = [](const std::string&) { request_stop(); };

  Router router(options.api);
  HttpServer server(options.http, router);
  const std::string& uds = options.http.uds;
  spdlog::info("troupe {} is listening on {} (set by {}); loading {}", version(),
               uds.empty() ? server.url() : uds, uds.empty() ? "--host and --port" : "--uds",
               options.engine.model);
  Engine engine(options.engine);
  loaded_engine = &engine;
  if (has_had_sighup) engine.reopen_stat_files();  // They were opened before the model loaded.
  Phase loading = Phase::loading;
  phase.compare_exchange_strong(loading, Phase::serving);
  router.attach(engine);  // Only now, so that a signal drains whatever has been accepted.
  spdlog::info("requests may hold {} MiB together, and each may take {} MiB to parse or prepare",
               options.http.max_buffered_bytes >> 20, options.engine.max_working_bytes >> 20);
  announce(engine,
           uds.empty() ? server.url() : fmt::format("--unix-socket {} {}", uds, server.url()),
           options.api.tenants->has_keys());
  trim_heap_when_idle([&engine] { return ServerPort(engine).gauges().requests_in_flight == 0; });

  phase.wait(Phase::serving);
  spdlog::info("shutting down");
  const TimePoint deadline = std::chrono::steady_clock::now() + options.shutdown_timeout;
  engine.shutdown(options.shutdown_timeout);
  const bool has_failed = engine.state() == EngineState::failed;
  server.stop(has_failed
                  ? flush_grace
                  : std::max<Duration>(flush_grace, deadline - std::chrono::steady_clock::now()));
  // No destructors: the engine's would wait for its worker, which may be stuck in a step.
  exit_now(has_failed ? EXIT_FAILURE : EXIT_SUCCESS);
}

}  // namespace troupe
