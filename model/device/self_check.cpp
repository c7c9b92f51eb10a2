#include "model/device/self_check.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <random>
#include <stdexcept>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/token_mask.hpp"
#include "model/device/chunk_upload.hpp"

namespace troupe {
namespace {

using Rows = std::vector<std::vector<float>>;

constexpr int table_rows = 64;  // Every input is a row of a table, picked by its token.
constexpr int outputs = 96;
constexpr int vocab_size = 1000;
constexpr int block_size = 16;
constexpr int history = 600;  // Long enough for a device to split it in decoding.
constexpr int crowd = 288;    // So many rows keep the largest GPU busy without splitting any.
constexpr int max_positions = 640;
constexpr int blocks_per_sequence = max_positions / block_size;
constexpr int num_sequences = 3;
constexpr int num_blocks = num_sequences * blocks_per_sequence;
constexpr int layer = 1;

TokenId token_of(int sequence, int position) {
  return (position * 5 + position / table_rows * 3 + sequence) % table_rows;
}

/// The stride shares no factor with the number of blocks, so no two sequences meet.
BlockId block_of(int sequence, int index) {
  return (index * num_sequences + sequence) * 7 % num_blocks;
}

AttentionSpec attention_of(const ModelConfig& config) {
  for (const Sublayer& sublayer : config.sublayers) {
    if (const auto* spec = std::get_if<AttentionSpec>(&sublayer.spec)) return *spec;
  }
  return {.num_heads = 2, .num_kv_heads = 1, .head_size = 64};
}

AttentionShape shape_of(const AttentionSpec& spec) {
  const int kv_heads = std::min(spec.num_kv_heads, 2);
  return {kv_heads * (spec.num_heads / spec.num_kv_heads), kv_heads, spec.head_size};
}

Rows joined(Rows first, const Rows& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Gives a device the same inputs as any other. Each method returns what one op made of them, and
/// they must be called in the order given here, since the later ones find the KV cache filled.
class Probe {
 public:
  Probe(Device& device, const ModelConfig& config)
      : device_(device),
        shape_(shape_of(attention_of(config))),
        attention_{1 / std::sqrt(static_cast<float>(shape_.head_size)),
                   std::min(attention_of(config).window, history / 2)} {
    load_inputs(config);
    load_weights(config);
    device.reserve(uniform_cache(shape_, layer + 1, block_size, device.kv_dtype()),
                   {num_blocks, history, crowd, max_positions});
  }

  Rows embed() {
    upload({{0, 3, 19}});
    device_.embed(scaled_table_, position_table_, hidden_, rows_);
    return read(hidden_);
  }

  Rows all_reduce() {
    device_.all_reduce(feed(hidden_table_, hidden_), rows_);
    return read(hidden_);
  }

  Rows add_norm() {
    feed(position_table_, residual_);
    device_.add_norm(residual_, feed(hidden_table_, hidden_), norm_, hidden_, rows_);
    return joined(read(residual_), read(hidden_));
  }

  Rows linear() {
    device_.linear(feed(hidden_table_, hidden_), biased_, product_, rows_);
    const Rows biased = read(product_);
    device_.linear(hidden_, activated_, product_, rows_);
    return joined(biased, read(product_));
  }

  Rows gather() {
    constexpr std::array picked{18, 0, 7};
    device_.gather(feed(hidden_table_, hidden_), picked, residual_);
    rows_ = picked.size();
    return read(residual_);
  }

  Rows logits() {
    device_.linear(residual_, hidden_table_, logits_of_gathered_, rows_);
    return read(logits_of_gathered_);
  }

  Rows rope_and_store() {
    upload({{0, 0, history}});
    store();
    Rows queries = read(qkv_);
    for (std::vector<float>& row : queries) row.resize(shape_.num_heads * shape_.head_size);
    return queries;
  }

  Rows prefill() { return attend({{0, history, 19}, {1, 0, 37}}); }

  Rows decode() {
    const Rows few = attend({{0, history + 19}, {1, 37}});
    std::vector<Chunk> many(crowd);
    for (int row = 0; row < crowd; ++row) many[row] = {1, row % 37};
    upload(many);
    device_.attend(feed(qkv_table_, qkv_), layer, attention_, attended_, rows_);
    return joined(few, read(attended_));
  }

  Rows copy_blocks() {
    std::array<BlockCopy, 3> copies;
    for (int i = 0; i < std::ssize(copies); ++i) copies[i] = {block_of(1, i), block_of(2, i)};
    device_.copy_blocks(copies);
    return attend({{2, 38}});
  }

  /// The graph is recorded on one batch and replayed on another.
  Rows replay() {
    std::optional<Graph> graph;
    if (!device_.graph_sizes().empty()) {
      upload({{2, 0}});
      device_.begin_graph();
      forward();
      graph = device_.end_graph();
    }
    upload({{0, history + 20}});
    graph ? device_.replay(*graph) : forward();
    return joined(read(attended_), read(product_));
  }

  /// For each task, a row of ids and a row of logprobs.
  Rows sample() {
    const std::vector<std::uint32_t> mask(mask_words(vocab_size), 0x11111111);
    const std::vector<LogitEdit> edits{{8, 40, 1, true}, {12, 30}, {4, -INFINITY}};
    const std::vector<SampleTask> tasks{
        {.num_top = 5, .temperature = 0},
        {.row = 1, .num_top = 0, .uniform = 0.3F},
        {.num_top = 0, .temperature = 0.7F, .top_k = 40, .top_p = 0.9F, .uniform = 0.6F},
        {.row = 1, .num_top = 0, .mask = 0, .min_p = 0.2F, .uniform = 0.85F},
        {.num_top = 0, .num_edits = 3, .repetition_penalty = 4, .temperature = 0},
        {.forced = 77, .num_top = 2}};
    upload({{0, 0, 2}});
    std::vector<DrawnToken> results(tasks.size());
    device_.sample(feed(logit_table_, logits_), {tasks, edits, mask, vocab_size - 10}, results);
    device_.synchronize();
    Rows rows;
    for (const DrawnToken& result : results) {
      const Logprobs& report = result.logprobs.value();
      std::vector ids{static_cast<float>(result.token), static_cast<float>(report.rank)};
      std::vector logprobs{report.chosen.logprob};
      for (const Candidate& candidate : report.top) {
        ids.push_back(static_cast<float>(candidate.token));
        logprobs.push_back(candidate.logprob);
      }
      rows.insert(rows.end(), {ids, logprobs});
    }
    return rows;
  }

 private:
  /// Up to `bound` in size. With a power of two for that, both 16-bit types hold them exactly.
  std::vector<float> random_values(int count, float bound) {
    std::vector<float> values(count);
    for (float& value : values) value = (static_cast<float>(random_() % 257) - 128) / 128 * bound;
    return values;
  }

  Matrix load_table(int width, float bound, float scale = 1) {
    const std::vector<float> values = random_values(table_rows * width, bound);
    return device_.load_matrix({.parts = {view_of(values, width)}, .embedding_scale = scale});
  }

  void load_inputs(const ModelConfig& config) {
    // First, so that no model changes them: a draw beside a boundary could go either way.
    logit_table_ = load_table(vocab_size, 8);
    logits_ = device_.allocate(table_rows, vocab_size);
    const int qkv_width = (shape_.num_heads + 2 * shape_.num_kv_heads) * shape_.head_size;
    qkv_table_ = load_table(qkv_width, 2);
    qkv_ = device_.allocate(history, qkv_width);
    attended_ = device_.allocate(crowd, shape_.num_heads * shape_.head_size);
    hidden_table_ = load_table(config.hidden_size, 1);
    position_table_ = load_table(config.hidden_size, 1);
    scaled_table_ = load_table(config.hidden_size, 1, config.embedding_scale);
    hidden_ = device_.allocate(table_rows, config.hidden_size);
    residual_ = device_.allocate(table_rows, config.hidden_size);
    product_ = device_.allocate(table_rows, outputs);
    logits_of_gathered_ = device_.allocate(table_rows, table_rows, Precision::float32);
  }

  void load_weights(const ModelConfig& config) {
    const int width = config.hidden_size;
    norm_ = device_.load_norm(
        {config.norm, config.norm_epsilon, random_values(width, 1),
         random_values(config.norm == NormKind::layer ? width : 0, 1),
         random_values(config.sublayers.back().output_norm.empty() ? 0 : width, 1)});
    if (!attention_of(config).names.query_norm.empty()) {
      const auto load_head_norm = [&] {
        return device_.load_norm(
            {NormKind::rms, config.norm_epsilon, random_values(shape_.head_size, 2)});
      };
      head_norms_ = HeadNorms{load_head_norm(), load_head_norm()};
    }
    if (const auto rope = attention_of(config).rope) {
      rope_ = device_.load_rope(config.ropes[*rope].spec(max_positions));
    }
    // About 2 / sqrt(width), which keeps products near 1, where activations bend.
    const float bound = 2.0F / std::bit_floor(static_cast<unsigned>(std::sqrt(width)));
    const std::vector<float> values = random_values(2 * outputs * width, bound);
    const TensorView both = view_of(values, width);
    biased_ = device_.load_matrix({{both.slice_rows(outputs, 32), both.slice_rows(0, outputs - 32)},
                                   random_values(outputs, 1)});
    MatrixSpec up{.parts = {both.slice_rows(0, outputs)}, .activation = Activation::silu};
    up.gate = both.slice_rows(outputs, outputs);
    activated_ = device_.load_matrix(up);
  }

  void upload(const std::vector<Chunk>& chunks) {
    rows_ = upload_chunks(device_, chunks, block_size, token_of, block_of);
  }

  Buffer feed(Matrix table, Buffer buffer) {
    device_.embed(table, std::nullopt, buffer, rows_);
    return buffer;
  }

  void store() { device_.rope_and_store(feed(qkv_table_, qkv_), head_norms_, rope_, layer, rows_); }

  Rows attend(const std::vector<Chunk>& chunks) {
    upload(chunks);
    store();
    device_.attend(qkv_, layer, attention_, attended_, rows_);
    return read(attended_);
  }

  void forward() {
    store();
    device_.attend(qkv_, layer, attention_, attended_, rows_);
    device_.add_norm(feed(hidden_table_, residual_), std::nullopt, norm_, hidden_, rows_);
    device_.linear(hidden_, activated_, product_, rows_);
  }

  Rows read(Buffer buffer) {
    const std::vector<float> values = device_.read(buffer, rows_);
    const auto width = std::ssize(values) / rows_;
    Rows rows;
    for (int row = 0; row < rows_; ++row) {
      rows.emplace_back(values.begin() + row * width, values.begin() + (row + 1) * width);
    }
    return rows;
  }

  Device& device_;
  AttentionShape shape_;
  AttentionOptions attention_;
  std::minstd_rand random_;
  int rows_ = 0;  ///< Of the step at hand.

  Matrix logit_table_{}, qkv_table_{}, hidden_table_{}, position_table_{}, scaled_table_{};
  Matrix biased_{}, activated_{};
  Buffer logits_{}, qkv_{}, attended_{}, hidden_{}, residual_{}, product_{}, logits_of_gathered_{};
  Norm norm_{};
  std::optional<HeadNorms> head_norms_;
  std::optional<Rope> rope_;
};

struct Check {
  std::string_view op;
  Rows (Probe::*run)();
  /// What a value may err by, in roundings to the device's type of the largest in its row.
  double roundings;
};

constexpr std::array checks{
    Check{"embed", &Probe::embed, 2},
    Check{"all_reduce", &Probe::all_reduce, 2},
    Check{"add_norm", &Probe::add_norm, 4},
    Check{"linear", &Probe::linear, 12},
    Check{"gather", &Probe::gather, 2},
    Check{"linear (logits)", &Probe::logits, 4},
    Check{"rope_and_store", &Probe::rope_and_store, 4},
    Check{"attend (prefill)", &Probe::prefill, 12},
    Check{"attend (decode)", &Probe::decode, 12},
    Check{"copy_blocks", &Probe::copy_blocks, 12},
    Check{"replay", &Probe::replay, 16},
    Check{"sample", &Probe::sample, 0},
};

/// For float32 sums in another order. It is too little to let one token id pass for the next.
constexpr double least_tolerance = 0.2 / vocab_size;

void compare(const Rows& actual, const Rows& expected, double tolerance) {
  for (std::size_t row = 0; row < expected.size(); ++row) {
    double largest = 0;
    for (const double value : expected[row]) largest = std::max(largest, std::abs(value));
    for (std::size_t at = 0; at < expected[row].size(); ++at) {
      const float value = actual.at(row).at(at);
      if (std::abs(value - expected[row][at]) <= tolerance * largest) continue;
      throw std::runtime_error(
          fmt::format("value {} of row {} is {}, not {}", at, row, value, expected[row][at]));
    }
  }
}

}  // namespace

void check_device(Device& device, Device& reference, const ModelConfig& config, DType dtype) {
  Probe tried(device, config);
  Probe trusted(reference, config);
  for (const auto& [op, run, roundings] : checks) {
    const Rows expected = (trusted.*run)();
    try {
      compare((tried.*run)(), expected, least_tolerance + roundings * rounding_of(dtype));
    } catch (const std::exception& error) {
      throw SetupError(
          fmt::format("{} failed the start-up check of {}: {}; use --device cpu, and report this",
                      device.description(), op, error.what()));
    }
  }
}

}  // namespace troupe
