#include "tests/actors/rig.hpp"

#include <array>
#include <stdexcept>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/scheduler/test_coordinator.hpp>
#include <caf/send.hpp>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "actors/failure.hpp"
#include "actors/pipeline.hpp"
#include "core/kv/cache_layout.hpp"
#include "core/support/arithmetic.hpp"
#include "model/drafting/lookup_drafter.hpp"
#include "model/lora/adapter_weights.hpp"
#include "model/runner/sampler.hpp"
#include "tests/actors/scripted_drafter.hpp"

namespace troupe::test {
namespace {

constexpr int num_tokens = xyz_token + 1;

Tokenizer letter_tokenizer() {
  std::string vocabulary;
  for (int letter = 0; letter < num_letters; ++letter)
    vocabulary += fmt::format(R"("{:c}": {}, )", 'a' + letter, letter);
  return Tokenizer(
      R"({"decoder": {"type": "ByteLevel"}, "model": {"type": "BPE", "merges": [], "vocab": {)" +
      vocabulary + R"("<end>": 26, "xyz": 27}}})");
}

ModelConfig scripted_model(const RigOptions& options) {
  static const ModelConfig llama = parse_model_config(
      R"({"model_type": "llama", "vocab_size": 28, "hidden_size": 16, "intermediate_size": 16,
          "num_hidden_layers": 1, "num_attention_heads": 1, "head_dim": 64})");
  const RigLayers& layers = options.layers;
  ModelConfig config = llama;
  config.max_positions = options.max_positions;
  config.sublayers.clear();
  const auto add = [&](const LayerSpec& spec) {
    config.sublayers.push_back({static_cast<int>(config.sublayers.size()), spec, "norm"});
  };
  auto attention = std::get<AttentionSpec>(llama.sublayers[0].spec);
  for (int i = 0; i < layers.num_full; ++i) add(attention);
  attention.window = layers.window;
  for (int i = 0; i < layers.num_sliding; ++i) add(attention);
  if (layers.state_heads > 0)
    add(MambaSpec{{ScanKind::selective, 1, layers.state_heads, 64, options.block_size}, 2});
  config.num_layers = static_cast<int>(config.sublayers.size());
  if (options.pooling) {
    config.pooler = {.tasks = {PoolingTask::embed, PoolingTask::token_embed},
                     .summary = *options.pooling,
                     .width = scripted_width};
  }
  return config;
}

std::optional<PoolingOffer> offer_of(const ModelConfig& config) {
  if (!config.pooler) return std::nullopt;
  return PoolingOffer{config.pooler->tasks, config.pooler->width};
}

std::shared_ptr<const DrafterSource> drafting_of(const RigOptions& options) {
  if (!options.speculation) return nullptr;
  const int most = options.speculation->max_drafts;
  if (!options.wrong_draft_every) return lookup_drafting({.max_drafts = most});
  return std::make_shared<const ScriptedDrafting>(options.script, *options.wrong_draft_every, most);
}

void note_output(Client& client, const ChoiceOutput& output) {
  Client::Choice& choice = client.choices.at(output.index);
  if (choice.finish_reason || client.record) ++client.num_faults;
  if (choice.pieces.empty()) {
    client.first_seen.push_back(output.index);
    choice.prompt_logprobs = output.prompt_logprobs;
  }
  if (output.token) choice.tokens.push_back(*output.token);
  if (output.logprobs) choice.logprobs.push_back(output.logprobs->chosen.logprob);
  if (output.pooled) choice.pooled = output.pooled;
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

AdapterPtr scripted_adapter(std::string name, int number) {
  static constexpr std::array<std::byte, 64 * sizeof(float)> zeros{};
  const auto factor = [](int rows, int cols) {
    return Tensor{{zeros.data(), DType::f32, rows, cols, cols}};
  };
  auto weights = std::make_shared<AdapterWeights>();
  weights->modules["layers.0.self_attn.o_proj"] = {factor(1, 64), factor(scripted_width, 1),
                                                   static_cast<float>(number)};
  return std::make_shared<const Adapter>(Adapter{.id = static_cast<std::uint64_t>(number),
                                                 .name = std::move(name),
                                                 .digest = std::to_string(number),
                                                 .weights = std::move(weights)});
}

SchedulerConfig scheduler_config(const RigOptions& options) {
  const CacheOptions cache{options.block_size, options.max_positions, DType::f16};
  return {.num_blocks = options.num_blocks,
          .block_size = options.block_size,
          .max_num_seqs = options.max_num_seqs,
          .max_num_batched_tokens = options.max_num_batched_tokens,
          .max_steps_in_flight = options.steps_in_flight,
          .enable_prefix_caching = options.enable_prefix_caching,
          .admission = options.admission,
          .max_queue_time = options.max_queue_time,
          .long_prefill_token_threshold = options.long_prefill_token_threshold,
          .pacing = options.pacing,
          .cache_groups = plan_cache(scripted_model(options), {}, cache).groups,
          .snapshot_interval = options.snapshot_interval,
          .policy = options.policy,
          .kv_sample_share = options.kv_sample_share,
          .reads_prompts_whole = options.pooling && options.pooling != Summary::last,
          .max_loras = options.max_loras,
          .speculation = options.speculation};
}

int context_of(const RigOptions& options) {
  return CacheLayout(scheduler_config(options))
      .longest_sequence(options.num_blocks, options.max_positions);
}

EngineParts make_scripted_parts(const RigOptions& options, const MakeHooks& make_hooks) {
  static const auto encoder =
      std::make_shared<const PromptEncoder>(PromptEncoder{letter_tokenizer()});
  spdlog::set_level(spdlog::level::off);
  const ModelConfig config = scripted_model(options);
  const SchedulerConfig scheduler = scheduler_config(options);
  const int max_model_len = context_of(options);
  RunnerOptions limits{
      .block_size = options.block_size,
      .max_rows = options.max_num_batched_tokens,
      .max_slots = options.max_num_seqs,
      // A window is planned only if a sequence may pass it.
      .max_positions = std::max(max_model_len, options.layers.window + 1),
      .num_tokens = num_tokens,
      .num_blocks = divide_up(options.num_blocks, table_shape(scheduler.cache_groups).row_width)};
  limits.drafter = drafting_of(options);
  limits.adapters = {.num_slots = options.max_loras, .max_rank = 1};
  const int snapshot_interval =
      options.enable_prefix_caching ? round_up(options.snapshot_interval, options.block_size) : 0;
  const auto weights = make_random_weights(config, std::nullopt);
  std::vector<Ranks> replicas(options.num_replicas, Ranks(options.num_ranks));
  for (Ranks& ranks : replicas) {
    for (int rank = 0; rank < options.num_ranks; ++rank) {
      ranks[rank] = std::make_shared<ModelRunner>(
          std::make_unique<ScriptedDevice>(options.script, options.fatal_run, snapshot_interval,
                                           make_hooks ? make_hooks(rank) : ScriptedDevice::Hooks{}),
          config, *weights, limits);
    }
  }
  EngineParts parts{.encoder = encoder,
                    .replicas = std::move(replicas),
                    .policy = {.max_model_len = max_model_len,
                               .num_tokens = num_tokens,
                               .defaults = {.end_tokens = {end_token}}},
                    .scheduler = scheduler,
                    .info = {.model_name = "scripted",
                             .tensor_parallel_size = options.num_ranks,
                             .data_parallel_size = options.num_replicas,
                             .max_model_len = max_model_len,
                             .max_num_seqs = options.max_num_seqs,
                             .max_num_batched_tokens = options.max_num_batched_tokens,
                             .num_blocks = options.num_blocks,
                             .objectives = options.objectives,
                             .system_fingerprint = "fp_scripted"},
                    .stats = {.loggers = options.loggers},
                    .queue = options.queue,
                    .step_timeout = Rig::step_timeout};
  parts.policy.pooling = parts.info.pooling = offer_of(config);
  parts.kv_outlets = options.kv_outlets;
  parts.scheduler.kv_events = !options.kv_outlets.empty();
  parts.info.max_loras = options.max_loras;
  parts.info.max_draft_tokens = options.speculation.value_or(Speculation{}).max_drafts;
  return parts;
}

struct TestConfig : caf::actor_system_config {
  TestConfig() { set("scheduler.policy", caf::atom("testing")); }
};

struct Rig::Impl {
  explicit Impl(const RigOptions& given)
      : options(given),
        contexts_seen(options.num_ranks),
        pipeline(system, make_parts(), WorkerPlacement::shared_threads,
                 [this](const std::string& cause) { exit_cause = cause; }) {
    for (Role before = Role::intake; const auto& [role, actor] : pipeline.cast()) {
      jobs.push_back(job_of(actor));
      if (std::exchange(before, role) == Role::scheduler) paced.push_back(actor);
    }
  }

  EngineParts make_parts() {
    return make_scripted_parts(options, [this](int rank) { return hooks_of(rank); });
  }

  ScriptedDevice::Hooks hooks_of(int rank) {
    return {[this, rank](int num_rows, std::uint64_t digest) { end_step(rank, num_rows, digest); },
            [this] { ++num_abandoned; }, rank == 0 ? counts : std::make_shared<CacheCounts>()};
  }

  void end_step(int rank, int num_rows, std::uint64_t digest) {
    if (rank == failing_rank) throw std::runtime_error("the device is on fire");
    contexts_seen[rank] += digest;
    if (rank > 0) return;
    step_sizes.push_back(num_rows);
    const Duration time = options.step_time + num_rows * options.row_time;
    busy_time += time;
    coordinator.advance_time(time);
  }

  bool is_paced(const caf::resumable* job) const {
    return std::ranges::any_of(paced,
                               [&](const caf::actor& worker) { return job_of(worker) == job; });
  }

  /// Lets the first worker of rank 0 that has a message handle it, taking the replicas in turn.
  bool run_a_paced_job() {
    for (std::size_t tried = 0; tried < paced.size(); ++tried) {
      if (!coordinator.prioritize(paced[next_turn++ % paced.size()])) continue;
      coordinator.run_once();
      return true;
    }
    return false;
  }

  RigOptions options;
  std::size_t next_turn = 0;
  std::vector<std::unique_ptr<Client>> clients;
  std::vector<int> step_sizes;
  Duration busy_time{};
  std::string exit_cause;
  /// For each rank, a digest that ignores the order of steps.
  std::vector<std::uint64_t> contexts_seen;
  int failing_rank = -1;
  int num_abandoned = 0;
  std::shared_ptr<CacheCounts> counts = std::make_shared<CacheCounts>();
  std::vector<caf::resumable*> jobs;  ///< By actor.
  std::vector<caf::actor> paced;      ///< The workers of rank 0.
  std::vector<int> ready;
  const caf::resumable* held = nullptr;
  TestConfig config;
  caf::actor_system system{config};
  caf::scheduler::test_coordinator& coordinator =
      dynamic_cast<caf::scheduler::test_coordinator&>(system.scheduler());
  Pipeline pipeline;
};

Rig::Rig(const RigOptions& options) : impl_(std::make_unique<Impl>(options)) {
  // Its scheduler runs what is left as it stops.
  impl_->system.await_actors_before_shutdown(false);
  impl_->coordinator.run();
}

Rig::~Rig() = default;

const Client& Rig::submit(Request request) {
  Client& client = *impl_->clients.emplace_back(std::make_unique<Client>());
  client.is_streamed = request.is_streamed;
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

void Rig::lose_reply(RequestId id, const std::string& cause) {
  impl_->pipeline.lose_reply(id, cause);
}

void Rig::reset_prefix_cache() {
  impl_->pipeline.reset_prefix_cache();
}

void Rig::drain(std::function<void()> on_drained) {
  impl_->pipeline.drain(std::move(on_drained));
}

void Rig::halt(std::function<void()> on_halted) {
  impl_->pipeline.halt(std::move(on_halted));
}

void Rig::tokenize(Prompt prompt, TokenizeCallback callback) {
  impl_->pipeline.tokenize(std::move(prompt), std::move(callback));
}

void Rig::scrape(std::function<void(MetricsSnapshot)> on_snapshot) {
  impl_->pipeline.scrape(std::move(on_snapshot));
}

void Rig::fail_next_step(int rank) {
  impl_->failing_rank = rank;
}

Pipeline& Rig::pipeline() {
  return impl_->pipeline;
}

std::vector<Ranks> Rig::fresh_ranks() {
  return impl_->make_parts().replicas;
}

int Rig::num_actors() const {
  return static_cast<int>(impl_->jobs.size());
}

Role Rig::role_of(int actor) const {
  return impl_->pipeline.cast().at(actor).role;
}

int Rig::find(Role role) const {
  int actor = num_actors() - 1;
  while (role_of(actor) != role) --actor;
  return actor;
}

void Rig::hold(std::optional<int> actor) {
  impl_->held = actor ? impl_->jobs.at(*actor) : nullptr;
}

void Rig::kill(int actor) {
  const auto& [role, handle] = impl_->pipeline.cast().at(actor);
  if (role == Role::metrics) {  // It outlives exits.
    scrape([](const MetricsSnapshot&) { throw std::runtime_error("it was killed"); });
  } else {
    const caf::error reason = failure(fmt::format("the {} failed: it was killed", name_of(role)));
    caf::anon_send(handle, caf::exit_msg{nullptr, reason});
  }
}

const std::vector<int>& Rig::ready_actors() {
  impl_->ready.clear();
  for (const caf::resumable* job : impl_->coordinator.jobs) {
    const auto actor = std::ranges::find(impl_->jobs, job) - impl_->jobs.begin();
    TROUPE_CHECK(actor < num_actors());
    if (job != impl_->held) impl_->ready.push_back(static_cast<int>(actor));
  }
  return impl_->ready;
}

void Rig::run_actor(int actor) {
  auto& queue = impl_->coordinator.jobs;
  std::iter_swap(queue.begin(), std::ranges::find(queue, impl_->jobs.at(actor)));
  impl_->coordinator.run_once();
}

TimePoint Rig::now() const {
  return impl_->coordinator.clock().now();
}

void Rig::advance_clock(Duration time) {
  impl_->coordinator.advance_time(time);
}

Duration Rig::advance_to_reminder(Duration limit) {
  const auto& clock = impl_->coordinator.clock();
  if (!clock.schedule().empty())
    limit = std::clamp(clock.schedule().begin()->first - clock.now(), Duration::zero(), limit);
  advance_clock(limit);
  return limit;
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
  while (time > Duration::zero()) {
    time -= advance_to_reminder(time);
    settle();
  }
}

MetricsSnapshot Rig::metrics() {
  std::optional<MetricsSnapshot> snapshot;
  settle();
  scrape([&](MetricsSnapshot taken) { snapshot = std::move(taken); });
  settle();
  return std::move(snapshot.value());
}

RecordList Rig::recent_records() {
  RecordList records;
  impl_->pipeline.list_requests([&](RecordList listed) { records = std::move(listed); });
  settle();
  return records;
}

const std::vector<int>& Rig::step_sizes() const {
  return impl_->step_sizes;
}

Duration Rig::busy_time() const {
  return impl_->busy_time;
}

const CacheCounts& Rig::cache_counts() const {
  return *impl_->counts;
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
