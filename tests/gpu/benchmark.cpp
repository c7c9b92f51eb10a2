// Times prefill and decode steps on the first GPU, with random bf16 weights in a Llama's shape.
//
// Usage: gpu_benchmark [FIGURES_FILE CONFIG_JSON PROMPT_TOKENS BATCH...]
// Each line that it prints of a measurement is a line of JSON in FIGURES_FILE too. With no
// arguments it only names cuBLASLt's file and the GPU, or says what is missing.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <vector>

#include <boost/json/value.hpp>
#include <fmt/core.h>
#include <link.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "gpu/cuda_backend.hpp"
#include "model/runner/model_runner.hpp"
#include "tests/gpu/copy_bandwidth.hpp"

namespace troupe::test {
namespace {

constexpr int block_size = 16;
constexpr double element_bytes = size_of(DType::bf16);
const SamplingRules greedy{.temperature = 0};

/// Prefill reads one prompt. Decode starts from a quarter of it, and adds an eighth of that.
struct Workload {
  int prompt_tokens = 0;
  std::vector<int> batches;

  int context_tokens() const { return prompt_tokens / 4; }
  int decode_steps() const { return context_tokens() / 8; }
  int largest_batch() const { return std::ranges::max(batches); }
  /// One context as long as all those of the largest batch, so it fits in their blocks.
  int long_tokens(const ModelConfig& config) const {
    return std::min(largest_batch() * context_tokens(), config.max_positions - decode_steps());
  }
  int blocks_per_slot() const { return (context_tokens() + decode_steps()) / block_size + 1; }
};

RunnerOptions options_for(const Workload& work, const ModelConfig& config) {
  const int slots = work.largest_batch();
  return {
      .block_size = block_size,
      .max_rows = std::max(work.prompt_tokens, slots),
      .max_slots = slots,
      .max_positions =
          std::max(work.prompt_tokens + 1, work.long_tokens(config) + work.decode_steps()),
      .num_tokens = config.vocab_size,
      .num_blocks = std::max(slots * work.blocks_per_slot(), work.prompt_tokens / block_size + 1)};
}

/// Every matrix that a step reads whole, which leaves out an embedding that is not also the head.
double weight_bytes(const ModelConfig& config) {
  double weights = static_cast<double>(config.hidden_size) * config.vocab_size;
  for (const Sublayer& sublayer : config.sublayers)
    weights += describe_layer(sublayer.spec, config, {}).active_weights;
  return element_bytes * weights;
}

double kv_bytes_per_token(const ModelConfig& config) {
  double elements = 0;
  for (const Sublayer& sublayer : config.sublayers) {
    if (const auto shape = describe_layer(sublayer.spec, config, {}).attention)
      elements += shape->kv_width();
  }
  return element_bytes * elements;
}

/// Adds rows of one sequence, whose blocks are consecutive, and draws from the last.
void add_rows(StepPlan& plan, Slot slot, int first_position, int rows, BlockId first_block) {
  const auto first_row = static_cast<int>(plan.tokens.size());
  plan.segments.push_back(
      {first_row, rows, first_position, static_cast<int>(plan.block_tables.size())});
  plan.tokens.resize(first_row + rows);
  for (int block = 0; block * block_size < first_position + rows; ++block) {
    plan.block_tables.push_back(first_block + block);
  }
  plan.draws.push_back({first_row + rows - 1, slot});
}

StepPlan prefill_plan(int slot, int rows, BlockId first_block, int vocab_size,
                      const SamplingRules& rules) {
  StepPlan plan;
  add_rows(plan, Slot(slot), 0, rows, first_block);
  for (int row = 0; row < rows; ++row) plan.tokens[row] = (slot * rows + row) % vocab_size;
  plan.starts.push_back({Slot(slot), std::make_shared<SamplingRules>(rules), 0,
                         std::make_shared<std::vector<TokenId>>(plan.tokens)});
  return plan;
}

StepPlan decode_plan(std::span<const int> contexts, int step, int blocks_per_slot) {
  StepPlan plan;
  for (int slot = 0; slot < std::ssize(contexts); ++slot) {
    add_rows(plan, Slot(slot), contexts[slot] + step, 1, slot * blocks_per_slot);
    plan.pending_inputs.push_back({slot, Slot(slot)});
  }
  return plan;
}

/// The median leaves out a first step that loads kernels.
double median_step_seconds(ModelRunner& runner, const std::vector<StepPlan>& plans) {
  std::vector<double> seconds;
  for (const StepPlan& plan : plans) {
    const auto start = std::chrono::steady_clock::now();
    runner.run(plan);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    seconds.push_back(time.count());
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

/// The choices of a run of decode steps.
struct Crowd {
  std::string label;
  std::vector<int> contexts;  ///< Their lengths. Only the first may be longer than the workload's.
  SamplingRules rules;
};

double time_decode(ModelRunner& runner, const Workload& work, const Crowd& crowd, int vocab_size) {
  const int blocks = work.blocks_per_slot();
  for (int slot = 0; slot < std::ssize(crowd.contexts); ++slot) {
    runner.run(prefill_plan(slot, work.context_tokens(), slot * blocks, vocab_size, crowd.rules));
  }
  // A long context runs on through the others' blocks, which changes their tokens but not the work.
  const int longest = crowd.contexts.front();
  for (int first = work.context_tokens(); first < longest; first += work.prompt_tokens) {
    StepPlan chunk;
    add_rows(chunk, Slot(0), first, std::min(work.prompt_tokens, longest - first), 0);
    runner.run(chunk);
  }
  std::vector<StepPlan> plans(work.decode_steps());
  for (int step = 0; step < work.decode_steps(); ++step) {
    plans[step] = decode_plan(crowd.contexts, step, blocks);
  }
  return median_step_seconds(runner, plans);
}

std::vector<Crowd> crowds_of(const Workload& work, const ModelConfig& config) {
  const int context = work.context_tokens();
  std::vector<Crowd> crowds;
  crowds.reserve(work.batches.size() + 2);
  for (const int batch : work.batches) crowds.push_back({"", std::vector(batch, context), greedy});
  std::vector contexts(work.largest_batch(), context);
  crowds.push_back({" with top-k and top-p", contexts, {.top_p = 0.9F, .top_k = 50}});
  contexts.front() = work.long_tokens(config);
  crowds.push_back({fmt::format(", but one from {}", contexts.front()), contexts, greedy});
  return crowds;
}

void measure(std::unique_ptr<Device> gpu, const ModelConfig& config, const Workload& work,
             std::ostream& figures) {
  const auto record = [&](const boost::json::object& figure) {
    figures << to_json_text(figure) << '\n' << std::flush;
  };
  const double bandwidth = measure_copy_bandwidth(std::min(weight_bytes(config), 0x1p30));
  fmt::print("a copy moves {:.0f} GB/s; a step reads {:.3g} GB of weights\n", bandwidth / 1e9,
             weight_bytes(config) / 1e9);
  record(
      {{"name", "copy"}, {"bytes_per_second", bandwidth}, {"weight_bytes", weight_bytes(config)}});
  ModelRunner runner(std::move(gpu), config, *make_random_weights(config, DType::bf16),
                     options_for(work, config));

  const std::vector prompts(5, prefill_plan(0, work.prompt_tokens, 0, config.vocab_size, greedy));
  const double prefill = median_step_seconds(runner, prompts);
  std::string name = fmt::format("prefill of {} tokens", work.prompt_tokens);
  fmt::print("{}: {:.2f} ms, {:.0f} tokens/s\n", name, prefill * 1e3, work.prompt_tokens / prefill);
  record({{"name", name},
          {"step_seconds", prefill},
          {"tokens_per_second", work.prompt_tokens / prefill}});

  for (const Crowd& crowd : crowds_of(work, config)) {
    const double step = time_decode(runner, work, crowd, config.vocab_size);
    double tokens_read = 0;
    for (const int context : crowd.contexts) tokens_read += context + work.decode_steps() / 2.0;
    const double rate = (weight_bytes(config) + kv_bytes_per_token(config) * tokens_read) / step;
    const std::size_t batch = crowd.contexts.size();
    name = fmt::format("decode of {} from {} tokens{}", batch, work.context_tokens(), crowd.label);
    fmt::print("{}: {:.2f} ms, {:.0f} tokens/s, {:.0f} GB/s, {:.1f}% of bandwidth\n", name,
               step * 1e3, batch / step, rate / 1e9, 100 * rate / bandwidth);
    record({{"name", name},
            {"step_seconds", step},
            {"tokens_per_second", batch / step},
            {"bytes_per_second", rate},
            {"share_of_bandwidth", rate / bandwidth}});
  }
}

Workload parse_workload(const std::vector<std::string>& arguments) {
  if (arguments.size() < 4)
    throw SetupError("give FIGURES_FILE, CONFIG_JSON, PROMPT_TOKENS and BATCH...");
  Workload work{.prompt_tokens = std::stoi(arguments[2])};
  for (std::size_t i = 3; i < arguments.size(); ++i) {
    work.batches.push_back(std::stoi(arguments[i]));
  }
  if (work.decode_steps() < 1 || std::ranges::min(work.batches) < 1) {
    throw SetupError("PROMPT_TOKENS must be at least 32, and each BATCH at least 1");
  }
  return work;
}

int print_if_cublas(dl_phdr_info* library, std::size_t /*size*/, void* /*context*/) {
  if (std::filesystem::path(library->dlpi_name).filename().string().starts_with("libcublasLt."))
    fmt::print("cuBLASLt: {}\n", library->dlpi_name);
  return 0;
}

void run(const std::vector<std::string>& arguments) {
  load_cuda_back_end();
  dl_iterate_phdr(print_if_cublas, nullptr);
  std::unique_ptr<Device> gpu = std::move(make_cuda_ranks({}).front());
  fmt::print("GPU: {}\n", gpu->description());
  if (arguments.empty()) return;
  const Workload work = parse_workload(arguments);
  const std::filesystem::path file = std::filesystem::absolute(arguments[1]);
  const ModelFolder folder(file.parent_path());
  std::ofstream figures(arguments[0]);
  if (!figures) throw SetupError(fmt::format("{} cannot be written", arguments[0]));
  measure(std::move(gpu), parse_model_config(folder.read(file.filename().string())), work, figures);
}

}  // namespace
}  // namespace troupe::test

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // A run that is cut short keeps its figures.
  try {
    troupe::test::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpu_benchmark: %s\n", error.what());
    return 1;
  }
}
