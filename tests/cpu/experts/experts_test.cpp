#include <bit>

#include "cpu/experts/router.hpp"
#include "tests/cpu/helpers.hpp"
#include "tests/support/expert_references.hpp"

namespace troupe::test {
namespace {

using Score = RoutingRule::Score;

Routing random_routing(const RoutingRule& rule) {
  return {rule, random_values(rule.num_experts, 1, 0.1F), random_values(rule.num_experts, 2, 2)};
}

/// Multiples of 1/128, which bf16 holds exactly.
Values short_values(int count, unsigned seed) {
  Values values = random_values(count, seed, 128);
  for (float& value : values) value = std::round(value) / 128;
  return values;
}

class RandomMixture {
 public:
  RandomMixture(const RoutingRule& rule, int width, int size)
      : routing_(random_routing(rule)), width_(width), size_(size) {
    for (int expert = 0; expert < rule.num_experts; ++expert) {
      experts_.push_back(
          {short_values(size * width, 4 * expert), short_values(size * width, 4 * expert + 1),
           short_values(size * width, 4 * expert + 2), random_values(width, 4 * expert + 3)});
    }
  }

  std::vector<Expected> expected(const Values& in, const Values& logits) const {
    return mix(in, logits, routing_, experts_);
  }

  Mixture load(Device& device, int max_rows) const {
    std::vector<std::uint16_t> room(2 * size_ * width_);
    const auto in_bf16 = [&](const Values& values, int cols, int half) {
      std::uint16_t* to = &room[half * values.size()];
      std::ranges::transform(values, to,
                             [](float x) { return std::bit_cast<std::uint32_t>(x) >> 16; });
      return TensorView{reinterpret_cast<std::byte*>(to), DType::bf16, std::ssize(values) / cols,
                        cols, cols};
    };
    const Stack up = device.load_stack(routing_.rule.num_experts, [&](int index) {
      return MatrixSpec{.parts = {in_bf16(experts_[index].up, width_, 0)},
                        .gate = in_bf16(experts_[index].gate, width_, 1),
                        .activation = Activation::silu};
    });
    const Stack down = device.load_stack(routing_.rule.num_experts, [&](int index) {
      return MatrixSpec{{in_bf16(experts_[index].down, size_, 0)}, experts_[index].down_bias};
    });
    return device.load_mixture(routing_, up, down, max_rows);
  }

  /// In place.
  Values run(Device& device, const Mixture& mixture, std::span<const float> in,
             std::span<const float> logits) const {
    const int rows = static_cast<int>(in.size()) / width_;
    const Buffer buffer = make_buffer(device, in, width_);
    device.mix_experts(buffer, make_buffer(device, logits, routing_.rule.num_experts), mixture,
                       buffer, rows);
    return device.read(buffer, rows);
  }

  Values run(const CpuOptions& options, const Values& in, const Values& logits) const {
    const auto device = make_cpu_device(options);
    return run(*device, load(*device, static_cast<int>(in.size()) / width_), in, logits);
  }

