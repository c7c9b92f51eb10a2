// Runs sequences through a cache of any shape, every byte of which starts as NaN.
#pragma once

#include <bit>
#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "tests/cpu/helpers.hpp"

namespace troupe::test {

struct PagedSequence {
  Values in;  ///< [positions, width]
  int width = 0;
  std::vector<BlockId> table;
  /// The blocks that take the state after each of these positions.
  std::map<int, std::vector<BlockId>> snapshots;
  int computed = 0;
  Values out;
};

class PagedStage {
 public:
  static constexpr int num_blocks = 211;  ///< A prime, so that any stride visits them all.
  static constexpr BlockId reserved_block = 0;

  using Chunks = std::vector<std::pair<PagedSequence*, int>>;
  /// Takes a step's rows of input and their number, and returns those of output.
  using Op = std::function<Values(const Values&, int)>;

  /// The cache's tables have state, and its blocks are a multiple of 256 bytes.
  PagedStage(CacheShape cache, const CpuOptions& options)
      : device(make_cpu_device(options)), cache_(std::move(cache)) {
    const ConvolutionShape filler{static_cast<int>(cache_.block_bytes / sizeof(float)), 2};
    cache_.state_layers.push_back({filler.num_units(), 256});
    device->reserve(cache_, {num_blocks, 512, 8, 512});
    poison(filler);
  }

  std::vector<BlockId> take_blocks(int count) {
    REQUIRE(taken_ + count < num_blocks);
    std::vector<BlockId> blocks(count);
    for (BlockId& block : blocks) block = ++taken_ * 37 % num_blocks;
    return blocks;
  }

  PagedSequence add(const Values& in, int width) {
    const int positions = static_cast<int>(in.size()) / width;
    const int rows = (positions + cache_.block_size - 1) / cache_.block_size;
    return {in, width, take_blocks(cache_.table.size(rows))};
  }

  /// Runs the next rows of each sequence as one step.
  void step(const Chunks& chunks, const Op& op) const {
    const Values rows = upload(chunks);
    const int count = static_cast<int>(rows.size()) / chunks.front().first->width;
    const Values results = op(rows, count);
    const auto out_width = std::ssize(results) / count;
    auto next = results.begin();
    for (const auto& [sequence, taken] : chunks) {
      sequence->out.insert(sequence->out.end(), next, next + taken * out_width);
      sequence->computed += taken;
      next += taken * out_width;
    }
  }

  std::unique_ptr<Device> device;

 private:
  /// A convolution keeps its input as its state. All ones are NaN in f16 too.
  void poison(const ConvolutionShape& filler) const {
    const int width = filler.channels;
    const Convolution fill = device->load_convolution({filler, Values(2 * width), Values(width)});
    const std::vector zero{0};
    device->upload({zero, zero, std::vector<Segment>{{.num_rows = 1}},
                    std::vector(cache_.table.size(1), reserved_block)});
    device->convolve(make_buffer(*device, Values(width, std::bit_cast<float>(~0U)), width), fill,
                     static_cast<int>(cache_.state_layers.size()) - 1, device->allocate(1, width),
                     1);
    for (BlockId block = 1; block < num_blocks; ++block)
      device->copy_blocks(std::vector<BlockCopy>{{reserved_block, block}});
  }

  Values upload(const Chunks& chunks) const {
    Values rows;
    std::vector<std::int32_t> positions;
    std::vector<Segment> segments;
    std::vector<BlockId> tables;
    std::vector<std::int32_t> snapshots;
    const auto append = [&](const std::vector<BlockId>& blocks) {
      tables.insert(tables.end(), blocks.begin(), blocks.end());
      return static_cast<int>(tables.size() - blocks.size());
    };
    for (const auto& [sequence, count] : chunks) {
      segments.push_back(
          {static_cast<int>(positions.size()), count, sequence->computed, append(sequence->table)});
      for (int position = sequence->computed; position < sequence->computed + count; ++position) {
        positions.push_back(position);
        const bool saves = sequence->snapshots.contains(position);
        snapshots.push_back(saves ? append(sequence->snapshots.at(position)) : -1);
      }
      const auto first = sequence->in.begin() + sequence->computed * sequence->width;
      rows.insert(rows.end(), first, first + count * sequence->width);
    }
    device->upload(
        {std::vector<TokenId>(positions.size()), positions, segments, tables, snapshots});
    return rows;
  }

  CacheShape cache_;
  int taken_ = 0;
};

}  // namespace troupe::test
