#include "tests/gpu/families.hpp"

#include <numeric>
#include <random>

#include "tests/support/fp8_references.hpp"

namespace troupe::test {
namespace {

constexpr int family_tokens = 251;
constexpr TableShape family_table{.state_width = 1, .row_width = 3};

}  // namespace

Families::Families(const CudaOptions& options, const FamilyLayer& layer,
                   std::vector<Lineage> lineages, int max_positions)
    : device_(std::move(make_gpus(options).at(0))),
      dtype_(options.dtype),
      layer_(layer),
      lineages_(std::move(lineages)),
      options_{
          .scale = 0.125F, .window = layer.window, .is_bidirectional = layer.is_bidirectional} {
  const AttentionShape& shape = layer.shape;
  const int size = shape.head_size;
  const auto load = [&](const Values& values, int width) {
    return Input{device_->load_matrix({{view_of(values, width)}}),
                 device_->allocate(max_positions, width)};
  };
  qkv_ = fp8_heads(family_tokens * shape.qkv_width() / size, size, 1);
  input_ = load(qkv_, shape.qkv_width());
  if (shape.kind == KvKind::latent) {
    // The rope turns nothing, and the norm covers only zeros.
    const Values latents = fp8_latents(family_tokens, size, 2);
    latents_ = load(latents, size);
    qkv_ = qkv_of_latents(qkv_, latents, size);
    norm_ = device_->load_norm({NormKind::rms, 1, Values(8, 1)});
    rope_ = device_->load_rope({Values(size / 2 - 4), max_positions});
  }
  if (layer.has_sinks) {
    sinks_ = random_values(shape.num_heads, 3, 6);
    options_.sinks = device_->load_vector(sinks_);
  }
  out_ = device_->allocate(max_positions, shape.query_width());

  // Block 0 fills the other columns, and is never written.
  int num_blocks = 1;
  for (const Lineage& lineage : lineages_)
    num_blocks += divide_up(max_positions - lineage.shared, layer.block_size);
  free_blocks_.resize(num_blocks - 1);
  std::iota(free_blocks_.begin(), free_blocks_.end(), 1);
  std::ranges::shuffle(free_blocks_, std::minstd_rand());
  CacheShape cache = uniform_cache(shape, 2, layer.block_size, device_->kv_dtype());
  cache.table = family_table;
  cache.kv_layers[1].place.column = 1;
  device_->reserve(cache,
                   {num_blocks, max_positions, static_cast<int>(lineages_.size()), max_positions});
}

void Families::fill(const std::vector<int>& lengths) {
  for (int sequence = 0; sequence < std::ssize(lengths); ++sequence) {
    const int first = lineages_[sequence].shared;
    if (lengths[sequence] > first) store(upload({{sequence, first, lengths[sequence] - first}}));
  }
}

Values Families::attend(const std::vector<Chunk>& step) {
  const int rows = upload(step);
  store(rows);
  device_->attend(input_.buffer, 1, options_, out_, rows);
  return device_->read(out_, rows);
}

Values Families::replay(const std::vector<Chunk>& step) {
  const int rows = upload(step);
  if (!graph_) {
    device_->begin_graph();
    store(rows);
    device_->attend(input_.buffer, 1, options_, out_, rows);
    graph_ = device_->end_graph();
  }
  device_->replay(*graph_);
  return device_->read(out_, rows);
}

/// Tensor cores take each weight rounded to 16 bits, and no value is larger than 2.
std::vector<Expected> Families::expected(const std::vector<Chunk>& step) const {
  AttentionShape shape = layer_.shape;
  shape.kind = KvKind::own;
  const int width = shape.qkv_width();
  std::vector<Expected> results;
  for (const Chunk& chunk : step) {
    const int end = chunk.first_position + chunk.rows;
    const auto row_at = [&](int at) { return &qkv_[token_at(chunk.sequence, at) * width]; };
    Values own(end * width);
    for (int at = 0; at < end; ++at) std::copy_n(row_at(at), width, &own[at * width]);
    for (int position = chunk.first_position; position < end; ++position) {
      // A row that sees its whole segment is as if its queries were those of the last row.
      const int last = layer_.is_bidirectional ? end - 1 : position;
      std::copy_n(row_at(position), shape.query_width(), &own[last * width]);
      for (const auto& [value, tolerance] : attend_row(own, shape, layer_.window, last, sinks_))
        results.push_back(rounded({value, tolerance + 2 * rounding_of(dtype_)}, dtype_));
    }
  }
  return results;
}

int Families::owner_of(int sequence, int position) const {
  while (position < lineages_[sequence].shared) sequence = lineages_[sequence].parent;
  return sequence;
}

TokenId Families::token_at(int sequence, int position) const {
  const unsigned mixed = (owner_of(sequence, position) * 100003U + position) * 2654435761U;
  return static_cast<TokenId>((mixed >> 8) % family_tokens);
}

int Families::upload(const std::vector<Chunk>& step) {
  const auto block_at = [&](int sequence, int index) {
    const int in_rows = index - family_table.state_width;
    if (in_rows % family_table.row_width != 1) return BlockId{0};
    const int row = in_rows / family_table.row_width;
    const auto [found, is_new] =
        blocks_.try_emplace({owner_of(sequence, row * layer_.block_size), row});
    if (is_new) found->second = free_blocks_.at(blocks_.size() - 1);
    return found->second;
  };
  const auto token = [&](int sequence, int position) { return token_at(sequence, position); };
  return upload_chunks(*device_, step, layer_.block_size, token, block_at, family_table);
}

void Families::store(int rows) {
  device_->embed(input_.table, std::nullopt, input_.buffer, rows);
  if (layer_.shape.kind != KvKind::latent)
    return device_->rope_and_store(input_.buffer, std::nullopt, std::nullopt, 1, rows);
  device_->embed(latents_.table, std::nullopt, latents_.buffer, rows);
  device_->store_latents(input_.buffer, latents_.buffer, norm_, rope_, 1, rows);
}

}  // namespace troupe::test
