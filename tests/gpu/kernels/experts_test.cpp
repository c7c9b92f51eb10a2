#include "tests/gpu/bench.hpp"

namespace troupe::test {
namespace {

/// Expert e makes a row that is 1 in column e, so a mixture's output is its weights. Those of
/// `unused` are NaN.
Values routed_weights(const Routing& routing, const Values& logits, int unused = -1) {
  const auto device = make_gpu(DType::f16);
  const int count = routing.rule.num_experts;
  const Input scores = load_input(*device, logits, count);
  const Input ones = load_input(*device, Values(scores.rows, 1), 1);
  const Buffer out = device->allocate(scores.rows, count);
  Values weights;
  const Stack up = device->load_stack(count, [&](int expert) {
    weights = {expert == unused ? NAN : 1};
    return MatrixSpec{{view_of(weights, 1)}};
  });
  const Stack down = device->load_stack(count, [&](int expert) {
    weights.assign(count, 0);
    weights[expert] = 1;
    return MatrixSpec{{view_of(weights, 1)}};
  });
  const Mixture mixture = device->load_mixture(routing, up, down, scores.rows);
  start(*device, scores.rows);
  device->mix_experts(feed(*device, ones), feed(*device, scores), mixture, out, scores.rows);
  return device->read(out, scores.rows);
}

Routing unbiased(const RoutingRule& rule) {
  return {rule, Values(rule.num_experts), Values(rule.num_experts, 1)};
}

TEST_CASE("a tie goes to the lower id, and an expert that is not chosen has no effect") {
  CHECK(routed_weights(unbiased({4, 2}), {3, 3, 3, 3}, 2) == Values{0.25F, 0.25F, 0, 0});
}

TEST_CASE("a bias chooses an expert but does not weigh it, and its scale comes last") {
  const RoutingRule rule{4, 2, RoutingRule::Score::sigmoid, 1, 1, true, 1};
  // Every score is a half, so each weight is 0.5 / (1 + 1) before its scale.
  CHECK(routed_weights({rule, {0, 1, 0, 2}, {1, 2, 3, 4}}, Values(4)) == Values{0, 0.5F, 0, 1});
}

TEST_CASE("a group is as good as its two best experts, and only the best groups are open") {
  const RoutingRule rule{9, 2, RoutingRule::Score::sigmoid, 3, 1};
  const Values bias{5, 0, 0, 3, -9, 3, 2, 2, 2};
  CHECK(routed_weights({rule, bias, Values(9, 1)}, Values(9)) ==
        Values{0, 0, 0, 0.5F, 0, 0.5F, 0, 0, 0});
}

TEST_CASE("a router's logit that is not finite spoils its own row, and no other") {
  const auto score = GENERATE(RoutingRule::Score::softmax, RoutingRule::Score::sigmoid);
  Values logits(3 * 4);
  logits[7] = GENERATE(NAN, INFINITY, -INFINITY);
  CAPTURE(score, logits[7]);
  const Values out = routed_weights(unbiased({4, 1, score, 2, 1}), logits);
  CHECK(all_finite(std::span(out).first(4)));
  CHECK(all_nan(std::span(out).subspan(4, 4)));
  CHECK(all_finite(std::span(out).last(4)));
}

struct MixtureShape {
  RoutingRule rule;
  int width = 0;
  int size = 0;
  Activation activation = Activation::silu;
};

checks::Rows mix_random_experts(const MixtureShape& shape, checks::Probe& probe) {
  constexpr int max_rows = 75;
  Device& device = probe.device;
  const int count = shape.rule.num_experts;
  Values weights;
  const auto load = [&](int outputs, int inputs, Activation activation) {
    return device.load_stack(count, [&](int /*expert*/) {
      weights = probe.random_weights(2 * outputs, inputs);
      MatrixSpec spec{.parts = {view_of(weights, inputs).slice_rows(0, outputs)},
                      .bias = probe.random_values(outputs, 1),
                      .activation = activation,
                      .limit = 1,
                      .slope = 1.7F};
      if (activation == Activation::none || activation == Activation::relu_squared) return spec;
      spec.gate = view_of(weights, inputs).slice_rows(outputs, outputs);
      spec.gate_bias = probe.random_values(outputs, 1);
      return spec;
    });
  };
  const Stack up = load(shape.size, shape.width, shape.activation);
  const Stack down = load(shape.width, shape.size, Activation::none);
  const Mixture mixture = device.load_mixture(
      {shape.rule, Values(count), probe.random_values(count, 2)}, up, down, max_rows);
  const checks::Input hidden = probe.random_input(shape.width, 1, max_rows);
  const checks::Input logits = probe.random_input(count, 2, max_rows);
  probe.add_kv_layer({1, 1, 16});
  probe.reserve();
  checks::Rows results;
  for (const int rows : {max_rows, 1, 17}) {
    probe.upload({{0, rows, rows}});
    device.mix_experts(probe.feed(hidden), probe.feed(logits), mixture, hidden.buffer, rows);
    results = checks::joined(results, probe.read(hidden.buffer));
  }
  return results;
}

TEST_CASE("mixtures of ragged sizes match the CPU, with many rows for an expert and with few") {
  using enum RoutingRule::Score;
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const MixtureShape shape =
      GENERATE(MixtureShape{{1, 1}, 1, 1},
               MixtureShape{{3, 3, softmax, 1, 1, true}, 267, 131, Activation::clamped_silu},
               MixtureShape{{5, 2, sigmoid}, 24, 8, Activation::relu_squared},
               MixtureShape{{150, 3, softmax, 1, 1, true}, 9, 5, Activation::gelu_tanh});
  CAPTURE(dtype, shape.rule.num_experts);
  check_like_cpu(dtype, 6, [&](checks::Probe& probe) { return mix_random_experts(shape, probe); });
}

TEST_CASE("each head is multiplied by its own matrix, at any size, and spoils no other") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const auto [rows, outputs, inputs] =
      GENERATE(table<int, int, int>({{1, 1, 1}, {35, 13, 21}, {17, 70, 259}}));
  CAPTURE(dtype, rows, outputs, inputs);
  constexpr int heads = 3;
  Values in = exact_values(rows * heads * inputs, 1);
  in.back() = NAN;
  std::vector<Values> weights(heads);
  for (int head = 0; head < heads; ++head) weights[head] = exact_values(outputs * inputs, 2 + head);
  std::vector<Expected> expected;
  for (int run = 0; run < rows * heads - 1; ++run) {
    const Values own(&in[run * inputs], &in[run * inputs] + inputs);
    std::ranges::copy(product(own, weights[run % heads], inputs), std::back_inserter(expected));
  }

  const auto device = make_gpu(dtype);
  const Stack stack = device->load_stack(
      heads, [&, width = inputs](int head) { return MatrixSpec{{view_of(weights[head], width)}}; });
  const Input input = load_input(*device, in, heads * inputs);
  const Buffer out = device->allocate(rows, heads * outputs);
  start(*device, rows);
  device->linear_by_head(feed(*device, input), stack, out, rows);
  Values found = device->read(out, rows);
  CHECK(all_nan(std::span(found).last(outputs)));
  found.resize(expected.size());
  check_close(found, rounded(expected, dtype));
}

}  // namespace
}  // namespace troupe::test
