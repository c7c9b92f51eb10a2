#include "tests/cpu/paged_stage.hpp"
#include "tests/support/fp8_references.hpp"

namespace troupe::test {
namespace {

/// One layer, at the end of blocks that held NaN.
class Fp8Stage : public PagedStage {
 public:
  explicit Fp8Stage(const AttentionShape& shape, int threads = 1, int block_size = 16)
      : PagedStage(cache_for(shape, block_size), {threads, DType::fp8}),
        shape_(shape),
        norm_(device->load_norm({NormKind::rms, 0.01F, Values(8, 1)})),
        rope_(device->load_rope({Values((shape.head_size - 8) / 2), 512})) {}

  /// A row of `qkv` has a key and a value, which for a latent layer are the same.
  PagedSequence add(const Values& qkv) { return PagedStage::add(qkv, width()); }

  void run(const Chunks& chunks) {
    step(chunks, [this](const Values& in, int rows) {
      const Buffer qkv =
          make_buffer(*device, columns_of(in, width(), 0, shape_.qkv_width()), shape_.qkv_width());
      const Buffer out = device->allocate(rows, shape_.query_width());
      if (shape_.kind == KvKind::latent) {
        const Values latents = columns_of(in, width(), shape_.query_width(), shape_.head_size);
        device->store_latents(qkv, make_buffer(*device, latents, shape_.head_size), norm_, rope_, 0,
                              rows);
      } else {
        device->rope_and_store(qkv, std::nullopt, std::nullopt, 0, rows);
      }
      device->attend(qkv, 0, options, out, rows);
      return device->read(out, rows);
    });
  }

  Values run_whole(const Values& qkv) {
    PagedSequence sequence = add(qkv);
    run({{&sequence, static_cast<int>(qkv.size()) / width()}});
    return sequence.out;
  }

  AttentionOptions options{0.125F};

 private:
  static CacheShape cache_for(const AttentionShape& shape, int block_size) {
    const std::int64_t bytes = shape.kv_bytes(DType::fp8) * block_size;
    const std::int64_t block_bytes = round_up(bytes, 256);
    return {block_size, block_bytes, {1, 1}, {{shape, {0, block_bytes - bytes}}}};
  }

  int width() const { return shape_.query_width() + 2 * shape_.num_kv_heads * shape_.head_size; }

