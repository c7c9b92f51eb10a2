#include "cpu/coded/coded_kernels.hpp"

#include <algorithm>

#include "cpu/runtime/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/coded/coded_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/coded/byte_product_inl.hpp"
#include "cpu/coded/float_product_inl.hpp"
#include "cpu/coded/input_form_inl.hpp"
#include "cpu/lora/expand_inl.hpp"
#include "cpu/runtime/activation_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

static_assert(task_row_unit % tile_rows == 0 && max_task_rows % task_row_unit == 0);

/// A task's product with one piece.
struct Block {
  const Piece& piece;
  const InputWord* in;
  int rows;
  std::span<PanelReader> panels;
  float* sums;  ///< [panels, rows, pair_lanes]
};

/// The tiles share out the fetching of each panel's next links, which keeps the memory evenly busy.
template <class Unpacked>
HWY_NOINLINE void multiply_unpacked(const Block& block) {
  const InputForm& form = block.piece.form;
  const int num_links = form.num_links();
  const int most_links = Unpacked::max_inputs / form.link_inputs;
  const int tiles = divide_up(block.rows, form.tile_height);
  const auto prefetch_step =
      static_cast<int>(divide_up(block.piece.panel_bytes, num_links * tiles));
  const std::int64_t row_words = form.row_words();
  Unpacked unpacked(block.piece);
  for (int first = 0; first < num_links; first += most_links) {
    const int links = std::min(most_links, num_links - first);
    TilePass pass{.sums = block.sums, .prefetch_step = prefetch_step};
    for (PanelReader& panel : block.panels) {
      unpacked.unpack(panel, links);
      pass.prefetch = panel.position();
      for (int row = 0; row < block.rows; row += form.tile_height) {
        const int height = std::min(form.tile_height, block.rows - row);
        pass.in = block.in + row * row_words + first * form.link_words() * height;
        unpacked.multiply(height, pass);
        pass.sums += height * pair_lanes;
        pass.prefetch += links * prefetch_step;
      }
    }
  }
}

template <class Dot, class Scales>
void multiply_integers(const Block& block) {
  with_step_reader_for<Dot>(block.piece, [&]<class Steps>(Steps) {
    using Stream = StreamBytes<Dot, Scales, Steps>;
    if (block.rows > Stream::max_height)
      return multiply_unpacked<UnpackedBytes<Dot, Scales>>(block);
    run_with_height<Stream, Stream::max_height>(block.rows, block.piece, block.in, block.panels,
                                                block.sums);
  });
}

template <class Dot>
void multiply_by_span(const Block& block) {
  multiply_integers<Dot, SpanScaling>(block);
  for (float* sums = block.sums; const PanelReader& panel : block.panels) {
    scale_sums(panel.unit(), block.rows, sums);
    sums += block.rows * pair_lanes;
  }
}

int count_panels(const CodedTask& task) {
  return divide_up(task.section->num_panels - task.first_panel, task.panel_stride);
}

void multiply_piece(const CodedTask& task, const Piece& piece, const InputWord* in, float* sums) {
  const int count = count_panels(task);
  const int rows = task.rows.size();
  // Readers to spare shadow the others, which costs no traffic.
  PanelReader readers[task_panels];
  for (int index = 0; index < task_panels; ++index)
    readers[index].open(piece.panel(task.first_panel + index % count * task.panel_stride));
  std::fill_n(sums, std::max(count * rows, task_panels) * pair_lanes, 0.0F);
  const Block block{piece, in + task.rows.first * piece.form.row_words(), rows,
                    std::span(readers, count), sums};
  if (piece.form.method == Method::floats) {
    if (rows == 1 && piece.codec.kind == CodeKind::e4m3 && !piece.has_offsets)
      return stream_fp8(piece, block.in, readers, sums);
    return multiply_unpacked<UnpackedFloats>(block);
  }
  with_dot(piece.form.method, [&]<class Dot>(Dot) {
    if constexpr (Dot::method == Method::narrow) {
      if (piece.sums_by_span) return multiply_by_span<Dot>(block);
    }
    multiply_integers<Dot, Scaling>(block);
  });
}

