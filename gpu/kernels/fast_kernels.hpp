// The fast paths' kernels for matrix products. They read the same memory as the simple ones, but
// only in the commonest formats, and only where all of a matrix has one codec.
#pragma once

#include <cstdint>

#include <cuda_runtime.h>

#include "gpu/kernels/coded_kernels.hpp"
#include "gpu/kernels/stack_kernels.hpp"

namespace troupe::cuda {

/// Each fixes the types of a row's fields, since looking them up would take as many instructions as
/// the decoding does.
enum class FastFormat : std::uint8_t {
  floats,
  int4,    ///< 16-bit scales, and perhaps zero points.
  int4_k,  ///< f16 scales and minimums, with sub-scales and sub-minimums, as in Q4_K.
  mxfp4,   ///< Powers of two.
  nvfp4,   ///< f32 scales, with an E4M3 sub-scale for each 16.
  fp8,     ///< f32 scales.
};

/// A lane loads this many bytes of a row at once. They are a run.
inline constexpr int run_bytes = 16;
/// The outputs that a warp takes.
inline constexpr int warp_outputs = 32;
/// The rows that share one reading of the weights, in each of the two kernels.
inline constexpr int few_rows = 16;
inline constexpr int many_rows = 64;
/// The inputs that share a scale in block-scaled FP8.
inline constexpr int fp8_span = 128;

struct MatrixStart {
  const std::uint8_t* rows;
};

/// A matrix whose rows are evenly spaced and are whole runs, or a stack of such.
struct FastWeights {
  FastFormat format = FastFormat::floats;
  int inputs = 0;
  int outputs = 0;  ///< That are stored: a multiple of 4.
  RowLayout layout;
  ScaleType scale_type = ScaleType::f32;
  int zero = 0;
  int span_shift = 0;  ///< An input's span is its index shifted right by this. So for its group.
  int group_shift = 0;
  const std::uint8_t* rows = nullptr;  ///< Of the first matrix.
  const MatrixStart* stack = nullptr;  ///< Those of each.
};

/// As `StackProduct`, but rows are whole packs.
struct FastProduct {
  DType dtype;
  DType out_dtype;  ///< `dtype` or f32.
  FastWeights weights;
  const float* bias;  ///< [matrices, out_stride], or null.
  int out_stride;     ///< Outputs past those that are stored get values of no meaning.
  const void* in;
  void* out;
};

/// Reads the weights once for each `few_rows` rows, and splits the inputs among a block's warps.
struct FewRowsArgs {
  FastProduct product;
  int rows;  ///< For a lone matrix. The rest is for experts, as in `ExpertProductArgs`.
  int picks_per_row = 1;
  SortedPicks sorted{};
};

/// Reads an expert once for each `many_rows` of its picks. `out_dtype` must be `dtype`.
struct ManyRowsArgs {
  FastProduct product;
  int picks_per_row;
  SortedPicks sorted;
};

/// As `DecodeSlabArgs`.
struct WidenSlabArgs {
  DType dtype;
  int first_output;
  int outputs;
  FastWeights weights;
  void* out;
};

/// Rounds rows to E4M3, each span by a scale of its own. One that is not finite gets NaN for that.
struct RoundRowsArgs {
  DType dtype;
  int rows;
  int padded_rows;  ///< A multiple of 16. The rows that pad are zeros.
  int inputs;
  bool has_spans;  ///< Of `fp8_span` inputs. Otherwise a row is one span.
  const void* in;
  std::uint8_t* codes;  ///< [padded rows, inputs]
  float* scales;        ///< [spans, padded rows]
};

/// Copies the scales out of a matrix's rows.
struct ListScalesArgs {
  FastWeights weights;
  int spans;
  float* scales;  ///< [spans, outputs]
};

void enqueue(const FewRowsArgs& args, cudaStream_t stream);
void enqueue(const ManyRowsArgs& args, cudaStream_t stream);
void enqueue(const WidenSlabArgs& args, cudaStream_t stream);
void enqueue(const RoundRowsArgs& args, cudaStream_t stream);
void enqueue(const ListScalesArgs& args, cudaStream_t stream);

}  // namespace troupe::cuda
