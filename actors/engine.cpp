#include "actors/engine.hpp"

#include <future>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <spdlog/spdlog.h>

#include "actors/controller.hpp"
#include "actors/guarded_call.hpp"
#include "actors/pipeline.hpp"
#include "actors/server_port.hpp"
#include "actors/setup/loading.hpp"
#include "model/lora/registry.hpp"

namespace troupe {
namespace {

/// Halting takes milliseconds, unless an actor has stalled.
constexpr std::chrono::seconds halt_timeout{5};

/// Starts an operation that takes a callback. The future is ready once that is called or dropped.
template <class Start>
std::future<void> completion_of(Start start) {
  auto promise = std::make_shared<std::promise<void>>();
  std::future<void> future = promise->get_future();
  start([promise = std::move(promise)] { promise->set_value(); });
  return future;
}

AdapterRegistry& registry_of(const EngineParts& parts) {
  if (!parts.adapters) throw RequestError("", "adapters need --enable-lora");
  return *parts.adapters;
}

}  // namespace

struct SystemConfig : caf::actor_system_config {
  explicit SystemConfig(int num_replicas) {
    // Work stealing polls, which takes a tenth of a core from the model; sharing sleeps.
    set("scheduler.policy", caf::atom("sharing"));
    // Threads stay for the other actors even while every preparer is busy.
    set("scheduler.max-threads", num_preparers + 1 + num_replicas);
    set("scheduler.max-throughput", 32);
  }
};

struct Engine::Impl {
  Impl(const EngineOptions& options, EngineParts loaded)
      : options(options),
        parts(std::move(loaded)),
        pipeline(system, parts, WorkerPlacement::own_thread,
                 [this](const std::string& cause) { handle_exit(cause); }),
        controller(pipeline, parts.weight_source, parts.info.system_fingerprint,
                   std::bind_front(&Impl::has_started_choices, this), stop) {
    parts.replicas.clear();  // Or a sleep could not free them.
  }

  bool has_started_choices() const {
    const auto gauges = parts.stats.latest_gauges->load();
    return gauges->running + gauges->preempted > 0;
  }

  void handle_exit(const std::string& cause) {
    const bool is_news = cause != Pipeline::halt_cause && note_failure(cause);
    stop.request_stop();
    exit.set_value();  // First, since the callback may shut the engine down.
    if (is_news) guarded_call("on_failure", options.on_failure, cause);
  }

  /// False if it had already failed.
  bool note_failure(const std::string& cause) {
    if (state.exchange(EngineState::failed) == EngineState::failed) return false;
    spdlog::critical("the engine has stopped: {}", cause);
    return true;
  }

  /// Once it returns, `state` shows any failure that has ended a request.
  void halt() {
    const TimePoint deadline = std::chrono::steady_clock::now() + halt_timeout;
    const auto is_late = [&](const auto& event) {
      return event.wait_until(deadline) == std::future_status::timeout;
    };
    const auto halted = completion_of([&](auto done) { pipeline.halt(std::move(done)); });
    if (!is_late(exited) && !is_late(halted)) return;
    const std::string cause =
        fmt::format("an actor was still busy {} s after it was told to stop", halt_timeout.count());
    if (note_failure(cause)) guarded_call("on_failure", options.on_failure, cause);
  }