/// One vector of each row, from output `first` of the section.
void finish_vector(const CodedTask& task, int first, const float* sums, const float* gates) {
  const Section& section = *task.section;
  const Vector bias = section.bias != nullptr ? load(section.bias + first) : splat(0);
  const Vector gate_bias =
      section.gate_bias != nullptr ? load(section.gate_bias + first) : splat(0);
  const int vector = task.first_vector + (section.gate ? 2 * (first / lanes) + 1 : first / lanes);
  for (int row = 0; row < task.rows.size(); ++row) {
    const RowUpdate update =
        task.updates != nullptr ? task.updates[task.rows.first + row] : RowUpdate{};
    Vector value = with_update(load(sums + row * pair_lanes) + bias, update, vector);
    if (!section.gate) {
      value = activate(section.activation, section.limit, value);
    } else {
      const Vector gate =
          with_update(load(gates + row * pair_lanes) + gate_bias, update, vector - 1);
      value = section.activation == Activation::clamped_silu
                  ? clamped_silu(gate, value, section.limit, section.slope)
                  : activate(section.activation, section.limit, gate) * value;
    }
    store_first(value, section.outputs.size() - first,
                task.out[task.rows.first + row] + section.outputs.first + first);
  }
}

}  // namespace

void run_task(const CodedTask& task) {
  const Section& section = *task.section;
  alignas(cache_line_bytes) float sums[task_panels * max_task_rows * pair_lanes];
  alignas(cache_line_bytes) float gates[task_panels * max_task_rows * pair_lanes];
  multiply_piece(task, section.value, task.in, sums);
  if (section.gate) multiply_piece(task, *section.gate, task.gate_in, gates);
  for (int index = 0; index < count_panels(task); ++index) {
    const int first = (task.first_panel + index * task.panel_stride) * pair_lanes;
    const int at = index * task.rows.size() * pair_lanes;
    for (const int side : {0, lanes})
      finish_vector(task, first + side, sums + at + side, gates + at + side);
  }
}

void prepare_rows(const Rows& tile, const InputForm& form, InputWord* to) {
  const auto prepare = form.method == Method::floats ? copy_inputs : round_inputs;
  for (int row = 0; row < tile.count; ++row) prepare(tile[row], form, tile.count, to + row);
}

void add_piece_row(const Piece& piece, int output, float* sums) {
  const InputForm& form = piece.form;
  PanelReader panel;
  panel.open(piece.panel(output / pair_lanes));
  UnpackedFloats unpacked(piece);
  for (int first = 0; first < form.inputs; first += form.link_inputs) {
    unpacked.unpack(panel, 1);
    for (int at = first; at < std::min(first + form.link_inputs, form.inputs); ++at)
      sums[form.order != nullptr ? form.order[at] : at] +=
          unpacked.weight(at - first, output % pair_lanes);
  }
}

int height_for(Method method) {
  return height_of(method);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(run_task);
HWY_EXPORT(prepare_rows);
HWY_EXPORT(add_piece_row);
HWY_EXPORT(height_for);

Method byte_method(bool is_wide) {
  if (dot_products().bytes || has_neon_dot_products()) return Method::fused;
  if (instruction_set() != "AVX2" && instruction_set() != "AVX-512") return Method::floats;
  return is_wide ? Method::wide : Method::narrow;
}

int tile_height_of(Method method) {
  return HWY_DYNAMIC_DISPATCH(height_for)(method);
}

void prepare_tile(const Rows& tile, const InputForm& form, InputWord* to) {
  HWY_DYNAMIC_DISPATCH(prepare_rows)(tile, form, to);
}

void run_coded_task(const CodedTask& task) {
  HWY_DYNAMIC_DISPATCH(run_task)(task);
}

void add_coded_row(CodedWeights weights, int output, float* sums) {
  const Section& section = *std::ranges::find_if(
      weights, [&](const Section& candidate) { return output < candidate.outputs.end; });
  HWY_DYNAMIC_DISPATCH(add_piece_row)(section.value, output - section.outputs.first, sums);
}

}  // namespace troupe::cpu
#endif
