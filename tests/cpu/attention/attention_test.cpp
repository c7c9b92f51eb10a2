#include <array>

#include "cpu/attention/attention_plan.hpp"
#include "tests/cpu/helpers.hpp"

namespace troupe::test {
namespace {

constexpr int layer = 1;
constexpr int num_blocks = 64;

/// Of each of two layers.
struct LayerShape : AttentionShape {
  int block_size;
};

struct Sequence {
  Values qkv;  ///< [positions, qkv_width]
  std::vector<BlockId> blocks;
  int computed = 0;
  Values out;  ///< [computed, heads * head size]
};

/// Multiples of 1/64, which f16 holds exactly, in blocks scattered by `placement`. Sequences whose
/// placements differ only in the lowest bit have no block in common.
Sequence make_sequence(const LayerShape& shape, int length, unsigned seed, int placement = 0) {
  Sequence sequence{random_values(length * shape.qkv_width(), seed, 128)};
  for (float& value : sequence.qkv) value = std::round(value) / 64;
  for (int block = 0; block * shape.block_size < length; ++block) {
    sequence.blocks.push_back((block * 22 + placement) % num_blocks);
  }
  return sequence;
}

struct Chunk {
  Sequence* sequence;
  int rows;
};

class Stage {
 public:
  Stage(const LayerShape& shape, CpuOptions cpu, int window = 0)
      : device(make_cpu_device(cpu)), shape_(shape), options_{0.125F, window} {
    device->reserve(uniform_cache(shape, 2, shape.block_size, cpu.kv_dtype),
                    {num_blocks, 1024, 8, 1024});
  }

  /// Runs the next rows of each sequence as one step. Returns the rotated rows.
  Values step(const std::vector<Chunk>& chunks, std::optional<Rope> rope = std::nullopt,
              std::optional<HeadNorms> norms = std::nullopt) {
    const int width = shape_.qkv_width();
    const int out_width = shape_.num_heads * shape_.head_size;
    const Values rows = upload(chunks);
    const int count = static_cast<int>(rows.size()) / width;
    const Buffer qkv = make_buffer(*device, rows, width);
    const Buffer out = device->allocate(count, out_width);
    device->rope_and_store(qkv, norms, rope, layer, count);
    device->attend(qkv, layer, options_, out, count);
    const Values results = device->read(out, count);
    auto next = results.begin();
    for (const auto& [sequence, taken] : chunks) {
      sequence->out.insert(sequence->out.end(), next, next + taken * out_width);
      sequence->computed += taken;
      next += taken * out_width;
    }
    return device->read(qkv, count);
  }

  std::unique_ptr<Device> device;

 private:
  Values upload(const std::vector<Chunk>& chunks) const {
    Values rows;
    std::vector<std::int32_t> positions;
    std::vector<Segment> segments;
    std::vector<BlockId> tables;
    for (const auto& [sequence, count] : chunks) {
      segments.push_back({static_cast<int>(positions.size()), count, sequence->computed,
                          static_cast<int>(tables.size())});
      for (int row = 0; row < count; ++row) positions.push_back(sequence->computed + row);
      tables.insert(tables.end(), sequence->blocks.begin(), sequence->blocks.end());
      const auto first = sequence->qkv.begin() + sequence->computed * shape_.qkv_width();
      rows.insert(rows.end(), first, first + count * shape_.qkv_width());
    }
    device->upload({std::vector<TokenId>(positions.size()), positions, segments, tables});
    return rows;
  }

