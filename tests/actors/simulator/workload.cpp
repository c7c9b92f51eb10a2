#include "tests/actors/simulator/workload.hpp"

#include <array>

#include <fmt/format.h>

#include "core/kv/cache_layout.hpp"
#include "tests/actors/simulator/oracle.hpp"

namespace troupe::test {
namespace {

/// With few letters, stop strings match and blocks repeat.
TokenId few_letters(const std::vector<TokenId>& context, float uniform) {
  return mixed_letter(context, uniform) % 6;
}

TokenId any_token(const std::vector<TokenId>& context, float uniform) {
  const TokenId letter = mixed_letter(context, uniform);
  if (letter < 23) return letter % 6;
  return letter == 23 ? end_token : xyz_token;
}

class Author {
 public:
  explicit Author(Dice& dice) : dice_(dice) {}

  Workload write() {
    workload_.is_predictable = dice_.one_in(5);
    workload_.options = options();
    workload_.options.policy = policy_;
    add_features(workload_.options);
    if (is_mixed_) mix_layers(workload_.options);
    if (policy_ != SchedulingPolicy::fcfs && dice_.one_in(2)) contend_for_slots(workload_.options);
    if (dice_.one_in(4)) workload_.options.queue.max_choices = dice_.between(1, 8);
    if (dice_.one_in(6)) workload_.options.queue.max_prompt_tokens = dice_.between(1, max_prompt_);
    if (dice_.one_in(6)) workload_.options.max_queue_time = dice_.between(1, 20) * 1ms;
    if (!workload_.is_predictable && dice_.one_in(5)) workload_.options.fatal_run = fatal_run();
    const bool has_flood = dice_.one_in(adapters_.empty() ? 10 : 4);
    for (int left = dice_.between(1, has_flood ? 3 : 10); left > 0; --left)
      workload_.requests.push_back(request());
    if (has_flood) workload_.flood = flood();
    return std::move(workload_);
  }

 private:
  RigOptions options() {
    // The pool gives memory back only past 512 free positions, which takes the largest size.
    const int block_size = dice_.pick({1, 2, 2, 3, 4, 4, 8, 16, 256});
    const int blocks_for_one = 1 + (max_prompt_ + max_output_ - 1) / block_size;
    const int most_blocks = block_size == 256 ? 8 : dice_.pick({1, 2, 2, 4}) * blocks_for_one;
    const int max_num_seqs = dice_.between(1, 12);
    return {.steps_in_flight = dice_.between(1, 2),
            .num_ranks = dice_.pick({1, 1, 2, 3}),
            .num_replicas = dice_.pick({1, 1, 1, 2, 3}),
            .num_blocks = dice_.between((2 * blocks_for_one + 2) / 3, most_blocks),
            .max_num_seqs = max_num_seqs,
            .max_num_batched_tokens = max_num_seqs + dice_.pick({0, 2, 8, 64}),
            .enable_prefix_caching = !dice_.one_in(3),
            .admission = workload_.is_predictable || dice_.one_in(3) ? AdmissionPolicy::forecast
                                                                     : AdmissionPolicy::optimistic,
            .script = draws_only_letters_ ? few_letters : any_token,
            .block_size = block_size,
            .step_time = 1ms,
            // With the most, the pacer finds that only a few rows fit in a step.
            .row_time = dice_.pick({0, 0, 100, 5000}) * 1us,
            .long_prefill_token_threshold = dice_.pick({0, 0, 0, 1, 5}),
            .pacing = Pacing{.min_time = 2ms, .min_tokens = dice_.pick({1, 4, 32})},
            .kv_sample_share = 0.5};
  }

  void add_features(RigOptions& options) {
    if (dice_.one_in(4)) {
      options.max_loras = dice_.between(1, 2);
      // The third is the first, loaded again.
      adapters_ = {nullptr, scripted_adapter("a", 1), scripted_adapter("b", 2),
                   scripted_adapter("a", 3)};
    }
    if (dice_.one_in(10)) {
      options.pooling = dice_.one_in(2) ? Summary::mean : Summary::last;
      if (options.pooling == Summary::mean || dice_.one_in(2))
        options.max_num_batched_tokens += max_prompt_;
    } else if (dice_.one_in(3)) {
      options.steps_in_flight = 1;
      options.speculation = {dice_.pick({1, 3, 9}), dice_.one_in(2)};
      if (!dice_.one_in(3)) options.wrong_draft_every = dice_.pick({0, 3, 7});
    }
  }

  /// The cache holds as many of the longest sequence as it did.
  void mix_layers(RigOptions& options) {
    RigLayers& layers = options.layers;
    const int kinds = dice_.pick({0, 0, 1, 1, 2});
    if (kinds != 0) layers.state_heads = dice_.between(1, 3);
    if (kinds != 1) layers.num_sliding = dice_.between(1, 3);
    layers.num_full = dice_.between(layers.num_sliding > 0 ? 0 : 1, 2);
    layers.window = dice_.between(2, dice_.pick({4, 24}));
    options.snapshot_interval = dice_.pick({4, 12, 256});
    const int length = max_prompt_ + max_output_;
    const CacheLayout layout(scheduler_config(options));
    const int dense_blocks = 1 + (length - 1) / options.block_size;
    options.num_blocks = std::max(options.num_blocks * layout.blocks_for(length) / dense_blocks,
                                  layout.blocks_for(2));
    if (dice_.one_in(2)) options.num_blocks += 4 * layout.shape().state_width;  // For snapshots.
  }

