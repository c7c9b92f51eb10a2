// Attention in caches whose layers differ: columns, offsets, windows, sharing and latents.
#include "cpu/attention/attention_plan.hpp"
#include "tests/cpu/paged_stage.hpp"

namespace troupe::test {
namespace {

constexpr int positions = 170;
constexpr int window_size = 21;
constexpr AttentionShape wide_heads{2, 1, 512};
constexpr AttentionShape narrow_heads{6, 2, 16};
constexpr AttentionShape borrowed_heads{4, 2, 16, KvKind::shared};

/// Multiples of 1/64, which f16 holds exactly.
Values halves(int count, unsigned seed) {
  Values values = random_values(count, seed, 128);
  for (float& value : values) value = std::round(value) / 64;
  return values;
}

/// Layer 0 has the first column. Layers 1 and 2 have the second, and layer 3 reads layer 2.
CacheShape mixed_cache(DType dtype) {
  const std::int64_t narrow_bytes = narrow_heads.kv_width() * size_of(dtype) * 16;
  const CachePlace later{1, narrow_bytes + cache_alignment};
  return {16,
          wide_heads.kv_width() * size_of(dtype) * 16,
          {1, 2},
          {{wide_heads}, {narrow_heads, {1, 0}}, {narrow_heads, later}, {borrowed_heads, later}}};
}

Values attend_layer(Device& device, int layer, const AttentionShape& shape, const Values& in,
                    const AttentionOptions& options) {
  const int rows = static_cast<int>(in.size()) / shape.qkv_width();
  const Buffer qkv = make_buffer(device, in, shape.qkv_width());
  const Buffer out = device.allocate(rows, shape.query_width());
  device.rope_and_store(qkv, std::nullopt, std::nullopt, layer, rows);
  device.attend(qkv, layer, options, out, rows);
  return device.read(out, rows);
}

/// As a scheduler does, for the second column.
void free_behind_window(PagedSequence& sequence) {
  for (int row = 0; (row + 1) * 16 <= sequence.computed + 1 - window_size; ++row)
    sequence.table[1 + 2 * row + 1] = PagedStage::reserved_block;
}

void check_rows(const Values& out, const Values& qkv, const AttentionShape& shape, int window,
                const Values& sinks = {}) {
  for (const int position : {0, 15, 16, 37, 127, 128, 148, 149, positions - 1}) {
    CAPTURE(position);
    const auto first = out.begin() + position * shape.query_width();
    check_close({first, first + shape.query_width()},
                attend_row(qkv, shape, window, position, sinks));
  }
}

TEST_CASE("layers of different shapes, windows and sinks share blocks that held NaN") {
  const DType dtype = GENERATE(DType::f16, DType::f32);
  const Values sinks = random_values(narrow_heads.num_heads, 2, 4);
  const std::vector<KvLayer> layers = mixed_cache(dtype).kv_layers;
  // Each layer takes its own stretch of a row. The last has the first four of layer 2's queries.
  const std::vector<int> starts{0, 7, 300, 300};
  const int width = wide_heads.qkv_width();
  const Values in = halves(positions * width, 1);
  const auto of_layer = [&](const Values& rows, int layer) {
    return columns_of(rows, width, starts[layer], layers[layer].shape.qkv_width());
  };
  Values borrowed;
  for (auto row = in.begin() + starts[2]; std::ssize(borrowed) < positions * 128;) {
    borrowed.insert(borrowed.end(), row, row + 64);
    borrowed.insert(borrowed.end(), row + 96, row + 160);
    row += std::min<std::ptrdiff_t>(width, in.end() - row);
  }
  on_every_target([&] {
    PagedStage stage(mixed_cache(dtype), {2, dtype});
    Device& device = *stage.device;
    const std::vector<AttentionOptions> options{{0.125F},
                                                {0.125F, window_size, device.load_vector(sinks)},
                                                {0.125F, window_size},
                                                {0.125F, window_size}};
    std::vector<Values> outs(4);
    PagedSequence sequence = stage.add(in, width);
    for (const int count : {37, 1, 110, 1, 1, 20}) {
      free_behind_window(sequence);
      stage.step({{&sequence, count}}, [&](const Values& rows, int) {
        for (int layer = 0; layer < 4; ++layer) {
          const Values out = attend_layer(device, layer, layers[layer].shape, of_layer(rows, layer),
                                          options[layer]);
          outs[layer].insert(outs[layer].end(), out.begin(), out.end());
        }
        return Values();
      });
    }
    check_rows(outs[0], of_layer(in, 0), wide_heads, 0);
    check_rows(outs[1], of_layer(in, 1), narrow_heads, window_size, sinks);
    check_rows(outs[2], of_layer(in, 2), narrow_heads, window_size);
    check_rows(outs[3], borrowed, {4, 2, 16}, window_size);
  });
}

TEST_CASE("a layer never takes the f16 exponents of one that had its block before") {
  constexpr AttentionShape shape{1, 1, 16};
  const CacheShape cache{16, 1024, {1, 2}, {{shape, {0, 0}}, {shape, {1, 0}}}};
  const auto with_values = [](Values qkv, int first_position, float factor) {
    for (int at = first_position * 48; at < std::ssize(qkv); ++at)
      qkv[at] *= at % 48 < 32 ? 1 : factor;
    return qkv;
  };
  const Values late_giants = with_values(halves(16 * 48, 1), 8, 0x1p30F);
  on_every_target([&] {
    const auto run = [&](PagedStage& stage, int layer, const Values& in) {
      PagedSequence sequence{in, 48, {0, 5 + layer, 6 - layer}};
      stage.step({{&sequence, 16}}, [&](const Values& rows, int) {
        return attend_layer(*stage.device, layer, shape, rows, {0.125F});
      });
      return sequence.out;
    };
    PagedStage fresh(cache, {1});
    PagedStage used(cache, {1});
    run(used, 0, with_values(halves(16 * 48, 2), 0, 0x1p60F));
    CHECK(same_bits(run(used, 1, late_giants), run(fresh, 1, late_giants)));
  });
}

TEST_CASE("a sink does not hide scores that overflow") {
  constexpr AttentionShape shape{1, 1, 16};
  const float query = GENERATE(NAN, INFINITY, -INFINITY);
  Values in(48, 1);
  in[0] = query;
  on_every_target([&] {
    PagedStage stage({16, 1024, {1, 1}, {{shape}}}, {1});
    const AttentionOptions options{1, 0, stage.device->load_vector(Values{0})};
    PagedSequence sequence = stage.add(in, 48);
    stage.step({{&sequence, 1}}, [&](const Values& rows, int) {
      return attend_layer(*stage.device, 0, shape, rows, options);
    });
    CHECK_FALSE(is_all_finite(sequence.out));
  });
}

TEST_CASE("under a window, only the tiles in it are planned, and only true siblings share them") {
  // Blocks of one tile, after one of state, and in the second column. Block 0 stands for those
  // freed.
  const std::vector<BlockId> tables{9, 1, 0, 1, 0, 1, 3, 1, 4, 1, 5,   // Row 0
                                    9, 1, 0, 1, 0, 1, 6, 1, 7, 1, 8,   // Row 1
                                    9, 2, 0, 2, 0, 2, 3, 2, 4, 2, 2};  // Row 2
  const std::vector<Segment> segments{{0, 1, 530, 0}, {1, 1, 530, 11}, {2, 1, 530, 22}};
  const KvLayer layer{{3, 1, 16}, {1, 0}};
  cpu::AttentionPlan plan({128, 8192, {1, 2}}, layer, {10, 3, 3, 1024});
  plan.make(segments, tables.data(), {.window = 200});
  REQUIRE(plan.bundles().size() == 2);
  CHECK(plan.bundles()[0].queries.size() == 6);
  CHECK(plan.bundles()[0].shared_tiles == 4);
  CHECK(plan.bundles()[0].tiles.first == 2);
  CHECK(plan.bundles()[1].rows->row == 1);
  CHECK(plan.most_tiles() == 3);
}

/// A row of input is the queries, and then the latent.
struct LatentLayer {
  AttentionShape shape;
  int rank;
  Values frequencies = random_values(4, 2);
  NormSpec norm{NormKind::rms, 0.01F, random_values(rank, 3, 0.5F)};