  LayerShape shape_;
  AttentionOptions options_;
};

Values row_of(const Sequence& sequence, int position) {
  const auto width = std::ssize(sequence.out) / sequence.computed;
  return {sequence.out.begin() + position * width, sequence.out.begin() + (position + 1) * width};
}

TEST_CASE("attention over scattered blocks matches float64") {
  const auto [shape, dtype, window] = GENERATE(table<LayerShape, DType, int>({
      {{{6, 2, 64}, 16}, DType::f16, 0},
      {{{2, 2, 96}, 32}, DType::f32, 0},
      {{{7, 1, 128}, 48}, DType::f16, 37},
      {{{3, 1, 80}, 16}, DType::f32, 150},
      {{{1, 1, 256}, 256}, DType::f16, 1},
      {{{50, 1, 16}, 16}, DType::f16, 20},
  }));
  CAPTURE(shape.num_heads, shape.head_size, window);
  const Sequence start = make_sequence(shape, 270, 1);
  const std::vector<int> positions{0, 1, 15, 16, 40, 127, 128, 129, 200, 256, 268, 269};
  std::vector<std::vector<Expected>> expected(positions.size());
  for (std::size_t index = 0; index < positions.size(); ++index) {
    expected[index] = attend_row(start.qkv, shape, window, positions[index]);
  }
  on_every_target([&, shape = shape, dtype = dtype, window = window] {
    Stage stage(shape, {2, dtype}, window);
    Sequence sequence = start;
    for (const int rows : {150, 119, 1}) stage.step({{&sequence, rows}});
    for (std::size_t index = 0; index < positions.size(); ++index) {
      CAPTURE(positions[index]);
      check_close(row_of(sequence, positions[index]), expected[index]);
    }
  });
}

TEST_CASE("attention has the same bits for any chunks, company, blocks and threads") {
  const auto [heads, window] = GENERATE(table<int, int>({{1, 0}, {3, 0}, {3, 140}, {7, 21}}));
  CAPTURE(heads, window);
  const LayerShape shape{{heads, 1, 48}, 16};
  const LayerShape wide_blocks{{heads, 1, 48}, 32};
  on_every_target([&, window = window] {
    Sequence whole = make_sequence(shape, 300, 1);
    Stage(shape, {1}, window).step({{&whole, 300}});

    Sequence alone = make_sequence(wide_blocks, 300, 1, 7);
    Stage decoding(wide_blocks, {3}, window);
    while (alone.computed < 300) decoding.step({{&alone, 1}});
    CHECK(same_bits(alone.out, whole.out));

    Sequence chunked = make_sequence(shape, 300, 1, 4);
    Sequence other = make_sequence(shape, 100, 2, 5);
    Stage mixed(shape, {2}, window);
    for (const int rows : {5, 100, 2, 30, 1, 113, 9, 40})
      mixed.step({{&other, 3}, {&chunked, rows}});
    CHECK(same_bits(chunked.out, whole.out));
  });
}

/// Has the first `shared` blocks of `parent`, and other contents in blocks of its own after them.
Sequence make_sibling(const Sequence& parent, const LayerShape& shape, int shared, int index) {
  const int positions = shared * shape.block_size;
  Sequence sibling = make_sequence(shape, positions + 2 * shape.block_size, 10 + index);
  std::copy_n(parent.qkv.begin(), positions * shape.qkv_width(), sibling.qkv.begin());
  std::copy_n(parent.blocks.begin(), shared, sibling.blocks.begin());
  sibling.blocks[shared] = 4 * index + 1;
  sibling.blocks[shared + 1] = 4 * index + 3;
  sibling.computed = positions;
  return sibling;
}

TEST_CASE("rows that read a shared prefix together get the bits that each gets alone") {
  const auto [heads, window, threads] =
      GENERATE(table<int, int, int>({{1, 0, 1}, {3, 0, 2}, {7, 0, 1}, {7, 150, 3}}));
  CAPTURE(heads, window, threads);
  const LayerShape shape{{heads, 1, 16}, 16};
  on_every_target([&, window = window, threads = threads] {
    Stage stage(shape, {threads}, window);
    Sequence parent = make_sequence(shape, 288, 1);
    stage.step({{&parent, 288}});
    std::vector<Sequence> alone;
    for (const int shared : {18, 16, 18, 9, 17, 16, 3, 18}) {
      const int index = static_cast<int>(alone.size());
      stage.step(
          {{&alone.emplace_back(make_sibling(parent, shape, shared, index)), 2 + 3 * index}});
    }
    std::vector<Sequence> together = alone;
    std::vector<Chunk> chunks;
    chunks.reserve(together.size());
    for (Sequence& sibling : together) chunks.push_back({&sibling, 1});
    for (int step = 0; step < 2; ++step) stage.step(chunks);
    for (std::size_t index = 0; index < alone.size(); ++index) {
      for (int step = 0; step < 2; ++step) stage.step({{&alone[index], 1}});
      CHECK(same_bits(together[index].out, alone[index].out));
    }
  });
}

TEST_CASE("siblings are planned to read their whole shared tiles once, and a stranger its own") {
  // Rows 0, 2 and 3 share two blocks of 128 positions. Row 1 shares none.
  const std::vector<BlockId> tables{7, 8, 1, 4, 5, 6, 7, 8, 2, 7, 8, 3};
  const std::vector<Segment> segments{
      {0, 1, 300, 0}, {1, 1, 300, 3}, {2, 1, 260, 6}, {3, 1, 383, 9}};
  cpu::AttentionPlan plan({.block_size = 128}, {{3, 1, 16}}, {num_blocks, 4, 4, 1024});
  plan.make(segments, tables.data(), {});
  REQUIRE(plan.bundles().size() == 2);
  CHECK(plan.bundles()[0].rows->row == 1);
  CHECK(plan.bundles()[0].queries.size() == 3);
  CHECK(plan.bundles()[1].queries.size() == 9);
  CHECK(plan.bundles()[1].shared_tiles == 2);
}

TEST_CASE("neither a block's last owner nor a later row affects a result") {
  const DType dtype = GENERATE(DType::f16, DType::f32, DType::fp8);
  const float poison = GENERATE(NAN, INFINITY);
  const LayerShape shape{{3, 1, 32}, 16};
  on_every_target([&] {
    Sequence clean = make_sequence(shape, 32, 1);
    Stage(shape, {1, dtype}).step({{&clean, 19}});

    Stage stage(shape, {1, dtype});
    Sequence stale = make_sequence(shape, 32, 1);
    std::ranges::fill(stale.qkv, poison);
    stage.step({{&stale, 32}});
    Sequence reused = make_sequence(shape, 32, 1);
    std::fill(reused.qkv.begin() + 19 * shape.qkv_width(), reused.qkv.end(), poison);
    stage.step({{&reused, 20}});
    CHECK(same_bits(std::span(reused.out).first(clean.out.size()), clean.out));
  });
}

/// Multiplies the queries, keys and values of the positions from `first` on.
void scale_heads(Sequence& sequence, const LayerShape& shape, int first,
                 std::array<float, 3> factors) {
  for (int index = first * shape.qkv_width(); index < std::ssize(sequence.qkv); ++index) {
    const int head = index % shape.qkv_width() / shape.head_size - shape.num_heads;
    sequence.qkv[index] *= factors[head < 0 ? 0 : 1 + head / shape.num_kv_heads];
  }
}

TEST_CASE("an f16 cache holds keys and values of any size, through forks and reused blocks") {
  const float key_factor = GENERATE(1.0F, 0x1p40F, 0x1p-40F);
  const float value_factor = GENERATE(0x1p17F, 0x1p100F, 0x1p-30F);
  CAPTURE(key_factor, value_factor);
  const LayerShape shape{{4, 2, 32}, 16};
  on_every_target([&] {
    Sequence plain = make_sequence(shape, 150, 1);
    Stage(shape, {1}).step({{&plain, 150}});

    Stage stage(shape, {2});
    Sequence scaled = make_sequence(shape, 150, 1);
    scale_heads(scaled, shape, 0, {1 / key_factor, key_factor, value_factor});
    stage.step({{&scaled, 140}});
    stage.device->copy_blocks(std::vector<BlockCopy>{{scaled.blocks[8], 1}});
    scaled.blocks[8] = 1;
    while (scaled.computed < 150) stage.step({{&scaled, 1}});
    // Powers of two change no rounding.
    for (float& value : scaled.out) value /= value_factor;
    CHECK(same_bits(scaled.out, plain.out));

    Sequence reusing = make_sequence(shape, 150, 1);
    stage.step({{&reusing, 150}});
    CHECK(same_bits(reusing.out, plain.out));
  });
}

TEST_CASE("positions of very different sizes share an f16 cache") {
  const LayerShape shape{{2, 1, 16}, 16};
  Sequence start = make_sequence(shape, 40, 1);
  scale_heads(start, shape, 21, {1, 1, 0x1p20F});
  on_every_target([&] {
    Sequence exact = start;
    Stage(shape, {1, DType::f32}).step({{&exact, 40}});
    Sequence halved = start;
    Stage(shape, {1, DType::f16}).step({{&halved, 40}});
    CHECK(same_bits(halved.out, exact.out));
  });
}

TEST_CASE("one huge element leaves the rest of its head exact in an f16 cache, or gives NaN") {
  const LayerShape shape{{1, 1, 16}, 16};
  on_every_target([&] {
    Sequence held = make_sequence(shape, 1, 1);
    Sequence lost = held;
    held.qkv.back() = 0x1p26F;  // 2^32 times the least of the others.
    lost.qkv.back() = 0x1p50F;
    Stage(shape, {1}).step({{&held, 1}});
    Stage(shape, {1}).step({{&lost, 1}});
    CHECK(held.out == Values(held.qkv.end() - 16, held.qkv.end()));
    CHECK(std::isnan(lost.out.front()));
  });
}

TEST_CASE("a key or value that is not finite reaches the rows that see it, and no other") {
  const DType dtype = GENERATE(DType::f16, DType::f32);
  const float poison = GENERATE(NAN, INFINITY, -INFINITY);
  const int head = GENERATE(1, 2);
  const LayerShape shape{{1, 1, 16}, 16};
  constexpr int place = 120;
  constexpr int window = 20;
  on_every_target([&] {
    Sequence sequence = make_sequence(shape, 150, 1);
    sequence.qkv[place * shape.qkv_width() + head * shape.head_size + 3] = poison;
    Stage(shape, {1, dtype}, window).step({{&sequence, 150}});
    std::vector<int> spoilt;
    for (int position = 0; position < 150; ++position) {
      if (!is_all_finite(row_of(sequence, position))) spoilt.push_back(position);
    }
    REQUIRE(spoilt.size() == window);
    CHECK(spoilt.front() == place);
    CHECK(spoilt.back() == place + window - 1);
  });
}

TEST_CASE("rope rotates and scales queries and the keys that are stored, wholly or in part") {
  const float scale = GENERATE(1.0F, 0.5F);
  const Values frequencies = random_values(GENERATE(32, 19), 2);
  const LayerShape shape{{4, 2, 64}, 16};
  const Sequence start = make_sequence(shape, 40, 1);
  Values rotated = rotate(start.qkv, shape, frequencies);
  for (int index = 0; index < std::ssize(rotated); ++index) {
    const int head = index % shape.qkv_width() / shape.head_size;
    const bool is_value = head >= shape.num_heads + shape.num_kv_heads;
    if (!is_value && index % shape.head_size < 2 * std::ssize(frequencies)) rotated[index] *= scale;
  }
  std::vector<Expected> last_rows;
  // Two terms, each no larger than 2 and rounded four times at most.
  for (const float value : std::span(rotated).last(15 * shape.qkv_width())) {
    last_rows.push_back({value, 16 * rounding});
  }
  on_every_target([&] {
    Stage stage(shape, {2, DType::f32});
    const Rope rope = stage.device->load_rope({frequencies, 1024, scale});
    Sequence sequence = start;
    stage.step({{&sequence, 25}}, rope);
    check_close(stage.step({{&sequence, 15}}, rope), last_rows);
    check_close(row_of(sequence, 39), attend_row(rotated, shape, 0, 39));
  });
}

TEST_CASE("each query and key is normed before it is rotated, and no value is") {
  const LayerShape shape{{4, 2, 32}, 16};
  const NormSpec of_query{NormKind::rms, 0.01F, random_values(shape.head_size, 3)};
  const NormSpec of_key{NormKind::rms, 0.01F, random_values(shape.head_size, 4)};
  const Values frequencies = random_values(16, 2);
  const Sequence start = make_sequence(shape, 20, 1);
  Values normed = start.qkv;
  double norm_error = 0;
  for (int first = 0; first < std::ssize(normed); first += shape.head_size) {
    const int head = first % shape.qkv_width() / shape.head_size;
    if (head >= shape.num_heads + shape.num_kv_heads) continue;
    const Values elements(normed.begin() + first, normed.begin() + first + shape.head_size);
    int at = first;
    for (const Expected& each : normalize(elements, head < shape.num_heads ? of_query : of_key)) {
      normed[at++] = static_cast<float>(each.value);
      norm_error = std::max(norm_error, each.tolerance);
    }
  }
  const Values rotated = rotate(normed, shape, frequencies);
  std::vector<Expected> expected;
  expected.reserve(rotated.size());
  // Two terms, each no larger than the root of the head size and rounded five times at most.
  for (const float value : rotated) expected.push_back({value, 2 * norm_error + 60 * rounding});
  on_every_target([&] {
    Stage stage(shape, {2, DType::f32});
    const Rope rope = stage.device->load_rope({frequencies, 1024});
    const HeadNorms norms{stage.device->load_norm(of_query), stage.device->load_norm(of_key)};
    Sequence sequence = start;
    const Values rows = stage.step({{&sequence, 20}}, rope, norms);
    check_close(rows, expected);
    check_close(row_of(sequence, 19), attend_row(rows, shape, 0, 19));
  });
}

TEST_CASE("values may be normed too, and queries grow with their position") {
  const LayerShape shape{{2, 1, 16}, 16};
  const NormSpec ones{NormKind::rms, 0.01F, Values(16, 1)};
  const NormSpec of_value{NormKind::rms, 0.01F, random_values(16, 3)};
  const Sequence start = make_sequence(shape, 20, 1);
  std::vector<Expected> expected;
  for (int head = 0; head < 20 * 4; ++head) {
    const Values elements(&start.qkv[head * 16], &start.qkv[head * 16] + 16);
    const int periods = head / 4 / 6;
    const double growth = head % 4 < 2 ? 1 + 0.5 * std::log(1 + periods) : 1;
    for (const auto [value, tolerance] : normalize(elements, head % 4 == 3 ? of_value : ones))
      expected.push_back({growth * value, 2 * growth * tolerance});
  }
  on_every_target([&] {
    Stage stage(shape, {2, DType::f32});
    Device& device = *stage.device;
    const Rope rope = device.load_rope({{0}, 1024, 1, 0.5F, 6});
    const Norm norm = device.load_norm(ones);
    Sequence sequence = start;
    const Values rows =
        stage.step({{&sequence, 20}}, rope, {{norm, norm, device.load_norm(of_value)}});
    check_close(rows, expected);
    check_close(row_of(sequence, 19), attend_row(rows, shape, 0, 19));
  });
}

TEST_CASE("a fork goes on from a copied block after the original is discarded") {
  // Blocks of 2 KiB, so that neighbours share a page, and of 32 KiB.
  const LayerShape shape = GENERATE(LayerShape{{1, 1, 16}, 16}, LayerShape{{4, 4, 64}, 16});
  Sequence whole = make_sequence(shape, 30, 1);
  Stage(shape, {1}).step({{&whole, 30}});

  Stage stage(shape, {2});
  Sequence fork = make_sequence(shape, 30, 1);
  fork.blocks = {0, 1};
  stage.step({{&fork, 21}});
  stage.device->copy_blocks(std::vector<BlockCopy>{{1, 5}});
  stage.device->discard_blocks(std::vector{1, 2, 3, 4, 6});
  fork.blocks = {0, 5};
  stage.step({{&fork, 9}});
  CHECK(same_bits(fork.out, whole.out));
}

}  // namespace
}  // namespace troupe::test
