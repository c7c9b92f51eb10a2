#include "tools/bench/engine_cost.hpp"

#include <condition_variable>
#include <mutex>

#include <boost/json/value.hpp>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "actors/engine.hpp"
#include "actors/setup/loading.hpp"
#include "api/http/http_server.hpp"
#include "api/routes/router.hpp"
#include "tools/bench/cpu_time.hpp"
#include "tools/bench/free_device.hpp"
#include "tools/bench/load.hpp"
#include "tools/bench/progress.hpp"
#include "tools/bench/report.hpp"

namespace troupe::bench {
namespace {

constexpr int input_len = 128;
/// The requests of a measurement, in multiples of the streams.
constexpr int num_waves = 2;

std::unique_ptr<Engine> make_engine(const EngineCostOptions& options) {
  EngineOptions engine{.model = options.model, .load_format = "dummy"};
  engine.max_model_len = input_len + options.output_len;
  engine.max_num_seqs = options.streams;
  engine.max_num_queued_reqs = options.waiting + 2 * options.streams;
  engine.max_num_queued_tokens = std::int64_t{engine.max_num_queued_reqs} * input_len;
  // Twice what the streams can hold, so that none waits for blocks.
  engine.num_gpu_blocks_override =
      2 * options.streams * (*engine.max_model_len / engine.block_size + 1);
  const auto free_devices = [&](const EngineOptions&, const ModelConfig&) {
    Devices devices{.kv_cache_dtype = "none",
                    .default_token_budget = std::max(2048, options.streams)};
    devices.replicas.emplace_back().push_back(std::make_unique<FreeDevice>());
    return devices;
  };
  return assemble_engine(engine, load_engine_parts(engine, free_devices));
}

struct HttpCost {
  double tokens_per_second = 0;
  double server_cpu_us = 0;  ///< For a token, as is the next.
  double client_cpu_us = 0;
};

HttpCost measure_http(const EngineCostOptions& options, const std::string& label) {
  // The server's thread must end before the engine does, and the router must outlive both.
  Router router({.model_names = {options.model}});
  const std::unique_ptr<Engine> engine = make_engine(options);
  router.attach(*engine);
  HttpServer http({.port = 0}, router);

  Server server = parse_server(http.url());
  const RequestSource source{.vocab_size =
                                 std::min(RequestSource().vocab_size, engine->tokenizer().size())};
  warm_up({}, server, source);
  Workload workload{"engine", num_waves * options.streams, options.streams, input_len,
                    options.output_len};
  workload.speculates = true;  // It is part of the cost, and random tokens gain nothing by it.
  const auto plan = plan_round(workload, source, server, 0);
  const double cpu_before = cpu_seconds(CLOCK_PROCESS_CPUTIME_ID);
  const Round round = run_round({}, server, workload, plan, label);
  const double cpu = cpu_seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
  engine->shutdown({});
  http.stop({});

  const RoundFigures figures = figures_of(round, workload, plan, {});
  if (!figures.faults.empty()) throw std::runtime_error(figures.faults.begin()->first);
  const double millions = static_cast<double>(figures.output_tokens) / 1e6;
  return {figures.tokens_per_second, (cpu - round.client_cpu_seconds) / millions,
          round.client_cpu_seconds / millions};
}

/// Keeps a number of requests in an engine, without HTTP, by replacing each one that ends.
class SteadyLoad {
 public:
  SteadyLoad(const EngineCostOptions& options, int waiting)
      : output_len_(options.output_len), engine_(make_engine(options)) {
    // The first are of every length, so that each step has its share of ends and admissions.
    for (int i = 1; i <= options.streams; ++i)
      submit(std::max<std::int64_t>(1, std::int64_t{i} * output_len_ / options.streams));
    for (int i = 0; i < waiting; ++i) submit(output_len_);
    std::unique_lock lock(mutex_);
    const int total = options.streams + waiting;
    changed_.wait(lock, [&] { return num_accepted_ >= total || !error_.empty(); });
  }

