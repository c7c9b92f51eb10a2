#include <functional>

#include "model/device/chunk_upload.hpp"
#include "tests/gpu/bench.hpp"
#include "tests/support/fp8_references.hpp"

namespace troupe::test {
namespace {

constexpr int layer = 1;
constexpr int num_blocks = 256;

/// For sequences 0 to 3.
BlockId block_of(int sequence, int index) {
  return (index * 4 + sequence) * 37 % num_blocks;
}

struct PagedShape : AttentionShape {
  int block_size = 16;
  bool is_fp8 = false;
};

/// Sequence s takes its position p from row p + s of `qkv`, so that no two are alike.
class Stage {
 public:
  Stage(DType dtype, const PagedShape& shape, const Values& qkv, int window = 0, RopeSpec rope = {},
        const std::vector<NormSpec>& head_norms = {}, BlockId first_block = 0)
      : device(make_gpu(dtype, shape.is_fp8)),
        shape_(shape),
        first_block_(first_block),
        options_{0.125F, window},
        input_(load_input(*device, qkv, shape.qkv_width())),
        out_(device->allocate(input_.rows, shape.num_heads * shape.head_size)) {
    rope.max_positions = input_.rows;
    if (!rope.inverse_frequencies.empty()) rope_ = device->load_rope(rope);
    if (!head_norms.empty()) {
      norms_ = HeadNorms{device->load_norm(head_norms[0]), device->load_norm(head_norms[1])};
    }
    device->reserve(uniform_cache(shape, layer + 1, shape.block_size, device->kv_dtype()),
                    {first_block + num_blocks, input_.rows, 4, input_.rows});
  }

  void store(const std::vector<Chunk>& chunks) {
    const auto block = [&](int sequence, int index) {
      return first_block_ + block_of(sequence, index);
    };
    rows_ = upload_chunks(*device, chunks, shape_.block_size, std::plus(), block);
    device->embed(input_.table, std::nullopt, input_.buffer, rows_);
    device->rope_and_store(input_.buffer, norms_, rope_, layer, rows_);
  }

  Values attend(const std::vector<Chunk>& chunks) {
    store(chunks);
    device->attend(input_.buffer, layer, options_, out_, rows_);
    return device->read(out_, rows_);
  }

  Values stored_rows() const { return device->read(input_.buffer, rows_); }

  std::unique_ptr<Device> device;

 private:
  PagedShape shape_;
  BlockId first_block_;  ///< Those before it stay unused.
  AttentionOptions options_;
  Input input_;
  Buffer out_;
  std::optional<HeadNorms> norms_;
  std::optional<Rope> rope_;
  int rows_ = 0;
};

Values random_qkv(const AttentionShape& shape, int rows) {
  return exact_values(rows * shape.qkv_width(), 1, 2);
}

/// Tensor cores take each share rounded to 16 bits, and no value is larger than 2.
std::vector<Expected> attention_of(const std::vector<Chunk>& chunks, const Values& qkv,
                                   const AttentionShape& shape, int window, DType dtype) {
  std::vector<Expected> results;
  for (const Chunk& chunk : chunks) {
    const Values own(qkv.begin() + chunk.sequence * shape.qkv_width(), qkv.end());
    const int end = chunk.first_position + chunk.rows;
    for (int position = chunk.first_position; position < end; ++position) {
      for (const auto& [value, tolerance] : attend_row(own, shape, window, position)) {
        results.push_back(rounded({value, tolerance + 2 * rounding_of(dtype)}, dtype));
      }
    }
  }
  return results;
}

TEST_CASE("prefill, mixed and decode steps over scattered blocks match float64") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const int head_size = GENERATE(64, 96, 128, 256);
  const auto [heads, kv_heads, block_size, window] =
      GENERATE(table<int, int, int, int>({{4, 4, 16, 0}, {6, 2, 32, 37}, {7, 1, 48, 0}}));
  CAPTURE(dtype, head_size, heads, window);
  const PagedShape shape{{heads, kv_heads, head_size}, block_size};
  const Values qkv = random_qkv(shape, 160);
  Stage stage(dtype, shape, qkv, window);
  stage.store({{0, 0, 125}, {2, 0, 31}});
  const std::vector<std::vector<Chunk>> steps{{{1, 0, 35}, {0, 125, 6}},
                                              {{2, 31}, {1, 35, 2}, {3, 0}},
                                              {{0, 131}, {3, 1}, {1, 37}, {2, 32}}};
  for (const std::vector<Chunk>& step : steps) {
    CAPTURE(step.size());
    check_close(stage.attend(step), attention_of(step, qkv, shape, window, dtype));
  }
}

TEST_CASE("head sizes that have no fast path match float64") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const auto [shape, window] = GENERATE(table<PagedShape, int>(
      {{{{6, 2, 8}}, 3}, {{{2, 2, 80}, 48}, 0}, {{{2, 1, 512}}, 21}, {{{1, 1, 768}, 32}, 0}}));
  CAPTURE(dtype, shape.head_size);
  const Values qkv = random_qkv(shape, 80);
  Stage stage(dtype, shape, qkv, window);
  stage.store({{0, 0, 61}});
  for (const std::vector<Chunk>& step :
       {std::vector<Chunk>{{1, 0, 18}, {0, 61, 6}, {3, 0}}, {{0, 67}, {3, 1}, {1, 18}}}) {
    check_close(stage.attend(step), attention_of(step, qkv, shape, window, dtype));
  }
}

