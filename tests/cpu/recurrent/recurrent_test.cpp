#include "core/support/arithmetic.hpp"
#include "tests/cpu/paged_stage.hpp"
#include "tests/support/recurrent_references.hpp"

namespace troupe::test {
namespace {

constexpr int length = 37;

/// Either op. A row of a scan's input is its qkv, and then its gates.
struct Recurrence {
  int in_width;
  int out_width;
  int num_units;
  int unit_floats;
  std::function<PagedStage::Op(Device&)> load;
  std::function<std::vector<Expected>(const Values&)> reference;

  /// The state starts late in the second block, and ends in a later one unless it is one unit.
  CacheShape cache() const {
    const std::int64_t unit_bytes = round_up(unit_floats * size_of(DType::f32), cache_alignment);
    const std::int64_t block_bytes = round_up((num_units / 2 + 2) * unit_bytes, 256);
    const StateLayer layer{num_units, unit_bytes, {1, block_bytes - unit_bytes}};
    return {16, block_bytes, {.state_width = 4}, {}, {layer}};
  }

  Values inputs(unsigned seed) const { return random_values(length * in_width, seed, 2); }

  /// In one step on one thread.
  Values run_whole(const Values& in) const {
    PagedStage stage(cache(), {1});
    PagedSequence sequence = stage.add(in, in_width);
    stage.step({{&sequence, length}}, load(*stage.device));
    return sequence.out;
  }
};

Recurrence convolution_of(ConvolutionShape shape, bool has_silu) {
  const int width = shape.channels;
  const ConvolutionSpec spec{shape, random_values(width * shape.taps, 1), random_values(width, 2),
                             has_silu};
  const auto load = [=](Device& device) {
    return [&device, width, loaded = device.load_convolution(spec)](const Values& in, int rows) {
      const Buffer out = device.allocate(rows, width);
      device.convolve(make_buffer(device, in, width), loaded, 0, out, rows);
      return device.read(out, rows);
    };
  };
  return {width, width, shape.num_units(), shape.unit_floats(), load, [=](const Values& in) {
            return convolve(in, spec);
          }};
}

ScanSpec random_scan(const ScanShape& shape) {
  ScanSpec spec{shape, random_values(shape.num_heads, 1), random_values(shape.num_heads, 2)};
  for (float& rate : spec.rate) rate = std::exp(2 * rate - 1);
  if (shape.kind == ScanKind::selective) spec.skip = random_values(shape.num_heads, 3);
  return spec;
}

Recurrence scan_of(const ScanSpec& spec) {
  const ScanShape shape = spec.shape;
  const int width = shape.qkv_width() + shape.gates_width();
  const auto qkv = [=](const Values& in) { return columns_of(in, width, 0, shape.qkv_width()); };
  const auto gates = [=](const Values& in) {
    return columns_of(in, width, shape.qkv_width(), shape.gates_width());
  };
  const auto load = [=](Device& device) {
    return [=, &device, loaded = device.load_scan(spec)](const Values& in, int rows) {
      const Buffer out = device.allocate(rows, shape.value_width());
      device.scan(make_buffer(device, qkv(in), shape.qkv_width()),
                  make_buffer(device, gates(in), shape.gates_width()), loaded, 0, out, rows);
      return device.read(out, rows);
    };
  };
  return {width,
          shape.value_width(),
          shape.num_heads,
          shape.unit_floats(),
          load,
          [=](const Values& in) { return scan(qkv(in), gates(in), spec); }};
}

Recurrence any_recurrence() {
  const int index = GENERATE(0, 1, 2, 3, 4, 5, 6, 7);
  UNSCOPED_INFO("recurrence " << index);
  return std::vector{convolution_of({24, 2}, false),
                     convolution_of({1101, 4}, true),
                     convolution_of({64, 8}, true),
                     scan_of(random_scan({ScanKind::delta_rule, 2, 6, 24, 8})),
                     scan_of(random_scan({ScanKind::delta_rule, 1, 2, 32, 83})),
                     scan_of(random_scan({ScanKind::delta_rule, 1, 1, 1, 1})),
                     scan_of(random_scan({ScanKind::selective, 2, 4, 5, 24})),
                     scan_of(random_scan({ScanKind::selective, 1, 3, 16, 67}))}[index];
}

TEST_CASE("a convolution or a scan of any size matches float64, whatever its blocks held") {
  const Recurrence recurrence = any_recurrence();
  const Values in = recurrence.inputs(4);
  const std::vector<Expected> expected = recurrence.reference(in);
  on_every_target([&] { check_close(recurrence.run_whole(in), expected); });
}

TEST_CASE("recurrent state gives the same bits for any chunks, company and threads") {
  const Recurrence recurrence = any_recurrence();
  on_every_target([&] {
    PagedStage stage(recurrence.cache(), {3});
    const PagedStage::Op op = recurrence.load(*stage.device);
    PagedSequence chunked = stage.add(recurrence.inputs(4), recurrence.in_width);
    PagedSequence decoded = stage.add(recurrence.inputs(5), recurrence.in_width);
    for (const int rows : {1, 2, 1, 19, 5, 9}) stage.step({{&decoded, 1}, {&chunked, rows}}, op);
    while (decoded.computed < length) stage.step({{&decoded, 1}}, op);
    CHECK(same_bits(chunked.out, recurrence.run_whole(chunked.in)));
    CHECK(same_bits(decoded.out, recurrence.run_whole(decoded.in)));
  });
}

TEST_CASE("a sequence goes on from a snapshot as if it had never stopped") {
  const Recurrence recurrence = any_recurrence();
  on_every_target([&] {
    PagedStage stage(recurrence.cache(), {2});
    const PagedStage::Op op = recurrence.load(*stage.device);
    PagedSequence first = stage.add(recurrence.inputs(4), recurrence.in_width);
    for (const int position : {0, 4, 5, 6, 21}) first.snapshots[position] = stage.take_blocks(4);
    for (const int rows : {5, 32}) stage.step({{&first, rows}}, op);
    CHECK(same_bits(first.out, recurrence.run_whole(first.in)));
    for (const auto& [position, blocks] : first.snapshots) {
      PagedSequence second = stage.add(first.in, first.width);
      for (int column = 0; column < 4; ++column)
        stage.device->copy_blocks(std::vector<BlockCopy>{{blocks[column], second.table[column]}});
      second.computed = position + 1;
      stage.step({{&second, length - second.computed}}, op);
      CHECK(same_bits(second.out, std::span(first.out).last(second.out.size())));
    }
  });
}

/// The positions whose output is not all finite, in a step shared with a sequence that is clean.
std::vector<int> spoilt_by(const Recurrence& recurrence, int column, float poison) {
  PagedStage stage(recurrence.cache(), {1});
  PagedSequence spoilt = stage.add(recurrence.inputs(4), recurrence.in_width);
  PagedSequence clean = stage.add(spoilt.in, spoilt.width);
  spoilt.in[10 * spoilt.width + column] = poison;
  stage.step({{&spoilt, 14}, {&clean, 14}}, recurrence.load(*stage.device));
  CHECK(is_all_finite(clean.out));
  std::vector<int> positions;
  for (int position = 0; position < 14; ++position) {
    const int width = recurrence.out_width;
    if (!is_all_finite({&spoilt.out[position * width], static_cast<std::size_t>(width)}))
      positions.push_back(position);
  }
  return positions;
}

TEST_CASE("an overflow reaches the rows that inherit it through state, and no other") {
  const float poison = GENERATE(NAN, INFINITY, -INFINITY);
  const ScanShape shape{GENERATE(ScanKind::delta_rule, ScanKind::selective), 1, 1, 3, 2};
  const Recurrence scanning = scan_of(random_scan(shape));
  on_every_target([&] {
    CHECK(spoilt_by(convolution_of({5, 3}, true), 4, poison) == std::vector{10, 11, 12});
    CHECK(spoilt_by(scanning, 1, poison) == std::vector{10});  // A query is not kept.
    for (int column = shape.key_size; column < scanning.in_width; ++column) {
      CAPTURE(column);
      CHECK(spoilt_by(scanning, column, poison) == std::vector{10, 11, 12, 13});
    }
  });
}

TEST_CASE("a key whose squares overflow is not normed to zeros") {
  const Recurrence scanning = scan_of(random_scan({ScanKind::delta_rule, 1, 1, 3, 2}));
  on_every_target([&] { CHECK(spoilt_by(scanning, 4, 1e20F) == std::vector{10, 11, 12, 13}); });
}

#if defined(__x86_64__)
TEST_CASE("state decays to zero without becoming subnormal, and the caller keeps its subnormals") {
  // With dt = ln 2, each position takes 4 from the state's exponent, which is -145 at the last.
  const Recurrence scanning = scan_of({{ScanKind::selective, 1, 1, 1, 1}, {4}, {0}, {0}});
  Values in;
  for (int position = 0; position < length; ++position)
    in.insert(in.end(), {0x1p100F, 1, position == 0 ? 1.0F : 0.0F, 0});
  on_every_target([&] {
    const Values out = scanning.run_whole(in);
    CHECK(out[31] > 0);
    CHECK(out[32] == 0);
    const volatile float least_normal = 0x1p-126F;
    CHECK(least_normal / 2 > 0);
  });
}
#endif

}  // namespace
}  // namespace troupe::test
