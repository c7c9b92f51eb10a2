#include "cpu/coded/pack_codes.hpp"

#include <algorithm>
#include <memory>
#include <numeric>
#include <vector>

#include "core/support/check.hpp"
#include "cpu/coded/coded_kernels.hpp"
#include "cpu/coded/panel_writer.hpp"
#include "cpu/runtime/simd.hpp"

namespace troupe::cpu {
namespace {

/// A 16-bit sum holds this much of |code - centre|, each times a byte of up to 127.
constexpr int narrow_capacity = 256;

int centre_of(const Codec& codec) {
  if (codec.kind == CodeKind::integer) return 1 << (codec.bits - 1);
  const auto [least, greatest] = std::ranges::minmax(codec.table);
  return least >= -16 && greatest < 16 ? 16 : 128;
}

bool needs_no_centre(const Codec& codec) {
  return codec.kind == CodeKind::integer && codec.bits <= 4 &&
         (codec.has_minimums || codec.has_zero_points);
}

/// The ratio of any two float16 scales is well within float32's range.
bool can_sum_by_span(const Codec& codec) {
  return codec.scale_type == ScaleType::f16 && codec.sub_scale_type == SubScaleType::int8 &&
         !codec.has_nibble_subs && !codec.has_zero_points;
}

InputForm form_of(const Piece& piece, int inputs, bool byte_activations) {
  InputForm form{.inputs = inputs, .link_inputs = max_link_inputs};
  if (piece.has_integers()) {
    form.centre = centre_of(piece.codec);
    form.link_inputs = rounded_inputs;
    if (byte_activations) form.method = byte_method(/*is_wide=*/form.centre == 128);
    // Each half of a lane takes half of a link.
    if (form.method == Method::narrow) {
      form.link_inputs = std::min(rounded_inputs, 2 * narrow_capacity / form.centre);
      if (needs_no_centre(piece.codec)) form.centre = 0;
    }
  }
  for (const int size :
       {round_up(inputs, step_inputs), piece.codec.span_size, piece.codec.group_size})
    form.link_inputs = std::gcd(form.link_inputs, size);
  form.tile_height = tile_height_of(form.method);
  return form;
}

/// All but its data, the size of that, and its order.
Piece describe_piece(const TensorView& view, bool byte_activations) {
  Piece piece;
  Codec& codec = piece.codec;
  if (view.coded != nullptr) {
    codec = view.coded->codec();
  } else {
    piece.float_type = view.dtype;
    codec.bits = static_cast<int>(8 * size_of(view.dtype));
  }
  TROUPE_CHECK(codec.span_size % step_inputs == 0 && codec.group_size % step_inputs == 0);
  piece.form = form_of(piece, static_cast<int>(view.cols), byte_activations);
  const InputForm& form = piece.form;
  piece.link_bytes = 2 * vector_lanes() * form.link_inputs * codec.bits / 8;
  piece.span_links = codec.span_size > 0 ? codec.span_size / form.link_inputs : form.num_links();
  piece.group_links = codec.group_size > 0 ? codec.group_size / form.link_inputs : piece.span_links;
  if (codec.kind == CodeKind::integer) piece.centre_value = form.centre - codec.zero;
  piece.has_offsets = codec.has_minimums || codec.has_zero_points || piece.centre_value != 0;
  piece.sums_by_span =
      form.method == Method::narrow && piece.group_links == 1 && can_sum_by_span(codec);
  for (std::size_t code = 0; code < piece.table.size(); ++code)
    piece.table[code] = static_cast<std::uint8_t>(codec.table[code] + form.centre);
  return piece;
}

class SectionPacker {
 public:
  SectionPacker(const MatrixSpec& spec, bool byte_activations, MemoryBudget& budget, Arena& arena,
                ThreadPool& pool)
      : spec_(spec),
        byte_activations_(byte_activations && !spec.is_exact),
        columns_(2 * vector_lanes()),
        budget_(budget),
        arena_(arena),
        pool_(pool) {}

  Section pack(const TensorView& part, int first_output) {
    const Range outputs{first_output, first_output + static_cast<int>(part.rows)};
    Section section{.outputs = outputs,
                    .num_panels = divide_up(outputs.size(), columns_),
                    .value = pack_piece(part),
                    .bias = store_bias(spec_.bias, outputs),
                    .gate_bias = store_bias(spec_.gate_bias, outputs),
                    .activation = spec_.activation,
                    .limit = spec_.limit,
                    .slope = spec_.slope};
    if (spec_.gate) section.gate = pack_piece(spec_.gate->slice_rows(first_output, part.rows));
    return section;
  }

 private:
  Piece pack_piece(const TensorView& view) {
    Piece piece = describe_piece(view, byte_activations_);
    if (view.coded != nullptr) piece.form.order = store_order(view.coded->input_order(), view.cols);
    piece.panel_bytes = panel_bytes_of(piece, columns_);
    const int panels = divide_up(static_cast<int>(view.rows), columns_);
    budget_.claim_weights(panels * piece.panel_bytes);
    auto* data = arena_.allocate<std::byte>(panels * piece.panel_bytes);
    std::vector<PanelWriter> writers(pool_.size(), PanelWriter(piece, columns_));
    pool_.run(panels, [&](int panel, int thread) {
      const std::int64_t first = std::int64_t{panel} * columns_;
      const std::int64_t count = std::min<std::int64_t>(columns_, view.rows - first);
      writers[thread].write(view.slice_rows(first, count), data + panel * piece.panel_bytes);
    });
    piece.data = data;
    return piece;
  }

  /// Pieces with one order share it, and so they share their prepared inputs.
  const std::int32_t* store_order(std::span<const std::int32_t> order, std::int64_t inputs) {
    if (order.empty()) return nullptr;
    TROUPE_CHECK(std::ssize(order) == inputs);
    if (!std::ranges::equal(order, last_order_)) {
      last_order_ = {arena_.allocate<std::int32_t>(inputs), order.size()};
      std::ranges::copy(order, last_order_.begin());
    }
    return last_order_.data();
  }

  const float* store_bias(std::span<const float> bias, Range outputs) {
    if (bias.empty()) return nullptr;
    auto* stored = arena_.allocate<float>(round_up(outputs.size(), columns_));
    std::ranges::copy(bias.subspan(outputs.first, outputs.size()), stored);
    return stored;
  }

  const MatrixSpec& spec_;
  bool byte_activations_;
  int columns_;
  MemoryBudget& budget_;
  Arena& arena_;
  ThreadPool& pool_;
  std::span<std::int32_t> last_order_;
};

}  // namespace

bool has_codes(const MatrixSpec& spec) {
  const auto is_coded = [](const TensorView& view) { return view.coded != nullptr; };
  return std::ranges::any_of(spec.parts, is_coded) || (spec.gate && is_coded(*spec.gate));
}

CodedWeights pack_codes(const MatrixSpec& spec, bool byte_activations, MemoryBudget& budget,
                        Arena& arena, ThreadPool& pool) {
  SectionPacker packer(spec, byte_activations, budget, arena, pool);
  auto* const sections = arena.allocate<Section>(std::ssize(spec.parts));
  Section* end = sections;
  for (int first = 0; const TensorView& part : spec.parts) {
    if (part.rows > 0) first = std::construct_at(end++, packer.pack(part, first))->outputs.end;
  }
  return {sections, end};
}

}  // namespace troupe::cpu