  /// Slots are given up only where they run out before the cache does.
  void contend_for_slots(RigOptions& options) {
    options.num_replicas = 1;
    options.max_num_seqs = std::min(options.max_num_seqs, dice_.between(2, 4));
    options.num_blocks *= dice_.between(1, 4);
  }

  /// Prompts are letters in order, and replies are mostly of the first six.
  std::vector<TokenId> fatal_run() {
    if (dice_.one_in(2)) return {dice_.between(0, 5), dice_.between(0, 5)};
    return letters(2, dice_.between(0, max_prompt_) % num_letters);
  }

  Request request() {
    Request request{
        .n = dice_.one_in(2) ? 1 : dice_.between(2, 5),
        .max_tokens = dice_.one_in(8) ? dice_.between(0, 1) : dice_.between(1, max_output_),
        .seed = dice_.between(0, 20),
        .ignore_eos = workload_.is_predictable || dice_.one_in(3)};
    request.prompts.resize(dice_.one_in(5) ? 2 : 1);
    for (Prompt& each : request.prompts) each.content = prompt();
    if (dice_.one_in(8)) request.prompt_logprobs = 0;
    if (dice_.one_in(4)) request.logprobs = 0;
    if (dice_.one_in(5)) add_penalties(request);
    if (dice_.one_in(8)) request.cache_salt = std::to_string(workload_.requests.size());
    request.is_streamed = workload_.requests.size() % 3 != 1;
    if (dice_.one_in(30)) make_large(request);
    assign_tenant(request);
    if (is_impatient_) request.patience = patience();
    fit_to_model(request);
    if (workload_.is_predictable) return request;
    if (policy_ == SchedulingPolicy::priority) request.priority = dice_.between(-1, 1);
    if (!request.pooling) add_endings(request);
    return request;
  }

  /// It is no more urgent than any other, since that would be allowed to starve them.
  Request flood() {
    Request request = request_for(letters(max_prompt_, 3), max_output_, dice_.pick({1, 1, 3}));
    request.ignore_eos = true;
    if (policy_ == SchedulingPolicy::priority && !workload_.is_predictable) request.priority = 1;
    assign_tenant(request);
    fit_to_model(request);
    if (adapters_.empty()) return request;
    request.adapter = adapters_[1];
    request.prompts[0].content = letters(1);  // So that several fit, and keep its seat taken.
    return request;
  }

  void fit_to_model(Request& request) {
    const RigOptions& options = workload_.options;
    if (!adapters_.empty()) request.adapter = adapters_[dice_.between(0, 3)];
    request.speculation = !dice_.one_in(8);
    if (!options.pooling) return;
    const bool reads_each = options.max_num_batched_tokens >= max_prompt_ && dice_.one_in(3);
    request.pooling = {reads_each ? PoolingTask::token_embed : PoolingTask::embed};
    for (; request.n > 1; --request.n) request.prompts.emplace_back().content = prompt();
    request.max_tokens = 0;
    request.logprobs = request.prompt_logprobs = std::nullopt;
    request.truncation_side = Side::left;
  }

  /// The first and the third share their cached prefixes.
  void assign_tenant(Request& request) {
    if (num_tenants_ == 0) return;
    const int number = dice_.between(0, num_tenants_ - 1);
    request.tenant = fmt::format("tenant-{}", number);
    request.tenant_weight = weights_[number];
    if (number != 1) request.cache_group = "group";
  }

  Patience patience() {
    const Duration time = dice_.between(1, dice_.pick({20, 400})) * 1ms;
    return dice_.one_in(2) ? Patience{.first_output = time} : Patience{.whole_reply = time};
  }

  /// There are few variants, and some go on from an earlier reply, so that prefixes are shared.
  std::vector<TokenId> prompt() {
    const int size = dice_.between(1, max_prompt_);
    if (workload_.requests.empty() || !dice_.one_in(5)) return letters(size, dice_.between(0, 2));
    const Request& earlier = workload_.requests.back();
    const std::vector<TokenId> reply = run_alone(workload_.options, earlier, 0).tokens;
    std::vector<TokenId> tokens = prompt_of(earlier, 0);
    tokens.insert(tokens.end(), reply.begin(), reply.end());
    tokens.resize(std::min<std::size_t>(tokens.size(), max_prompt_));
    return tokens;
  }

  /// So that it takes another preparer, and later requests can overtake it.
  static void make_large(Request& request) {
    auto& tokens = std::get<std::vector<TokenId>>(request.prompts[0].content);
    request.truncate_prompt_tokens = static_cast<int>(tokens.size());
    tokens.insert(tokens.begin(), QueuePolicy::small_prompt_bytes / sizeof(TokenId), 0);
  }