TEST_CASE("every kernel matches float64 on what an fp8 cache holds exactly") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const auto [shape, window] = GENERATE(table<PagedShape, int>({{{{6, 2, 64}, 16, true}, 0},
                                                                {{{2, 2, 96}, 48, true}, 37},
                                                                {{{6, 2, 8}, 16, true}, 3},
                                                                {{{2, 1, 512}, 32, true}, 0}}));
  CAPTURE(dtype, shape.head_size);
  const Values qkv = fp8_heads(80 * shape.qkv_width() / shape.head_size, shape.head_size, 1);
  Stage stage(dtype, shape, qkv, window);
  stage.store({{0, 0, 61}});
  for (const std::vector<Chunk>& step :
       {std::vector<Chunk>{{1, 0, 18}, {0, 61, 6}, {3, 0}}, {{0, 67}, {3, 1}, {1, 18}}}) {
    check_close(stage.attend(step), attention_of(step, qkv, shape, window, dtype));
  }
}

TEST_CASE("fp8 rounds a head of any size by half a step at most, and never saturates") {
  const auto [dtype, size] = GENERATE(table<DType, float>(
      {{DType::bf16, 0x1p-80F}, {DType::bf16, 0x1p100F}, {DType::f16, 1}, {DType::f16, 65504}}));
  CAPTURE(dtype, size);
  const PagedShape shape{{1, 1, 64}, 16, true};
  Values qkv = exact_values(20 * 192, 1);
  std::vector<Expected> expected;
  for (auto row = qkv.begin(); row != qkv.end(); row += 192) {
    for (int at = 0; at < 64; ++at) row[128 + at] *= std::ldexp(1.0F, std::ilogb(size) - at % 14);
    if (row == qkv.begin()) row[128] = size;
    std::ranges::copy(rounded_to_fp8({row + 128, 64}), std::back_inserter(expected));
  }
  for (Expected& each : expected) each.tolerance *= 1 + 64 * rounding_of(dtype);
  check_close(Stage(dtype, shape, qkv, 1).attend({{0, 0, 20}}), expected);
}

// It takes over 4 GB, so it runs only when its tag is named.
TEST_CASE("blocks more than 2^32 bytes into the cache match float64", "[.large]") {
  const PagedShape shape{{4, 4, 64}};
  const std::int64_t block_bytes =
      uniform_cache(shape, layer + 1, shape.block_size, DType::f16).block_bytes;
  const Values qkv = random_qkv(shape, 80);
  Stage stage(DType::f16, shape, qkv, 0, {}, {}, (std::int64_t{1} << 32) / block_bytes);
  for (const std::vector<Chunk>& step : {std::vector<Chunk>{{0, 0, 70}}, {{0, 70}, {1, 0}}}) {
    check_close(stage.attend(step), attention_of(step, qkv, shape, 0, DType::f16));
  }
}

TEST_CASE("the heads that need the most shared memory for their tile match float64") {
  const PagedShape shape{{4, 1, GENERATE(128, 144, 256, 288, 512, 576)}};
  CAPTURE(shape.head_size);
  const Values qkv = random_qkv(shape, 100);
  Stage stage(DType::f16, shape, qkv);
  stage.store({{0, 0, 68}});
  check_close(stage.attend({{0, 68, 32}}), attention_of({{0, 68, 32}}, qkv, shape, 0, DType::f16));
}

