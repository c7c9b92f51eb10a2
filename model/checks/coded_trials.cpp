// Tries quantized matrices, with codecs that between them have every field and kind of code.
#include <algorithm>
#include <array>
#include <deque>
#include <numeric>

#include "core/support/arithmetic.hpp"
#include "model/checks/trial.hpp"
#include "model/device/codec.hpp"

namespace troupe::checks {
namespace {

constexpr std::array<std::int8_t, 16> tried_table{0, 1,  2,  3,  4,  6,  8,  12,
                                                  0, -1, -2, -3, -4, -6, -8, -12};
constexpr std::array tried_codecs{
    Codec{.bits = 4, .span_size = 128, .scale_type = ScaleType::f16, .has_zero_points = true},
    Codec{.kind = CodeKind::e4m3, .bits = 8},
    Codec{.bits = 5,
          .span_size = 256,
          .group_size = 32,
          .scale_type = ScaleType::f16,
          .sub_scale_type = SubScaleType::int8,
          .has_minimums = true},
    Codec{.kind = CodeKind::table,
          .bits = 4,
          .table = tried_table,
          .span_size = 32,
          .scale_type = ScaleType::power_of_two},
    Codec{.bits = 6, .zero = 32, .span_size = 32, .scale_type = ScaleType::bf16},
    Codec{.kind = CodeKind::table,
          .bits = 4,
          .table = tried_table,
          .group_size = 16,
          .sub_scale_type = SubScaleType::e4m3}};

/// Its weights are under 1/4 or so, whatever the codec. With zero points, its inputs are reordered.
class TriedCodes final : public CodedMatrix {
 public:
  TriedCodes(const Codec& codec, int rows, int cols, std::minstd_rand& random)
      : CodedMatrix("the start-up check's matrix", codec), rows_(rows) {
    for (CodedRow& row : rows_) row = random_row(cols, random);
    order_.resize(codec.has_zero_points ? cols : 0);
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::shuffle(order_, random);
  }

  void read(std::int64_t row, std::int64_t first, std::int64_t count, CodedRow& to) const override {
    TROUPE_CHECK(first == 0 && count == std::ssize(rows_[row].codes));
    to = rows_[row];
  }

  std::span<const std::int32_t> input_order() const override { return order_; }

 private:
  CodedRow random_row(int cols, std::minstd_rand& random) const {
    const Codec& format = codec();
    const bool is_e4m3 = format.kind == CodeKind::e4m3;
    const auto below = [&](int end) { return static_cast<std::uint8_t>(random() % end); };
    // Of either sign, and under 16, as is an int8 sub-scale.
    const auto e4m3 = [&] { return static_cast<std::uint8_t>(below(0x58) | (random() & 0x80)); };
    float bound = 0.25F / static_cast<float>(is_e4m3 ? 16 : 1 << format.bits);
    if (format.sub_scale_type != SubScaleType::none) bound /= 16;
    const int span_size = format.span_size > 0 ? format.span_size : cols;
    const int group_size = format.group_size > 0 ? format.group_size : span_size;
    CodedRow row;
    for (int at = 0; at < cols; ++at) {
      row.codes.push_back(is_e4m3 ? e4m3() : below(1 << format.bits));
      if (at % span_size == 0) {
        row.scales.push_back(bound / static_cast<float>(1 << below(2)));
        if (format.has_minimums) row.minimums.push_back(bound * below(16));
      }
      if (at % group_size != 0) continue;
      if (format.sub_scale_type == SubScaleType::int8) row.sub_scales.push_back(below(16));
      if (format.sub_scale_type == SubScaleType::e4m3) row.sub_scales.push_back(e4m3() & 0x7F);
      if (format.has_minimums) row.sub_minimums.push_back(below(16));
      if (format.has_zero_points) row.zero_points.push_back(below(1 << format.bits));
    }
    return row;
  }

  std::vector<CodedRow> rows_;
  std::vector<std::int32_t> order_;
};

class CodedTrial final : public Trial {
 public:
  explicit CodedTrial(Probe& probe)
      : Trial(probe),
        hidden_(probe.random_input(width, 1)),
        logits_(probe.random_input(num_experts, 1)),
        embedded_(device_.allocate(Probe::num_tokens, width)),
        products_(device_.allocate(Probe::num_tokens, num_outputs)),
        mixed_(device_.allocate(Probe::num_tokens, size)) {
    MatrixSpec table;
    for (const Codec& codec : tried_codecs) table.parts.push_back(piece(codec, piece_rows, width));
    table_ = device_.load_matrix(table);
    const Stack up = device_.load_stack(num_experts, [&](int expert) {
      return MatrixSpec{.parts = {piece(tried_codecs[1 + expert], size, width)},
                        .gate = piece(tried_codecs[3 + expert], size, width),
                        .activation = Activation::silu};
    });
    const Stack down = device_.load_stack(num_experts, [&](int expert) {
      return MatrixSpec{.parts = {piece(tried_codecs[expert], size, size)}};
    });
    // Every expert is chosen, so there is no near tie.
    const Routing routing{{num_experts, num_experts},
                          std::vector<float>(num_experts),
                          std::vector<float>(num_experts, 1)};
    mixture_ = device_.load_mixture(routing, up, down, Probe::num_tokens);
  }

  std::vector<Check> checks() override {
    return {{"embed (quantized)", 1, [this] { return run(&CodedTrial::embed); }},
            {"linear (quantized)", 4, [this] { return run(&CodedTrial::multiply); }},
            {"mix_experts (quantized)", 12, [this] { return run(&CodedTrial::mix); }}};
  }

  std::vector<Buffer> forward() override { return {embed(), multiply(), mix()}; }

 private:
  static constexpr int width = 288;
  static constexpr int size = 32;
  static constexpr int num_experts = 3;
  static constexpr int piece_rows = divide_up(Probe::num_tokens, tried_codecs.size());
  static constexpr int num_outputs = piece_rows * tried_codecs.size();

  TensorView piece(const Codec& codec, int rows, int cols) {
    return view_of(codes_.emplace_back(codec, rows, cols, probe_.random), DType::f32, rows, cols);
  }

  Buffer embed() {
    device_.embed(table_, std::nullopt, embedded_, probe_.rows());
    return embedded_;
  }

  Buffer multiply() {
    device_.linear(probe_.feed(hidden_), table_, products_, probe_.rows());
    return products_;
  }

  Buffer mix() {
    const Buffer logits = probe_.feed(logits_);
    device_.mix_experts(probe_.feed(hidden_), logits, mixture_, mixed_, probe_.rows());
    return mixed_;
  }

  /// A device may have one kernel for many rows, and another for few.
  Rows run(Buffer (CodedTrial::*op)()) {
    probe_.upload({{1, 0, Probe::num_tokens}});
    const Rows many = probe_.read((this->*op)());
    probe_.upload({{2, 0, 2}});
    return joined(many, probe_.read((this->*op)()));
  }

  std::deque<TriedCodes> codes_;
  Input hidden_;
  Input logits_;
  Buffer embedded_;
  Buffer products_;
  Buffer mixed_;
  Matrix table_{};
  Mixture mixture_;
};

}  // namespace

void add_coded_trials(const ModelConfig& config, Probe& probe, Trials& trials) {
  if (config.may_be_quantized) trials.push_back(std::make_unique<CodedTrial>(probe));
}

}  // namespace troupe::checks
