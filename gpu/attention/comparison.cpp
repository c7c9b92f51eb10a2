#include "gpu/attention/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "gpu/runtime/fast_paths.hpp"
#include "model/device/convert.hpp"

namespace troupe::cuda {
namespace {

/// Consecutive positions, in a table that lists the cache's blocks from number `turn` round.
struct Stretch {
  int turn;
  int first_position;
  int rows;
};

/// A cache that is full of random keys and values, so that any order of its blocks is a sequence.
class AttentionBench {
 public:
  AttentionBench(const PagedLayer& like, const AttentionRoom& room, Queue& queue)
      : queue_(queue),
        layer_(like),
        num_blocks_(std::max(3, divide_up(512, like.block_size))),
        length_(num_blocks_ * like.block_size),
        inputs_({num_blocks_, length_, max_segments, length_}, {.block_size = like.block_size}) {
    layer_.shape.kind = KvKind::own;
    layer_.qkv_width = layer_.shape.qkv_width();
    // As in a model's cache, a block holds more than one layer.
    const std::int64_t layer_bytes =
        layer_.shape.kv_bytes(like.is_fp8 ? DType::fp8 : like.dtype) * like.block_size;
    layer_.block_bytes = 2 * layer_bytes;
    cache_ = device_array<std::byte>(num_blocks_ * layer_.block_bytes);
    layer_.cache = cache_.get() + layer_bytes;
    out_ = device_array<std::uint16_t>(std::int64_t{length_} * layer_.shape.query_width());
    // Plans for a large GPU would cut these steps so finely that no task took a second pass.
    const AttentionContext context{inputs_, room, queue, /*num_multiprocessors=*/1};
    for (const AttentionKernel kernel : {AttentionKernel::simple, AttentionKernel::flashinfer}) {
      kernels_.emplace_back(kernel, layer_, 0, context);
    }
    fill_cache();
  }

  int length() const { return length_; }

  void compare(const std::vector<Stretch>& step, const Sight& sight) {
    upload(step);
    const std::vector<float> simple = attend(kernels_.front(), sight);
    // Each kernel rounds its weights and its results, and one of them an 8-bit key too.
    const double rounding = layer_.dtype == DType::f16 ? 0x1p-11 : 0x1p-8;
    require_close(attend(kernels_.back(), sight), simple, layer_.shape.head_size, 8 * rounding);
  }

 private:
  static constexpr int max_segments = 16;

  void fill_cache() {
    std::minstd_rand random;
    std::vector<float> values(std::int64_t{length_} * layer_.qkv_width);
    for (float& value : values) value = static_cast<float>(random() % 512) / 128 - 2;
    std::vector<std::byte> narrowed(2 * values.size());
    narrow(values, layer_.dtype, narrowed.data());
    qkv_ = queue_.copy_of(narrowed);
    upload({{0, 0, length_}});
    queue_.run(RopeAndStoreArgs{.layer = layer_,
                                .rows = length_,
                                .inputs = inputs_.rows(),
                                .tables = inputs_.tables(),
                                .table_row_width = 1,
                                .qkv = qkv_.get()});
    queue_.wait();
  }

  void upload(const std::vector<Stretch>& step) {
    std::vector<std::int32_t> positions;
    std::vector<Segment> segments;
    std::vector<BlockId> tables;
    for (const auto& [turn, first_position, rows] : step) {
      segments.push_back({.first_row = static_cast<int>(positions.size()),
                          .num_rows = rows,
                          .first_position = first_position,
                          .table_offset = static_cast<int>(tables.size())});
      for (int row = 0; row < rows; ++row) positions.push_back(first_position + row);
      for (int i = 0; i < num_blocks_; ++i) tables.push_back((turn + i) % num_blocks_);
    }
    const std::vector<TokenId> tokens(positions.size());
    inputs_.upload({tokens, positions, segments, tables}, queue_);
  }

  std::vector<float> attend(PlannedAttention& kernel, const Sight& sight) {
    // Both types read these bits as NaN, which shows a result that is not written.
    std::vector<std::uint16_t> bits(std::int64_t{inputs_.num_rows()} * layer_.shape.query_width(),
                                    0xFFFF);
    queue_.upload<std::uint16_t>(bits, out_.get());
    const float scale = 1 / std::sqrt(static_cast<float>(layer_.shape.head_size));
    kernel.run({.layer = layer_, .scale = scale, .qkv = qkv_.get(), .out = out_.get()}, sight);
    queue_.wait();  // A copy to pageable memory would block, with no time-out.
    queue_.download(out_.get(), std::span(bits));
    queue_.wait();
    std::vector<float> values(bits.size());
    std::ranges::transform(bits, values.begin(), [&](std::uint16_t each) {
      return layer_.dtype == DType::f16 ? from_f16(each) : from_bf16(each);
    });
    return values;
  }

  Queue& queue_;
  PagedLayer layer_;
  int num_blocks_;
  int length_;
  StepInputs inputs_;
  DeviceArray<std::byte> cache_;
  DeviceArray<std::byte> qkv_;
  DeviceArray<std::uint16_t> out_;
  std::vector<PlannedAttention> kernels_;
};

}  // namespace

void compare_attention_kernels(const PagedLayer& layer, const AttentionRoom& room, Queue& queue) {
  AttentionBench bench(layer, room, queue);
  const int end = bench.length();
  // A prompt's start, drafts, and a row of a long sequence and of a new one.
  bench.compare({{0, 0, 37}, {1, 200, 3}, {2, end - 1, 1}, {2, 0, 1}}, {});
  // Siblings, with a stranger among them.
  bench.compare({{0, end - 20, 9}, {1, 77, 1}, {0, end - 9, 1}, {0, end - 30, 8}}, {});
  bench.compare({{1, end - 50, 18}, {2, end - 3, 1}}, {.window = 150});
  bench.compare({{0, 0, 19}, {1, 0, 1}}, {.is_bidirectional = true});
}

}  // namespace troupe::cuda
