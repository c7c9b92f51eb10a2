#include <deque>

#include "model/device/chunk_upload.hpp"
#include "model/device/low_rank.hpp"
#include "tests/cpu/helpers.hpp"
#include "tests/support/random_codes.hpp"

namespace troupe::test {
namespace {

/// A matrix in two parts, perhaps with a gate, and two adapters whose pieces start and end in the
/// middle of vectors. Slot 2 has no update for it.
class AdaptedProduct {
 public:
  static constexpr int inputs = 96;
  static constexpr int outputs = 75;
  static constexpr int max_rows = 120;

  AdaptedProduct(const CpuOptions& options, bool is_coded, bool is_gated)
      : device_(make_cpu_device(options)), is_gated_(is_gated) {
    const auto weights = [&](int rows) {
      return is_coded ? codes_.emplace_back(real_codec("Q4_0"), rows, inputs, ++seed_).view()
                      : random_view(rows, inputs);
    };
    MatrixSpec spec{.parts = {weights(21), weights(outputs - 21)},
                    .bias = random_values(outputs, 1)};
    plain_values_ = device_->load_matrix(spec);
    if (is_gated) {
      spec.gate = weights(outputs);
      plain_gate_ = device_->load_matrix({.parts = {*spec.gate}});
    }
    spec.activation = Activation::silu;
    matrix_ = device_->load_matrix(spec);
    in_ = device_->allocate(max_rows, inputs);
    out_ = device_->allocate(max_rows, outputs);
    device_->reserve_adapters({3, 20, max_rows, {{matrix_, 3}}});
    device_->reserve(uniform_cache({1, 1, 16}, 1, 16, device_->kv_dtype()),
                     {1, max_rows, max_rows, 16});
    device_->load_adapter(2, {random_update(4, 4)});
    device_->load_adapter(2, {});
    for (const auto& [first, second] : {std::pair(20, 3), std::pair(1, 6)}) {
      updates_.push_back(random_update(first, second));
      device_->load_adapter(static_cast<int>(updates_.size()) - 1, {updates_.back()});
    }
  }

  /// Row i has the inputs that `seeds[i]` gives, and the slot `slot_of(seeds[i])`.
  Values run(const std::vector<int>& seeds) { return run(matrix_, seeds); }

  static int slot_of(int seed) { return seed % 4 - 1; }

  /// The device's own product without adapters, plus the update in float64.
  std::vector<Expected> expected(int seed) {
    std::vector<Expected> values = updated(run(plain_values_, {seed}), seed, false);
    const std::vector<Expected> gates =
        is_gated_ ? updated(run(plain_gate_, {seed}), seed, true) : values;
    for (int at = 0; at < outputs; ++at) {
      const Expected activated = activate(Activation::silu, gates[at]);
      values[at] = is_gated_ ? times(activated, values[at]) : activated;
    }
    return values;
  }

 private:
  TensorView random_view(int rows, int cols) {
    return view_of(values_.emplace_back(random_values(rows * cols, ++seed_, 0.25F)), cols);
  }

  LowRankUpdate random_update(int first, int second) {
    LowRankUpdate update{matrix_,
                         {random_view(first, inputs), random_view(second, inputs)},
                         {{false, 0, 0, random_view(13, first), 2},
                          {false, 13, first, random_view(30, second), -0.5F},
                          {false, 70, 0, random_view(5, first), 2}}};
    if (!is_gated_) return update;
    update.a.push_back(random_view(2, inputs));
    update.b.push_back({true, 0, first + second, random_view(outputs, 2)});
    return update;
  }

  Values run(Matrix matrix, const std::vector<int>& seeds) {
    std::vector<troupe::Chunk> chunks;
    for (const int seed : seeds) {
      std::ranges::copy(random_values(inputs, 1000 + seed),
                        cpu_buffer_row(*device_, in_, static_cast<int>(chunks.size())).data());
      chunks.push_back({.adapter = slot_of(seed)});
    }
    const auto zero = [](int, int) { return 0; };
    const int rows = upload_chunks(*device_, chunks, 16, zero, zero);
    device_->linear(in_, matrix, out_, rows);
    return device_->read(out_, rows);
  }

  static double element(const TensorView& view, int row, int col) {
    return *reinterpret_cast<const float*>(view.at(row, col));
  }

  std::vector<Expected> updated(const Values& base, int seed, bool is_gate) const {
    std::vector<Expected> sums;
    for (const float value : base) sums.push_back({value, 2e-5});
    const int slot = slot_of(seed);
    if (slot < 0 || slot >= std::ssize(updates_)) return sums;
    const Values in = random_values(inputs, 1000 + seed);
    std::vector<double> reduced;
    for (const TensorView& a : updates_[slot].a) {
      for (int rank = 0; rank < a.rows; ++rank) {
        double& sum = reduced.emplace_back();
        for (int input = 0; input < inputs; ++input) sum += element(a, rank, input) * in[input];
      }
    }
    for (const LowRankPiece& piece : updates_[slot].b) {
      for (int row = 0; row < piece.b.rows && piece.is_gate == is_gate; ++row) {
        for (int rank = 0; rank < piece.b.cols; ++rank) {
          sums[piece.first_output + row].value +=
              piece.scale * element(piece.b, row, rank) * reduced[piece.first_rank + rank];
        }
      }
    }
    return sums;
  }

  std::unique_ptr<Device> device_;
  bool is_gated_;
  unsigned seed_ = 1;
  std::deque<Values> values_;
  std::deque<RandomCodes> codes_;
  std::vector<LowRankUpdate> updates_;
  Matrix matrix_{};
  Matrix plain_values_{};
  Matrix plain_gate_{};
  Buffer in_{};
  Buffer out_{};
};

TEST_CASE(
    "each row gets its own adapter's update before the activation, with the same bits in any "
    "batch") {
  const std::string kind = GENERATE("floats", "int8", "codes", "codes and bytes");
  const bool is_gated = GENERATE(false, true);
  CAPTURE(kind, is_gated);
  on_every_target([&] {
    AdaptedProduct product({.threads = 2,
                            .int8 = kind == "int8",
                            .narrow_products = true,
                            .byte_activations = kind == "codes and bytes"},
                           kind.starts_with("codes"), is_gated);
    std::vector<int> seeds(AdaptedProduct::max_rows);
    std::iota(seeds.begin(), seeds.end(), 0);
    const Values together = product.run(seeds);
    for (const int seed : {0, 1, 2, 3, 53, 54, 116, 117, 118, 119}) {
      CAPTURE(seed);
      const Values alone = product.run({seed});
      check_close(alone, product.expected(seed));
      CHECK(same_bits(alone, std::span(together).subspan(seed * alone.size(), alone.size())));
    }
  });
}

}  // namespace
}  // namespace troupe::test
