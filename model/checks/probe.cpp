#include "model/checks/probe.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace troupe::checks {
namespace {

/// It shares no factor with the number of blocks, so no two entries of the tables meet.
constexpr int block_stride = 7;

TokenId token_of(int sequence, int position) {
  return (position * 5 + position / Probe::num_tokens * 3 + sequence) % Probe::num_tokens;
}

}  // namespace

Rows joined(Rows first, const Rows& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<float> Probe::random_values(int count, float bound) {
  std::vector<float> values(count);
  for (float& value : values) value = (static_cast<float>(random() % 257) - 128) / 128 * bound;
  return values;
}

std::vector<float> Probe::random_weights(int outputs, int inputs) {
  return random_values(outputs * inputs,
                       2.0F / std::bit_floor(static_cast<unsigned>(std::sqrt(inputs))));
}

Norm Probe::load_rms_norm(int width, float epsilon) {
  return device.load_norm({NormKind::rms, epsilon, random_values(width, 2)});
}

Input Probe::load_input(const std::vector<float>& values, int max_rows) {
  const int width = static_cast<int>(values.size()) / num_tokens;
  return {device.load_matrix({.parts = {view_of(values, width)}}),
          device.allocate(max_rows, width)};
}

Input Probe::random_input(int width, float bound, int max_rows) {
  return load_input(random_values(num_tokens * width, bound), max_rows);
}

int Probe::add_kv_layer(const AttentionShape& shape) {
  const CachePlace place = shape.kind == KvKind::shared
                               ? cache_.kv_layers.back().place
                               : CachePlace{cache_.table.row_width++, cache_alignment};
  const std::int64_t bytes = shape.kv_bytes(device.kv_dtype()) * block_size;
  cache_.block_bytes = std::max(cache_.block_bytes, place.offset + bytes);
  cache_.kv_layers.push_back({shape, place});
  return static_cast<int>(cache_.kv_layers.size()) - 1;
}

int Probe::add_state_layer(StateLayer layer) {
  cache_.block_bytes = std::max(cache_.block_bytes, cache_alignment + layer.unit_bytes);
  cache_.state_layers.push_back(layer);
  return static_cast<int>(cache_.state_layers.size()) - 1;
}

void Probe::reserve() {
  for (StateLayer& layer : cache_.state_layers) {
    layer.first = {cache_.table.state_width, cache_alignment};
    cache_.table.state_width = layer.place_of(layer.num_units - 1, cache_.block_bytes).column + 1;
  }
  num_blocks_ = num_sequences * cache_.table.size(max_positions / block_size);
  if (num_blocks_ % block_stride == 0) ++num_blocks_;
  device.reserve(cache_, {num_blocks_, history, crowd, max_positions});
}

void Probe::upload(std::vector<Chunk> chunks) {
  for (Chunk& chunk : chunks) {
    if (chunk.sequence < std::ssize(sequence_adapters))
      chunk.adapter = sequence_adapters[chunk.sequence];
  }
  const auto block_at = [&](int sequence, int index) { return block_of(sequence, index); };
  rows_ = upload_chunks(device, chunks, block_size, token_of, block_at, cache_.table);
}

Buffer Probe::feed(const Input& input) {
  device.embed(input.table, std::nullopt, input.buffer, rows_);
  return input.buffer;
}

Rows Probe::read(Buffer buffer, int rows) {
  const std::vector<float> values = device.read(buffer, rows);
  const auto width = std::ssize(values) / rows;
  Rows split;
  for (auto row = values.begin(); row != values.end(); row += width) {
    split.emplace_back(row, row + width);
  }
  return split;
}

void Probe::copy_kv(int layer, int positions, int from, int to) {
  std::vector<BlockCopy> copies;
  for (int row = 0; row * block_size < positions; ++row) {
    const int index = cache_.table.size(row) + cache_.kv_layers[layer].place.column;
    copies.push_back({block_of(from, index), block_of(to, index)});
  }
  device.copy_blocks(copies);
}

BlockId Probe::block_of(int sequence, int index) const {
  return (index * num_sequences + sequence) * block_stride % num_blocks_;
}

}  // namespace troupe::checks