  AttentionShape shape_;
  Norm norm_;
  Rope rope_;
};

AttentionShape as_own(AttentionShape shape) {
  shape.kind = KvKind::own;
  return shape;
}

Values exact_fp8_rows(const AttentionShape& shape, int rows, unsigned seed) {
  const int size = shape.head_size;
  if (shape.kind != KvKind::latent) return fp8_heads(rows * shape.qkv_width() / size, size, seed);
  return qkv_of_latents(fp8_heads(rows * shape.num_heads, size, seed),
                        fp8_latents(rows, size, seed + 1), size);
}

TEST_CASE("an fp8 cache takes a byte for each element, and two for each scale") {
  CHECK(uniform_cache({32, 8, 128}, 1, 16, DType::fp8).block_bytes == 16 * 8 * 2 * (128 + 2));
  CHECK(uniform_cache({8, 1, 576, KvKind::latent}, 1, 16, DType::fp8).block_bytes ==
        16 * (576 + 4));
}

TEST_CASE("attention over what fp8 holds exactly matches float64, in every kind of layer") {
  const auto [shape, block_size, window, has_sinks] =
      GENERATE(table<AttentionShape, int, int, bool>({
          {{6, 2, 64}, 16, 0, false},
          {{7, 1, 80}, 48, 37, false},
          {{4, 2, 16}, 32, 140, true},
          {{1, 1, 640}, 16, 0, false},
          {{5, 1, 48, KvKind::latent}, 16, 0, false},
          {{1, 1, 640, KvKind::latent}, 32, 0, false},
      }));
  CAPTURE(shape.num_heads, shape.head_size, window);
  const Values qkv = exact_fp8_rows(shape, 170, 1);
  const Values sinks = has_sinks ? random_values(shape.num_heads, 2, 4) : Values();
  on_every_target([&, shape = shape, block_size = block_size, window = window] {
    Fp8Stage stage(shape, 2, block_size);
    stage.options.window = window;
    if (!sinks.empty()) stage.options.sinks = stage.device->load_vector(sinks);
    PagedSequence sequence = stage.add(qkv);
    for (const int rows : {37, 1, 131, 1}) stage.run({{&sequence, rows}});
    for (const int position : {0, 15, 16, 37, 127, 128, 168, 169}) {
      CAPTURE(position);
      const auto first = sequence.out.begin() + position * shape.query_width();
      check_close({first, first + shape.query_width()},
                  attend_row(qkv, as_own(shape), window, position, sinks));
    }
  });
}

TEST_CASE("fp8 rounds a head of any size by half a step at most, and never saturates") {
  const float size = GENERATE(1e-30F, 1.0F, 500.0F, 7e4F, 1e30F);
  const AttentionShape shape{1, 1, 64};
  Values qkv = random_values(40 * 192, 1);
  std::vector<Expected> expected;
  for (auto row = qkv.begin(); row != qkv.end(); row += 192) {
    for (int at = 0; at < 64; ++at) row[128 + at] *= std::ldexp(size, -(at % 14));
    std::ranges::copy(rounded_to_fp8({row + 128, 64}), std::back_inserter(expected));
  }
  on_every_target([&] {
    Fp8Stage stage(shape);
    stage.options.window = 1;
    check_close(stage.run_whole(qkv), expected);
  });
}

TEST_CASE("an fp8 cache gives the same bits for any chunks, company, blocks, forks and threads") {
  const auto [shape, window] = GENERATE(table<AttentionShape, int>(
      {{{3, 1, 48}, 0}, {{14, 2, 16}, 21}, {{5, 1, 32, KvKind::latent}, 0}}));
  const Values qkv = random_values(200 * as_own(shape).qkv_width(), 1);
  on_every_target([&, shape = shape, window = window] {
    Fp8Stage alone(shape, 1, 32);
    Fp8Stage stage(shape, 3);
    alone.options.window = stage.options.window = window;
    const Values whole = alone.run_whole(qkv);

    PagedSequence parent = stage.add(qkv);
    PagedSequence other = stage.add(random_values(qkv.size(), 2, 1000));
    for (const int rows : {5, 1, 130, 1, 30}) stage.run({{&other, 3}, {&parent, rows}});
    PagedSequence fork = parent;
    const int partial = 1 + parent.computed / 16;
    std::ranges::copy(stage.take_blocks(3), fork.table.begin() + partial);
    stage.device->copy_blocks(std::vector<BlockCopy>{{parent.table[partial], fork.table[partial]}});
    while (fork.computed < 200) stage.run({{&parent, 1}, {&fork, 1}});
    CHECK(same_bits(parent.out, whole));
    CHECK(same_bits(fork.out, whole));
  });
}

TEST_CASE("what fp8 cannot hold reaches the rows that see it as NaN, and no other") {
  // The last two are too large for any scale, and ten powers of ten above the rest of their head.
  const auto [poison, count] =
      GENERATE(table<float, int>({{NAN, 1}, {-INFINITY, 1}, {1e37F, 16}, {0x1p50F, 1}}));
  const int head = GENERATE(1, 2);
  Values qkv = random_values(150 * 48, 1);
  std::fill_n(&qkv[120 * 48 + head * 16], count, poison);
  on_every_target([&] {
    Fp8Stage stage({1, 1, 16});
    stage.options.window = 20;
    const Values out = stage.run_whole(qkv);
    CHECK(is_all_finite(std::span(out).first(120 * 16)));
    CHECK(std::ranges::all_of(std::span(out).subspan(120 * 16, 20 * 16),
                              [](float value) { return std::isnan(value); }));
    CHECK(is_all_finite(std::span(out).last(10 * 16)));
  });
}

}  // namespace
}  // namespace troupe::test