 private:
  Routing routing_;
  int width_;
  int size_;
  std::vector<ExpertValues> experts_;
};

std::vector<int> chosen_by(const RoutingRule& rule, const Values& logits) {
  const Routing routing{rule, Values(rule.num_experts, 0), Values(rule.num_experts, 1)};
  Values room(cpu::routing_room(rule));
  std::vector<cpu::ChosenExpert> chosen(rule.top_k);
  cpu::route_row(logits.data(), routing, room.data(), chosen);
  std::vector<int> ids(chosen.size());
  std::ranges::transform(chosen, ids.begin(), &cpu::ChosenExpert::expert);
  return ids;
}

TEST_CASE("a mixture matches float64 under every rule of routing") {
  const auto [rule, rows, width, size] = GENERATE(table<RoutingRule, int, int, int>({
      {{1, 1}, 2, 1, 1},
      {{8, 3}, 1, 70, 83},
      {{8, 2, Score::softmax, 1, 1, true}, 9, 24, 8},
      {{12, 3, Score::sigmoid, 4, 2, true, 0.5F}, 200, 8, 24},  // Over 512 visits.
      {{6, 2, Score::sigmoid, 6, 3}, 30, 33, 17},
      {{5, 5}, 14, 16, 16},
  }));
  CAPTURE(rule.num_experts, rule.top_k, rows);
  const RandomMixture mixture(rule, width, size);
  const Values in = random_values(rows * width, 3);
  const Values logits = random_values(rows * rule.num_experts, 4, 3);
  const std::vector<Expected> expected = mixture.expected(in, logits);
  on_every_target([&] { check_close(mixture.run({2}, in, logits), expected); });
}

TEST_CASE("ties between experts and between groups go to the lower id") {
  CHECK(chosen_by({5, 2}, {0, 1, 2, 1, 1}) == std::vector{1, 2});
  CHECK(chosen_by({6, 1, Score::sigmoid, 3, 1}, {0, 0, 1, 2, 2, 1}) == std::vector{3});
  // The best expert's group is not among the best.
  CHECK(chosen_by({4, 2, Score::sigmoid, 2, 1}, {9, -9, 1, 1}) == std::vector{2, 3});
}

TEST_CASE("a row's mixture has the same bits in any batch and on any number of threads") {
  CpuOptions options =
      GENERATE(CpuOptions{}, CpuOptions{.int8 = true}, CpuOptions{.narrow_products = true},
               CpuOptions{.int8 = true, .narrow_products = true});
  constexpr int width = 70;
  constexpr int count = 7;
  const RandomMixture mixture({count, 4}, width, 40);
  const Values in = random_values(140 * width, 3);
  const Values logits = random_values(140 * count, 4);
  on_every_target([&] {
    options.threads = 3;
    const Values whole = mixture.run(options, in, logits);
    options.threads = 1;
    const auto device = make_cpu_device(options);
    const Mixture loaded = mixture.load(*device, 16);
    for (int first = 0, rows = 1; first + rows <= 140; first += rows++) {
      const auto part = [&](const Values& all, int each) {
        return std::span(all).subspan(first * each, rows * each);
      };
      CHECK(same_bits(mixture.run(*device, loaded, part(in, width), part(logits, count)),
                      part(whole, width)));
    }
  });
}

// Each of three products errs by up to 0.9% in bytes, and these errors add as squares.
TEST_CASE("a mixture with rounded weights or inputs is within two hundredths") {
  const CpuOptions options{.int8 = GENERATE(false, true), .narrow_products = GENERATE(false, true)};
  const RandomMixture mixture({4, 2}, 70, 90);
  const Values in = random_values(6 * 70, 3);
  const Values logits = random_values(6 * 4, 4);
  const std::vector<Expected> expected = mixture.expected(in, logits);
  on_every_target(
      [&] { CHECK(relative_error(mixture.run(options, in, logits), expected) < 0.02); });
}

TEST_CASE("an input or a logit that is not finite spoils its own row of a mixture, and no other") {
  const float poison = GENERATE(NAN, INFINITY, -INFINITY);
  const CpuOptions options{.threads = 1, .int8 = GENERATE(false, true)};
  const RandomMixture mixture({4, 2, GENERATE(Score::softmax, Score::sigmoid)}, 8, 8);
  const Values clean_in = random_values(3 * 8, 3);
  const Values clean_logits = random_values(3 * 4, 4);
  Values in = clean_in;
  Values logits = clean_logits;
  in[5] = logits[7] = poison;
  on_every_target([&] {
    const Values out = mixture.run(options, in, logits);
    for (const float value : std::span(out).first(16)) CHECK_FALSE(std::isfinite(value));
    const Values expected = mixture.run(options, clean_in, clean_logits);
    CHECK(same_bits(std::span(out).last(8), std::span(expected).last(8)));
  });
}

}  // namespace
}  // namespace troupe::test
