// The one layout that every codec has on a GPU, and the kernels that read a whole matrix in it.
#pragma once

#include <cstdint>

#include <cuda_runtime.h>

#include "model/device/codec.hpp"
#include "model/device/tensor.hpp"

namespace troupe::cuda {

/// The `bits` of a piece that is not quantized. Its rows are packs of the device's 16-bit type.
inline constexpr int float_bits = 16;
/// A power of two is stored as one byte: its exponent plus this. MXFP4's least scale is 2^-128.
inline constexpr int exponent_bias = 128;
/// Up to this many rows are multiplied by the codes themselves.
inline constexpr int max_direct_rows = 8;

/// A row opens with its codes, in the inputs' own order, as a stream of bits that starts at the
/// lowest. But a word of 4-bit codes has the even ones in its low half and the odd ones in its high
/// half, so that one mask gives a pair of neighbours. These are where its other fields start, in
/// bytes. One that the codec lacks is at 0.
struct RowLayout {
  int scales = 0;
  int minimums = 0;
  int sub_scales = 0;
  int sub_minimums = 0;
  int zero_points = 0;
  int bytes = 0;  ///< Of the whole row, in whole 32-bit words.

  bool operator==(const RowLayout&) const = default;
};

/// Consecutive outputs of a matrix that share a codec.
struct CodedPiece {
  int first_output = 0;
  int outputs = 0;
  const std::uint8_t* rows = nullptr;
  /// Null, or for each input the stored column that decides its span and group.
  const std::int32_t* columns = nullptr;
  RowLayout layout;

  // As in `Codec`, but that neither size is 0.
  CodeKind kind = CodeKind::integer;
  ScaleType scale_type = ScaleType::f32;
  SubScaleType sub_scale_type = SubScaleType::none;
  int bits = 0;
  int zero = 0;
  int span_size = 0;
  int group_size = 0;
  std::int8_t table[16] = {};
};

/// One matrix or a stack, in the GPU's memory. An output that lies in no piece has zeros.
struct CodedWeights {
  const CodedPiece* pieces = nullptr;  ///< Null if the weights are plain.
  /// [matrices + 1]: where each one's pieces start. They are in order, and the first has output 0.
  const std::int32_t* starts = nullptr;
};

/// out[rows, outputs] = in[rows, inputs] times the transposed weights, summed in f32.
struct DirectProductArgs {
  DType dtype;
  DType out_dtype;  ///< `dtype` or f32.
  int rows;         ///< At most `max_direct_rows`.
  int inputs;
  int in_stride;
  int outputs;
  CodedWeights weights;
  const void* in;
  void* out;
};

/// Writes some of a matrix's rows as plain weights.
struct DecodeSlabArgs {
  DType dtype;
  int first_output;
  int outputs;
  int inputs;
  int stride;
  CodedWeights weights;
  void* out;  ///< [outputs, stride]
};

void enqueue(const DirectProductArgs& args, cudaStream_t stream);
void enqueue(const DecodeSlabArgs& args, cudaStream_t stream);

}  // namespace troupe::cuda
