#include "tests/gpu/benchmark/steps.hpp"

#include "model/runner/model_runner.hpp"
#include "tests/gpu/benchmark/copy_bandwidth.hpp"
#include "tests/gpu/benchmark/workloads.hpp"

namespace troupe::test {
namespace {

/// The least that a step must read and compute.
struct ModelCosts {
  explicit ModelCosts(const ModelConfig& config)
      : head_weights(static_cast<double>(config.hidden_size) * config.vocab_size) {
    for (const Sublayer& sublayer : config.sublayers) {
      const auto layer = describe_layer(sublayer.spec, config, {});
      layer_weights += layer.active_weights;
      if (!layer.attention) continue;
      kv_elements += layer.attention->kv_width();
      query_elements += layer.attention->query_width();
    }
  }

  double weight_bytes() const { return 2 * (head_weights + layer_weights); }
  double bytes(const Workload& work) const {
    return weight_bytes() + 2 * kv_elements * work.num_positions;
  }
  double flops(const Workload& work) const {
    return 2 * (layer_weights * work.rows() + head_weights * work.segments.size()) +
           4 * query_elements * work.pairs();
  }

  double head_weights;
  double layer_weights = 0;
  double kv_elements = 0;  ///< Of one position, as is the next.
  double query_elements = 0;
};

/// The cache gets its default size.
RunnerOptions options_for(const std::vector<Workload>& workloads, const ModelConfig& config) {
  RunnerOptions options{.block_size = block_size,
                        .max_rows = workloads.front().rows(),
                        .num_tokens = config.vocab_size};
  for (const Workload& work : workloads) {
    options.max_slots = std::max(options.max_slots, static_cast<int>(work.segments.size()));
    options.max_positions = std::max(options.max_positions, work.longest);
  }
  return options;
}

StepPlan plan_of(const Workload& work, int vocab_size) {
  const auto rules = std::make_shared<SamplingRules>(
      work.cuts ? SamplingRules{.top_p = 0.9F, .top_k = 50} : SamplingRules{.temperature = 0});
  StepPlan plan{.segments = work.segments, .block_tables = work.tables};
  for (int row = 0; row < work.rows(); ++row) plan.tokens.push_back(row * 7919 % vocab_size);
  for (const Segment& segment : work.segments) {
    const auto slot = static_cast<Slot>(plan.draws.size());
    plan.starts.push_back({slot, rules, 0, std::make_shared<std::vector<TokenId>>(1)});
    plan.draws.push_back({segment.first_row + segment.num_rows - 1, slot});
  }
  return plan;
}

/// The same step is run again and again, after one that loads its kernels.
double time_step(ModelRunner& runner, StepPlan plan, bool is_tiny) {
  for (const DrawnToken& drawn : runner.run(plan).drawn) {
    if (drawn.dead_end) throw SetupError("a step's logits are not finite");
  }
  plan.starts.clear();
  const int rounds = is_tiny ? 1 : plan.tokens.size() > 1000 ? 5 : 31;
  return median_seconds(rounds, [&] { runner.run(plan); });
}

}  // namespace

void time_steps(const ModelConfig& config, bool is_tiny, Report& report) {
  const ModelCosts costs(config);
  const double bandwidth = measure_copy_bandwidth(std::min(costs.weight_bytes(), 0x1p30));
  report.add(
      {{"name", "copy"}, {"bytes_per_second", bandwidth}, {"weight_bytes", costs.weight_bytes()}},
      fmt::format("{:.0f} GB/s; a step reads {:.3g} GB of weights", bandwidth / 1e9,
                  costs.weight_bytes() / 1e9),
      false);
  const std::vector<Workload> workloads = list_workloads(is_tiny);
  const CudaOptions cuda{
      .on_fast_path = [&](const FastPathVerdict& verdict) { report.note(verdict); }};
  ModelRunner runner(std::move(make_cuda_ranks(cuda).front()), config,
                     *make_random_weights(config, DType::bf16), options_for(workloads, config));
  int used_blocks = 0;
  for (const Workload& work : workloads) used_blocks = std::max(used_blocks, work.num_blocks);
  StepPlan filling = plan_of(workloads.front(), config.vocab_size);
  filling.copies = filling_copies(workloads.front(), std::min(used_blocks, runner.num_blocks()));
  runner.run(filling);

  for (const Workload& work : workloads) {
    if (work.num_blocks > runner.num_blocks()) {
      report.add({{"name", work.name}}, "left out, since the KV cache is too small",
                 work.is_headline);
      continue;
    }
    const double step = time_step(runner, plan_of(work, config.vocab_size), is_tiny);
    const double rate = costs.bytes(work) / step;
    report.add(
        {{"name", work.name},
         {"step_seconds", step},
         {"tokens_per_second", work.rows() / step},
         {"flops_per_second", costs.flops(work) / step},
         {"bytes_per_second", rate},
         {"share_of_bandwidth", rate / bandwidth}},
        fmt::format("{:.2f} ms, {:.0f} tokens/s, {:.0f} TFLOP/s, {:.1f}% of bandwidth", step * 1e3,
                    work.rows() / step, costs.flops(work) / step / 1e12, 100 * rate / bandwidth),
        work.is_headline);
  }
}

}  // namespace troupe::test
