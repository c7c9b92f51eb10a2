#include "tests/actors/rig.hpp"

#include <stdexcept>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/scheduler/test_coordinator.hpp>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "actors/pipeline.hpp"
#include "model/sampler.hpp"

namespace troupe::test {
namespace {

constexpr int num_tokens = xyz_token + 1;
constexpr int block_size = 16;

Tokenizer letter_tokenizer() {
  std::string vocabulary;
  for (int letter = 0; letter < num_letters; ++letter)
    vocabulary += fmt::format(R"("{:c}": {}, )", 'a' + letter, letter);
  return Tokenizer(
      R"({"decoder": {"type": "ByteLevel"}, "model": {"type": "BPE", "merges": [], "vocab": {)" +
      vocabulary + R"("<end>": 26, "xyz": 27}}})");
}

using MakeHooks = std::function<ScriptedDevice::Hooks(int rank)>;

EngineParts make_parts(const RigOptions& options, const MakeHooks& make_hooks) {
  const ModelConfig config = parse_model_config(
      R"({"model_type": "llama", "vocab_size": 28, "hidden_size": 16, "intermediate_size": 16,
          "num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 4096})");
  const int max_model_len = std::min(config.max_positions, options.num_blocks * block_size);
  const RunnerOptions limits{.max_rows = options.max_num_batched_tokens,
                             .max_slots = options.max_num_seqs,
                             .max_positions = max_model_len,
                             .num_tokens = num_tokens,
                             .num_blocks = options.num_blocks};
  const auto weights = make_random_weights(config, std::nullopt);
  std::vector<Ranks> replicas(options.num_replicas, Ranks(options.num_ranks));
  for (Ranks& ranks : replicas) {
    for (int rank = 0; rank < options.num_ranks; ++rank) {
      ranks[rank] = std::make_shared<ModelRunner>(
          std::make_unique<ScriptedDevice>(options.script, make_hooks(rank)), config, *weights,
          limits);
    }
  }
  return {.encoder = std::make_shared<const PromptEncoder>(PromptEncoder{letter_tokenizer()}),
          .replicas = std::move(replicas),
          .policy = {.max_model_len = max_model_len,
                     .num_tokens = num_tokens,
                     .defaults = {.end_tokens = {end_token}}},
          .scheduler = {.num_blocks = options.num_blocks,
                        .max_num_seqs = options.max_num_seqs,
                        .max_num_batched_tokens = options.max_num_batched_tokens,
                        .max_steps_in_flight = options.steps_in_flight,
                        .enable_prefix_caching = options.enable_prefix_caching,
                        .admission = options.admission,
                        .max_queue_time = options.max_queue_time},
          .info = {.model_name = "scripted",
                   .tensor_parallel_size = options.num_ranks,
                   .data_parallel_size = options.num_replicas,
                   .max_model_len = max_model_len,
                   .num_blocks = options.num_blocks,
                   .objectives = options.objectives},
          .queue = options.queue,
          .step_timeout = Rig::step_timeout};
}

void note_output(Client& client, const ChoiceOutput& output) {
  Client::Choice& choice = client.choices.at(output.index);
  if (choice.finish_reason || client.record) ++client.num_faults;
  if (choice.pieces.empty()) {
    client.first_seen.push_back(output.index);
    choice.prompt_logprobs = output.prompt_logprobs;
  }
  if (output.token) choice.tokens.push_back(*output.token);
  choice.pieces.push_back(output.text);
  choice.text += output.text;
  choice.finish_reason = output.finish_reason;
  choice.stop_reason = output.stop_reason;
}

RequestCallbacks callbacks_for(Client& client, int n) {
  return {
      .on_accepted =
          [&client, n](const PromptTokens& prompts) { client.choices.resize(prompts.size() * n); },
      .on_outputs =
          [&client](const std::vector<ChoiceOutput>& outputs) {
            for (const ChoiceOutput& output : outputs) note_output(client, output);
          },
      .on_finished =
          [&client](RequestRecord record) {
            if (client.record || client.error) ++client.num_faults;
            client.record = std::move(record);
          },
      .on_rejected =
          [&client](const RequestError& error) {
            if (client.record || client.error || !client.choices.empty()) ++client.num_faults;
            client.error = error;
          }};
}

struct TestConfig : caf::actor_system_config {
  TestConfig() { set("scheduler.policy", caf::atom("testing")); }
};

template <class Handle>
caf::resumable* job_of(const Handle& actor) {
  return dynamic_cast<caf::resumable*>(caf::actor_cast<caf::abstract_actor*>(actor));
}

}  // namespace

TokenId next_letter(const std::vector<TokenId>& context, float /*uniform*/) {
  return (context.back() + 1) % num_letters;
}

TokenId mixed_letter(const std::vector<TokenId>& context, float uniform) {
  auto mix = static_cast<std::uint64_t>(uniform * 0x1p24F);
  for (const TokenId token : context) mix = (mix * 1'000'003 + token + 1) % 2'147'483'647;
  return static_cast<TokenId>(mix % num_letters);
}

std::vector<TokenId> follow(const Script& script, std::vector<TokenId> context, std::uint64_t seed,
                            int count) {
  for (int i = 0; i < count; ++i) context.push_back(script(context, draw_uniform(seed, i)));
  return {context.end() - count, context.end()};
}

std::vector<TokenId> letters(int size, int variant) {
  std::vector<TokenId> tokens(size);
  for (int i = 0; i < size; ++i)
    tokens[i] = (variant + i * (1 + variant / num_letters)) % num_letters;
  return tokens;
}

Request request_for(std::vector<TokenId> prompt, int max_tokens, int n) {
  return {.prompts = {Prompt{std::move(prompt)}}, .n = n, .max_tokens = max_tokens, .seed = 0};
}

struct Rig::Impl {
  explicit Impl(const RigOptions& options)
      : contexts_seen(options.num_ranks),
        pipeline(system, make_parts(options, [this](int rank) { return hooks_of(rank); }),
                 WorkerPlacement::shared_threads,
                 [this](const std::string& cause) { exit_cause = cause; }) {}