  /// In halves and quarters, which are exact in a float.
  void add_penalties(Request& request) {
    request.presence_penalty = dice_.between(-1, 1) * 0.5;
    request.frequency_penalty = dice_.between(-1, 1) * 0.5;
    if (dice_.one_in(2)) request.repetition_penalty = 1.5;
    if (dice_.one_in(2)) request.min_p = 0.25;
    if (dice_.one_in(2)) request.logit_bias = {{dice_.between(0, 5), 3}};
  }

  void add_endings(Request& request) {
    constexpr std::array stops{"a", "bc", "dd", "efa", "y", "za", "cxy", "nd"};
    for (int left = dice_.pick({0, 0, 0, 1, 3}); left > 0; --left)
      request.stop.emplace_back(stops[dice_.between(0, stops.size() - 1)]);
    request.include_stop_str_in_output = dice_.one_in(4);
    if (draws_only_letters_ && dice_.one_in(6)) {
      request.structured_output = letter_pattern(dice_.between(1, max_output_));
      request.ignore_eos = true;  // The device ignores masks, so it would not draw the end.
      if (dice_.one_in(4)) request.allowed_token_ids = std::vector{xyz_token};
    } else if (dice_.one_in(6)) {
      request.stop_token_ids = {dice_.between(0, 5)};
    }
  }

  Dice& dice_;
  bool is_mixed_ = dice_.one_in(2);
  /// Only a prompt of more than a block and 8 tokens gets a snapshot of its own.
  int max_prompt_ = dice_.between(1, dice_.pick({12, 40})) + (is_mixed_ ? dice_.pick({0, 16}) : 0);
  int max_output_ = dice_.between(4, 28);
  bool draws_only_letters_ = dice_.one_in(2);
  SchedulingPolicy policy_ = dice_.one_in(2)   ? SchedulingPolicy::fair
                             : dice_.one_in(2) ? SchedulingPolicy::priority
                                               : SchedulingPolicy::fcfs;
  int num_tenants_ = dice_.pick({0, 2, 3});
  std::array<int, 3> weights_{dice_.between(1, 3), dice_.between(1, 3), dice_.between(1, 3)};
  bool is_impatient_ = dice_.one_in(5);
  std::vector<AdapterPtr> adapters_;
  Workload workload_;
};

}  // namespace

Workload make_workload(Dice& dice) {
  return Author(dice).write();
}

std::string describe(const RigOptions& options) {
  constexpr std::array policies{"fair", "fcfs", "priority"};
  const Speculation drafts = options.speculation.value_or(Speculation{});
  return fmt::format(
      "{} replica(s) of {} rank(s), {} step(s) in flight, {} blocks of {}, {} slots, budget {}, "
      "prefix caching {}, {} admission, queue of {} choices, {} tokens and {} ms, "
      "overflow at [{}], {} ms a row, prefill of at least {} a step and at most {} a prompt, "
      "{} full layer(s), {} with a window of {}, {} head(s) of state, a snapshot every {}, "
      "{} order, {} adapter(s) at once, {} {} draft(s), pooling {}",
      options.num_replicas, options.num_ranks, options.steps_in_flight, options.num_blocks,
      options.block_size, options.max_num_seqs, options.max_num_batched_tokens,
      options.enable_prefix_caching,
      options.admission == AdmissionPolicy::forecast ? "forecast" : "optimistic",
      options.queue.max_choices, options.queue.max_prompt_tokens, ms(options.max_queue_time),
      spell(options.fatal_run), ms(options.row_time), options.pacing.value_or(Pacing{}).min_tokens,
      options.long_prefill_token_threshold, options.layers.num_full, options.layers.num_sliding,
      options.layers.window, options.layers.state_heads, options.snapshot_interval,
      policies[static_cast<std::size_t>(options.policy)], options.max_loras, drafts.max_drafts,
      drafts.is_fixed ? "fixed" : "adaptive",
      options.pooling ? (options.pooling == Summary::mean ? "mean" : "last") : "off");
}

std::string describe(const Request& request) {
  std::vector<std::string> prompts(request.prompts.size());
  for (int index = 0; std::string & prompt : prompts)
    prompt = spell(prompt_of(request, request.n * index++));
  return fmt::format(
      "prompts [{}], n {}, max_tokens {}, priority {}, stop [{}], stop tokens [{}], pattern [{}], "
      "allowed [{}], salt [{}], prompt logprobs {}, tenant [{}] of weight {}, "
      "patience of {} ms to start and {} ms to end, adapter {}",
      fmt::join(prompts, " "), request.n, *request.max_tokens, request.priority,
      fmt::join(request.stop, " "), spell(request.stop_token_ids),
      request.structured_output ? request.structured_output->source : "",
      spell(request.allowed_token_ids.value_or(std::vector<TokenId>{})), request.cache_salt,
      request.prompt_logprobs.has_value(), request.tenant, request.tenant_weight,
      ms(request.patience.first_output), ms(request.patience.whole_reply),
      request.adapter ? request.adapter->id : 0);
}

}  // namespace troupe::test