  /// Returns after `count` more have ended.
  void replace(int count) {
    for (int left = count; left > 0;) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return num_ended_ > 0 || !error_.empty(); });
      if (!error_.empty()) throw std::runtime_error(error_);
      const int num_ended = std::exchange(num_ended_, 0);
      lock.unlock();
      for (int i = 0; i < num_ended; ++i) submit(output_len_);
      left -= num_ended;
    }
  }

  double steps() const {
    return static_cast<double>(engine_->metrics().total("troupe_step_seconds").count());
  }

 private:
  void submit(int max_tokens) {
    Request request{.prompts = {{std::vector<TokenId>(input_len)}}, .max_tokens = max_tokens};
    request.ignore_eos = true;
    request.cache_salt = std::to_string(++num_submitted_);
    engine_->submit(
        std::move(request),
        {.on_accepted = [this](const PromptTokens&) { count(num_accepted_, ""); },
         .on_finished = [this](const RequestRecord& record) { count(num_ended_, record.error); },
         .on_rejected = [this](const RequestError& error) { count(num_ended_, error.what()); }});
  }

  void count(int& counter, const std::string& error) {
    const std::lock_guard lock(mutex_);
    ++counter;
    if (error_.empty()) error_ = error;
    changed_.notify_one();
  }

  int output_len_;
  int num_submitted_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  int num_accepted_ = 0;
  int num_ended_ = 0;  ///< And not yet replaced.
  std::string error_;
  std::unique_ptr<Engine> engine_;  ///< Last, since its end calls back.
};

double measure_step_us(const EngineCostOptions& options, int waiting) {
  SteadyLoad load(options, waiting);
  load.replace(num_waves * options.streams);  // Until the queue is full and the cache is too.
  const double steps = load.steps();
  const TimePoint start = std::chrono::steady_clock::now();
  load.replace(2 * num_waves * options.streams);
  const double num_steps = load.steps() - steps;
  return 1e6 * to_seconds(std::chrono::steady_clock::now() - start) / num_steps;
}

}  // namespace

void report_engine_cost(const EngineCostOptions& options) {
  spdlog::set_level(spdlog::level::err);
  std::map<std::string, std::vector<double>> rounds;
  for (int round = 1; round <= options.rounds; ++round) {
    const std::string label = fmt::format("round {} of {}", round, options.rounds);
    const HttpCost http = measure_http(options, label);
    show_status(label + ": steps");
    const double step_us = measure_step_us(options, 0);
    const double queued_step_us = measure_step_us(options, options.waiting);
    show_line(fmt::format("{}: {:.0f} tokens/s; steps of {:.0f} and {:.0f} us", label,
                          http.tokens_per_second, step_us, queued_step_us));
    rounds["tokens_per_second"].push_back(http.tokens_per_second);
    rounds["server_cpu_us_per_token"].push_back(http.server_cpu_us);
    rounds["client_cpu_us_per_token"].push_back(http.client_cpu_us);
    rounds["step_us"].push_back(step_us);
    rounds["step_us_with_waiting"].push_back(queued_step_us);
  }

  boost::json::object report{{"model", options.model},     {"streams", options.streams},
                             {"input_len", input_len},     {"output_len", options.output_len},
                             {"waiting", options.waiting}, {"rounds", boost::json::object()}};
  for (const auto& [name, values] : rounds) {
    report[name] = *median_of(values);
    report["rounds"].as_object()[name] = boost::json::array(values.begin(), values.end());
  }
  const auto median = [&](const char* name) { return report.at(name).as_double(); };
  fmt::print("{} streams over HTTP: {:.0f} tokens/s\n", options.streams,
             median("tokens_per_second"));
  fmt::print("CPU time for a token: {:.2f} us in the server, {:.2f} us in the client\n",
             median("server_cpu_us_per_token"), median("client_cpu_us_per_token"));
  fmt::print("a step, without HTTP: {:.0f} us, and {:.0f} us with {} requests waiting\n",
             median("step_us"), median("step_us_with_waiting"), options.waiting);
  write_report(options.output_json, "engine", report);
}

}  // namespace troupe::bench