  int width() const { return shape.query_width() + shape.head_size; }

  /// A block has room for each latent once, and no more.
  CacheShape cache(DType dtype) const {
    return {16, shape.head_size * size_of(dtype) * 16, {1, 1}, {{shape}}};
  }

  Values inputs(unsigned seed) const {
    Values in = random_values(positions * width(), seed);
    for (int at = 0; at < std::ssize(in); ++at) {
      if (at % width() >= shape.query_width() + 8 + rank) in[at] = 0;
    }
    return in;
  }

  PagedStage::Op load(Device& device) const {
    return [this, &device, loaded = device.load_norm(norm),
            rope = device.load_rope({frequencies, 512})](const Values& in, int rows) {
      const int size = shape.query_width();
      const Buffer queries = make_buffer(device, columns_of(in, width(), 0, size), size);
      const Buffer latents =
          make_buffer(device, columns_of(in, width(), size, shape.head_size), shape.head_size);
      const Buffer out = device.allocate(rows, size);
      device.store_latents(queries, latents, loaded, rope, 0, rows);
      device.attend(queries, 0, {0.125F}, out, rows);
      return device.read(out, rows);
    };
  }

  /// What a plain layer would have to store.
  Values plain_qkv(Values in) const {
    const int first = shape.query_width() + 8;
    const std::vector<Expected> normed = normalize(columns_of(in, width(), first, rank), norm);
    for (int at = 0; at < positions * rank; ++at)
      in[at / rank * width() + first + at % rank] = static_cast<float>(normed[at].value);
    // As a shared layer, whose rows are only queries, with the latent as one more head.
    in = rotate(in, {shape.num_heads + 1, 0, shape.head_size, KvKind::shared}, frequencies);
    return qkv_of_latents(columns_of(in, width(), 0, shape.query_width()),
                          columns_of(in, width(), shape.query_width(), shape.head_size),
                          shape.head_size);
  }
};

TEST_CASE("latent attention matches float64, with the same bits for any chunks and company") {
  const auto [heads, size, rank] =
      GENERATE(table<int, int, int>({{5, 48, 27}, {50, 16, 8}, {1, 576, 568}}));
  const DType dtype = GENERATE(DType::f16, DType::f32);
  CAPTURE(heads, size, dtype);
  const LatentLayer layer{{heads, 1, size, KvKind::latent}, rank};
  const Values in = layer.inputs(1);
  const Values qkv = layer.plain_qkv(in);
  std::vector<Expected> last = attend_row(qkv, {heads, 1, size}, 0, positions - 1);
  // In f16 a value of up to 2 is rounded, and the keys' roundings change its share by less.
  for (Expected& each : last) each.tolerance += 4 * rounding_of(dtype);
  on_every_target([&] {
    PagedStage alone(layer.cache(dtype), {1, dtype});
    PagedSequence whole = alone.add(in, layer.width());
    alone.step({{&whole, positions}}, layer.load(*alone.device));
    check_close({whole.out.end() - std::ssize(last), whole.out.end()}, last);

    PagedStage stage(layer.cache(dtype), {3, dtype});
    const PagedStage::Op op = layer.load(*stage.device);
    PagedSequence chunked = stage.add(in, layer.width());
    PagedSequence other = stage.add(layer.inputs(2), layer.width());
    for (const int rows : {5, 1, 130, 1, 32}) stage.step({{&other, 1}, {&chunked, rows}}, op);
    stage.step({{&chunked, 1}}, op);
    CHECK(same_bits(chunked.out, whole.out));
  });
}

TEST_CASE("a latent that is not finite reaches the rows that see it, and no other") {
  const LatentLayer layer{{2, 1, 16, KvKind::latent}, 8};
  Values in = layer.inputs(1);
  in[5 * layer.width() + 32 + GENERATE(1, 12)] = INFINITY;
  on_every_target([&] {
    PagedStage stage(layer.cache(DType::f16), {1});
    PagedSequence sequence = stage.add(in, layer.width());
    stage.step({{&sequence, 7}}, layer.load(*stage.device));
    CHECK(is_all_finite(std::span(sequence.out).first(5 * 32)));
    for (const float value : std::span(sequence.out).last(2 * 32)) CHECK(std::isnan(value));
  });
}

}  // namespace
}  // namespace troupe::test