TEST_CASE("narrow heads, wide groups and the smallest window match float64") {
  const auto [shape, window] = GENERATE(
      table<PagedShape, int>({{{{20, 1, 16}}, 0}, {{{16, 1, 32}}, 1}, {{{9, 1, 32}, 256}, 20}}));
  CAPTURE(shape.num_heads, window);
  const Values qkv = random_qkv(shape, 80);
  Stage stage(DType::f16, shape, qkv, window);
  for (const std::vector<Chunk>& step : {std::vector<Chunk>{{0, 0, 70}}, {{0, 70}, {1, 0}}}) {
    check_close(stage.attend(step), attention_of(step, qkv, shape, window, DType::f16));
  }
}

TEST_CASE("a long context beside a short one matches float64") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const int window = GENERATE(0, 1100);
  CAPTURE(dtype, window);
  const PagedShape shape{{3, 1, 64}, 48};
  const Values qkv = random_qkv(shape, 2110);
  Stage stage(dtype, shape, qkv, window);
  stage.store({{0, 0, 2100}, {1, 0, 4}});
  for (const std::vector<Chunk>& step : {std::vector<Chunk>{{1, 4}, {0, 2100}}, {{0, 2101, 3}}}) {
    check_close(stage.attend(step), attention_of(step, qkv, shape, window, dtype));
  }
}

TEST_CASE("scores that far outgrow the earlier ones match float64") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const PagedShape shape{{1, 1, 64}};
  Values qkv = random_qkv(shape, 400);
  for (int position = 0; position < 400; ++position) {
    for (float& key : std::span(qkv).subspan(position * shape.qkv_width() + 64, 64)) {
      key = std::ldexp(key, position / 70);
    }
  }
  Stage stage(dtype, shape, qkv);
  for (const Chunk& chunk : {Chunk{0, 0, 399}, Chunk{0, 399}}) {
    check_close(stage.attend({chunk}), attention_of({chunk}, qkv, shape, 0, dtype));
  }
}

// Among random values, one position of a thousand is lost in the rounding.
TEST_CASE("every position in a row's window counts once, and no other") {
  const int window = GENERATE(0, 64, 777);
  const PagedShape shape{{1, 1, 64}, 32};
  const int length = 2100;
  Values qkv(length * shape.qkv_width());
  for (int at = 0; at < length; ++at) qkv[at * shape.qkv_width() + 128 + at % 64] = 1;
  Stage stage(DType::f16, shape, qkv, window);
  stage.store({{0, 0, length}});
  std::vector<Chunk> steps{{0, 1500, 70}};
  // Lengths that just fill a device's splits, and that just overflow them.
  for (int edge = 256; edge < length; edge += 256)
    steps.insert(steps.end(), {{0, edge - 1}, {0, edge}});
  for (const Chunk& chunk : steps) {
    CAPTURE(window, chunk.first_position);
    std::vector<Expected> expected;
    for (int position = chunk.first_position; position < chunk.first_position + chunk.rows;
         ++position) {
      for (const Expected& share : attend_row(qkv, shape, window, position)) {
        expected.push_back(rounded({share.value, 64 * rounding * share.value}, DType::f16));
      }
    }
    check_close(stage.attend({chunk}), expected);
  }
}

TEST_CASE("what a block's last owner left in it affects no result") {
  const PagedShape shape{{3, 1, 64}, 16, GENERATE(false, true)};
  Values qkv = shape.is_fp8 ? fp8_heads(64 * 5, 64, 1) : random_qkv(shape, 64);
  std::fill(qkv.begin() + 20 * shape.qkv_width(), qkv.end(), NAN);
  Stage stage(DType::bf16, shape, qkv);
  stage.store({{0, 0, 64}});
  for (const Chunk& chunk : {Chunk{0, 0, 20}, Chunk{0, 19}}) {
    check_close(stage.attend({chunk}), attention_of({chunk}, qkv, shape, 0, DType::bf16));
  }
}