  ScriptedDevice::Hooks hooks_of(int rank) {
    return {[this, rank](const auto& contexts) { end_step(rank, contexts); },
            [this] { ++num_abandoned; }};
  }

  void end_step(int rank, const std::vector<std::vector<TokenId>>& contexts) {
    if (rank == failing_rank) throw std::runtime_error("the device is on fire");
    for (const auto& context : contexts)
      contexts_seen[rank] += std::hash<std::string>()({context.begin(), context.end()});
    if (rank > 0) return;
    step_sizes.push_back(static_cast<int>(contexts.size()));
    coordinator.advance_time(50ms);
  }

  bool is_paced(const caf::resumable* job) const {
    return std::ranges::any_of(pipeline.replicas(), [&](const Replica& replica) {
      return job_of(replica.workers[0]) == job;
    });
  }

  /// Lets the first worker of rank 0 that has a message handle it, taking the replicas in turn.
  bool run_a_paced_job() {
    const std::vector<Replica>& replicas = pipeline.replicas();
    for (std::size_t tried = 0; tried < replicas.size(); ++tried) {
      if (!coordinator.prioritize(replicas[next_turn++ % replicas.size()].workers[0])) continue;
      coordinator.run_once();
      return true;
    }
    return false;
  }

  std::size_t next_turn = 0;
  std::vector<std::unique_ptr<Client>> clients;
  std::vector<int> step_sizes;
  std::string exit_cause;
  std::vector<std::size_t>
      contexts_seen;  ///< For each rank, a digest that ignores the order of steps.
  int failing_rank = -1;
  int num_abandoned = 0;
  const caf::resumable* held = nullptr;
  TestConfig config;
  caf::actor_system system{config};
  caf::scheduler::test_coordinator& coordinator =
      dynamic_cast<caf::scheduler::test_coordinator&>(system.scheduler());
  Pipeline pipeline;
};

Rig::Rig(const RigOptions& options) : impl_(std::make_unique<Impl>(options)) {
  spdlog::set_level(spdlog::level::off);
  impl_->system.await_actors_before_shutdown(
      false);  // Its scheduler runs what is left as it stops.
  impl_->coordinator.run();
}

Rig::~Rig() = default;

const Client& Rig::submit(Request request) {
  Client& client = *impl_->clients.emplace_back(std::make_unique<Client>());
  RequestCallbacks callbacks = callbacks_for(client, request.n);
  client.id = impl_->pipeline.submit(std::move(request), std::move(callbacks));
  return client;
}

void Rig::submit(Request request, RequestCallbacks callbacks) {
  impl_->pipeline.submit(std::move(request), std::move(callbacks));
}

void Rig::cancel(const Client& client) {
  impl_->pipeline.cancel(client.id);
}

void Rig::reset_prefix_cache() {
  impl_->pipeline.reset_prefix_cache();
}

void Rig::drain(std::function<void()> on_drained) {
  impl_->pipeline.drain(std::move(on_drained));
}

void Rig::halt() {
  impl_->pipeline.halt([] {});
}

void Rig::fail_next_step(int rank) {
  impl_->failing_rank = rank;
}

void Rig::hold_last_rank() {
  impl_->held = job_of(impl_->pipeline.replicas()[0].workers.back());
}

void Rig::hold_metrics(bool is_held) {
  impl_->held = is_held ? job_of(impl_->pipeline.metrics()) : nullptr;
}

void Rig::settle() {
  impl_->coordinator.run_jobs_filtered(
      [this](const caf::resumable* job) { return job != impl_->held && !impl_->is_paced(job); });
}

bool Rig::step() {
  const std::size_t steps_before = impl_->step_sizes.size();
  settle();
  while (impl_->step_sizes.size() == steps_before && impl_->run_a_paced_job()) settle();
  return impl_->step_sizes.size() > steps_before;
}

void Rig::steps(int count) {
  for (int i = 0; i < count; ++i) TROUPE_CHECK(step());
}

void Rig::run() {
  for (int count = 0; step(); ++count) TROUPE_CHECK(count < 100'000);
}

void Rig::pass_time(Duration time) {
  settle();
  impl_->coordinator.advance_time(time);
  settle();
}

MetricsSnapshot Rig::metrics() {
  std::optional<MetricsSnapshot> snapshot;
  settle();
  impl_->pipeline.scrape([&](MetricsSnapshot taken) { snapshot = std::move(taken); });
  settle();
  return std::move(snapshot.value());
}

const std::vector<int>& Rig::step_sizes() const {
  return impl_->step_sizes;
}

int Rig::num_abandoned_devices() const {
  return impl_->num_abandoned;
}

bool Rig::ranks_agree() const {
  return std::ranges::count(impl_->contexts_seen, impl_->contexts_seen[0]) ==
         std::ssize(impl_->contexts_seen);
}

const std::string& Rig::exit_cause() const {
  return impl_->exit_cause;
}

const std::vector<std::unique_ptr<Client>>& Rig::clients() const {
  return impl_->clients;
}

}  // namespace troupe::test