  EngineOptions options;
  EngineParts parts;
  std::atomic<EngineState> state = EngineState::serving;
  std::stop_source stop;
  std::promise<void> exit;
  std::shared_future<void> exited = exit.get_future();
  SystemConfig config{parts.info.data_parallel_size};
  caf::actor_system system{config};
  Pipeline pipeline;
  Controller controller;
};

Engine::Engine(const EngineOptions& options)
    : Engine(options, load_engine_parts(options, make_devices)) {}

Engine::Engine(const EngineOptions& options, EngineParts parts)
    : impl_(std::make_unique<Impl>(options, std::move(parts))) {
  if (info().max_num_seqs >= options.max_num_seqs) return;
  spdlog::warn(
      "--max-num-seqs is lowered from {} to {}, since each running choice takes a token of every "
      "step; raise --max-num-batched-tokens to run more at once",
      options.max_num_seqs, info().max_num_seqs);
}

std::unique_ptr<Engine> assemble_engine(const EngineOptions& options, EngineParts parts) {
  return std::unique_ptr<Engine>(new Engine(options, std::move(parts)));
}

// NOLINTNEXTLINE(bugprone-exception-escape): what may throw is a job on the controller's thread.
Engine::~Engine() {
  shutdown(Duration::zero());
}

const EngineInfo& Engine::info() const {
  return impl_->parts.info;
}

const Tokenizer& Engine::tokenizer() const {
  return impl_->parts.encoder->tokenizer;
}

EngineState Engine::state() const {
  return impl_->state;
}

RequestId Engine::submit(Request request, RequestCallbacks callbacks) {
  return impl_->pipeline.submit(std::move(request), std::move(callbacks));
}

void Engine::cancel(RequestId id) {
  impl_->pipeline.cancel(id);
}

void Engine::tokenize(Prompt prompt, TokenizeCallback callback) {
  impl_->pipeline.tokenize(std::move(prompt), std::move(callback));
}

void Engine::reset_prefix_cache() {
  impl_->pipeline.reset_prefix_cache();
}

MetricsSnapshot Engine::metrics() const {
  auto promise = std::make_shared<std::promise<MetricsSnapshot>>();
  auto future = promise->get_future();
  impl_->pipeline.scrape([promise = std::move(promise)](MetricsSnapshot snapshot) {
    promise->set_value(std::move(snapshot));
  });
  try {
    return future.get();
  } catch (const std::future_error&) {
    throw std::runtime_error("there are no metrics, since the metrics actor has failed");
  }
}

void Engine::add_stat_logger(std::string name, std::shared_ptr<StatLogger> logger) {
  if (name.empty() || !logger) throw SetupError("add_stat_logger needs a name and a logger");
  impl_->parts.stats.loggers->add({.name = std::move(name), .logger = std::move(logger)});
}

void Engine::reopen_stat_files() {
  impl_->parts.stats.loggers->reopen_files();
}

void Engine::shutdown(Duration grace) {
  EngineState serving = EngineState::serving;
  impl_->state.compare_exchange_strong(serving, EngineState::shutting_down);
  if (state() != EngineState::failed) {
    const auto drained = completion_of([&](auto done) { impl_->pipeline.drain(std::move(done)); });
    impl_->controller.wind_up();
    drained.wait_for(bounded(grace));
  }
  impl_->halt();
  impl_->controller.stop();
  impl_->parts.stats.loggers->stop();
}

AdapterPtr Engine::load_adapter(const std::string& name, const std::string& path, bool replaces) {
  return registry_of(impl_->parts).load(name, path, replaces);
}

void Engine::unload_adapter(const std::string& name) {
  registry_of(impl_->parts).unload(name);
}

AdapterPtr Engine::find_adapter(std::string_view name) const {
  return impl_->parts.adapters ? impl_->parts.adapters->find(name) : nullptr;
}

std::vector<AdapterPtr> Engine::adapters() const {
  return impl_->parts.adapters ? impl_->parts.adapters->list() : std::vector<AdapterPtr>{};
}

RequestId ServerPort::submit(Request request, RequestCallbacks callbacks,
                             RejectionRecord if_rejected) const {
  return engine_.impl_->pipeline.submit(std::move(request), std::move(callbacks),
                                        std::move(if_rejected));
}

void ServerPort::lose_reply(RequestId id, const std::string& cause) const {
  engine_.impl_->pipeline.lose_reply(id, cause);
}

AdapterRegistry* ServerPort::adapter_registry() const {
  return engine_.impl_->parts.adapters.get();
}

int ServerPort::max_lora_rank() const {
  return engine_.impl_->parts.max_lora_rank;
}

Controller& ServerPort::controller() const {
  return engine_.impl_->controller;
}

std::shared_ptr<const WeightsVersion> ServerPort::weights() const {
  return controller().status().weights;
}

void ServerPort::abort_requests(std::vector<std::string> ids,
                                std::function<void(int)> on_aborted) const {
  engine_.impl_->pipeline.abort_requests(std::move(ids), std::move(on_aborted));
}

std::vector<KvEventsConfig> ServerPort::kv_event_sources() const {
  const std::vector<KvOutlet>& outlets = engine_.impl_->parts.kv_outlets;
  std::vector<KvEventsConfig> sources(outlets.size());
  std::ranges::transform(outlets, sources.begin(), &KvOutlet::config);
  return sources;
}

void ServerPort::read_stats(StatsReader read) const {
  engine_.impl_->pipeline.read_stats(std::move(read));
}

Gauges ServerPort::gauges() const {
  return *engine_.impl_->parts.stats.latest_gauges->load();
}

const EngineOptions& ServerPort::options() const {
  return engine_.impl_->options;
}

const RequestPolicy& ServerPort::policy() const {
  return engine_.impl_->parts.policy;
}

const RequestLimits& ServerPort::limits() const {
  return engine_.impl_->parts.policy.limits;
}

void ServerPort::fit_prompts(Request& request) const {
  const PromptEncoder& encoder = *engine_.impl_->parts.encoder;
  encode_prompts(request, std::bind_front(&PromptEncoder::encode_within, &encoder), policy());
}

bool ServerPort::skips_special_tokens(const Request& request) const {
  return troupe::skips_special_tokens(request, engine_.impl_->parts.policy);
}

const TokenizerConfig& ServerPort::tokenizer_config() const {
  return engine_.impl_->parts.encoder->config;
}

void ServerPort::count_rejection(RejectionRecord record) const {
  engine_.impl_->pipeline.count_rejection(std::move(record));
}

void ServerPort::count_http_reply(HttpReplyEvent reply) const {
  engine_.impl_->pipeline.count_http_reply(std::move(reply));
}

void ServerPort::count_tool_parse(const ToolParse& parse) const {
  engine_.impl_->parts.stats.tool_parses->add(parse);
}

}  // namespace troupe