TEST_CASE("a key or value that is not finite reaches the rows that see it, and no earlier one") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const int head = GENERATE(1, 2);
  const PagedShape shape{{1, 1, GENERATE(64, 80)}, 16, GENERATE(false, true)};
  const Values clean = shape.is_fp8 ? fp8_heads(24 * 3, shape.head_size, 1) : random_qkv(shape, 24);
  Values qkv = clean;
  qkv[20 * shape.qkv_width() + head * shape.head_size + 11] = -INFINITY;
  Stage stage(dtype, shape, qkv);
  const Values whole = stage.attend({{0, 0, 24}});
  const auto first_spoilt = whole.begin() + 20 * shape.head_size;
  check_close(Values(whole.begin(), first_spoilt),
              attention_of({{0, 0, 20}}, clean, shape, 0, dtype));
  CHECK(all_nan({first_spoilt, whole.end()}));
  for (const int position : {20, 21, 22, 23}) CHECK(all_nan(stage.attend({{0, position}})));
}

TEST_CASE("rope rotates queries and the keys that are stored, wholly or in part") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const Values frequencies = random_values(GENERATE(32, 19), 2);
  CAPTURE(dtype, frequencies.size());
  const PagedShape shape{{4, 2, 64}};
  const Values qkv = random_qkv(shape, 40);
  const Values rotated = rotate(qkv, shape, frequencies);
  Stage stage(dtype, shape, qkv, 0, {frequencies});
  stage.store({{0, 0, 39}});
  const Values attended = stage.attend({{0, 39}});

  Values queries = stage.stored_rows();
  queries.resize(shape.num_heads * shape.head_size);
  std::vector<Expected> expected;
  for (const float value : std::span(rotated).last(shape.qkv_width()).first(queries.size())) {
    expected.push_back(rounded({value, 32 * rounding}, dtype));
  }
  check_close(queries, expected);

  // A score's 64 terms are about 1/6 each, and err at random by two roundings: under 4 in all.
  expected = attention_of({{0, 39}}, rotated, shape, 0, dtype);
  for (Expected& each : expected) each.tolerance += 4 * rounding_of(dtype);
  check_close(attended, expected);
}

TEST_CASE("queries and keys are normed by head, each with its own weight, before a scaled rope") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const int size = GENERATE(16, 96, 256, 512);
  CAPTURE(dtype, size);
  const PagedShape shape{{4, 2, size}};
  // An odd count pairs elements that different lanes norm, and leaves two that are not rotated.
  const RopeSpec rope{.inverse_frequencies = random_values(size / 2 - 1, 2), .scale = 1.5F};
  const std::vector<NormSpec> norms{{NormKind::rms, 0.01F, random_values(size, 3, 0.5F)},
                                    {NormKind::rms, 0.01F, random_values(size, 4, 0.5F)}};
  const Values qkv = random_qkv(shape, 20);
  Values normed = qkv;
  for (int first = 0; first < std::ssize(qkv); first += size) {
    const int head = first % shape.qkv_width() / size;
    if (head >= shape.num_heads + shape.num_kv_heads) continue;
    const std::vector<Expected> unit =
        normalize(Values(&qkv[first], &qkv[first] + size), norms[head < shape.num_heads ? 0 : 1]);
    for (int at = 0; at < size; ++at) {
      normed[first + at] = unit[at].value * (at < size - 2 ? rope.scale : 1);
    }
  }
  const Values rotated = rotate(normed, shape, rope.inverse_frequencies);
  Stage stage(dtype, shape, qkv, 0, rope, norms);
  const Values attended = stage.attend({{0, 0, 20}});

  // Both elements of a pair, each under 2, are rounded between the norm and the rotation.
  const Values stored = stage.stored_rows();
  Values queries;
  std::vector<Expected> expected;
  for (int at = 0; at < std::ssize(qkv); ++at) {
    if (at % shape.qkv_width() >= shape.num_heads * size) continue;
    queries.push_back(stored[at]);
    expected.push_back(rounded({rotated[at], 4 * rounding_of(dtype)}, dtype));
  }
  check_close(queries, expected);

  expected = attention_of({{0, 0, 20}}, rotated, shape, 0, dtype);
  for (Expected& each : expected) each.tolerance += 4 * rounding_of(dtype);
  check_close(attended, expected);
}

/// With keys of zeros and values of ones, a row at position p gives (p + 1) / (p + 1 + e^sink).
TEST_CASE("a sink takes its share of each head's softmax once, and hides no overflow") {
  const AttentionShape shape{2, 1, GENERATE(64, 24)};
  const int size = shape.head_size;
  constexpr int rows = 300;
  Values qkv(rows * shape.qkv_width());
  for (int row = 0; row < rows; ++row) std::fill_n(&qkv[(4 * row + 3) * size], size, 1);
  // Token 1's first head gives its own key a score of minus infinity.
  qkv[4 * size] = -INFINITY;
  qkv[6 * size] = 1;
  const Values sinks{5, -1};
  const auto device = make_gpu(DType::f16);
  const Input input = load_input(*device, qkv, shape.qkv_width());
  const Buffer out = device->allocate(rows, shape.query_width());
  const AttentionOptions options{.sinks = device->load_vector(sinks)};
  device->reserve(uniform_cache(shape, 1, 16, DType::f16), {num_blocks, rows, 1, rows});
  const auto attend = [&](Chunk chunk, TokenId token) {
    const auto token_at = [=](int /*sequence*/, int /*position*/) { return token; };
    upload_chunks(*device, {&chunk, 1}, 16, token_at, block_of);
    device->embed(input.table, std::nullopt, input.buffer, chunk.rows);
    device->rope_and_store(input.buffer, std::nullopt, std::nullopt, 0, chunk.rows);
    device->attend(input.buffer, 0, options, out, chunk.rows);
    return device->read(out, chunk.rows);
  };
  for (const Chunk& chunk : {Chunk{0, 0, rows - 1}, Chunk{0, rows - 1}}) {
    std::vector<Expected> expected;
    for (int seen = chunk.first_position + 1; seen <= chunk.first_position + chunk.rows; ++seen) {
      for (const double sink : sinks)
        expected.insert(expected.end(), size, {seen / (seen + std::exp(sink)), 1e-5});
    }
    check_close(attend(chunk, 0), rounded(expected, DType::f16));
  }
  for (const int count : {1, 2}) CHECK(std::isnan(attend({1, 0, count}, 1).front()));
}

TEST_CASE("a latent that is not finite reaches the rows that see it, and no earlier one") {
  const auto device = make_gpu(DType::bf16, GENERATE(false, true));
  checks::Probe probe(*device);
  const AttentionShape shape{3, 1, 32, KvKind::latent};
  Values values = probe.random_values(checks::Probe::num_tokens * 32, 1);
  values[10 * 32 + GENERATE(1, 20)] = -INFINITY;  // The token at position 2.
  const checks::Input latents = probe.load_input(values);
  const checks::Input queries = probe.random_input(shape.qkv_width(), 1);
  const Buffer out = device->allocate(5, shape.query_width());
  const Norm norm = probe.load_rms_norm(24, 1e-6F);
  const Rope rope = device->load_rope({{1, 0.5F, 0.25F, 0.125F}, 5});
  const int own = probe.add_kv_layer(shape);
  probe.reserve();
  probe.upload({{0, 0, 5}});
  device->store_latents(probe.feed(queries), probe.feed(latents), norm, rope, own, 5);
  device->attend(queries.buffer, own, {}, out, 5);
  for (int position = 0; const Values& row : probe.read(out))
    CHECK((position++ < 2 ? all_finite(row) : all_nan(row)));
}

TEST_CASE("a sequence goes on from copies of its blocks after the originals are discarded") {
  const PagedShape shape = GENERATE(PagedShape{{1, 1, 16}}, PagedShape{{4, 4, 64}});
  Values qkv = random_qkv(shape, 40);
  // Sequence 1 finds its position 21 in row 22.
  std::copy_n(&qkv[21 * shape.qkv_width()], shape.qkv_width(), &qkv[22 * shape.qkv_width()]);
  Stage stage(DType::f16, shape, qkv);
  stage.store({{0, 0, 21}});
  stage.device->copy_blocks(
      std::vector<BlockCopy>{{block_of(0, 0), block_of(1, 0)}, {block_of(0, 1), block_of(1, 1)}});
  stage.device->discard_blocks(std::vector{block_of(0, 0), block_of(0, 1)});
  check_close(stage.attend({{1, 21}}), attention_of({{0, 21}}, qkv, shape, 0, DType::f16));
}

}  // namespace
}  // namespace troupe::test
