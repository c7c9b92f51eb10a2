#include "gpu/kernels/activations.cuh"
#include "gpu/kernels/coded_tools.cuh"
#include "gpu/kernels/row_kernels.hpp"

namespace troupe::cuda {
namespace {

constexpr int item_threads = 128;
constexpr int norm_threads = 256;

/// A thread for each item of each row. Unless a kernel says otherwise, an item is a pack.
Geometry thread_per_item(int rows, int items) {
  return {dim3(rows, divide_up(items, item_threads)), item_threads};
}

__device__ __forceinline__ std::int64_t own_row() {
  return blockIdx.x;
}

__device__ __forceinline__ int own_item() {
  return static_cast<int>(blockIdx.y) * item_threads + thread_index();
}

template <class T>
__device__ __forceinline__ Pack look_up(const EmbeddingTable& table, int id, std::int64_t stride,
                                        int column) {
  if (table.plain == nullptr) return decode_pack<T>(find_row(table.coded, 0, id), column);
  return load_pack(static_cast<const T*>(table.plain) + id * stride + column);
}

template <class T>
__global__ void embed(EmbedArgs args) {
  const int column = own_item() * pack_size;
  if (column >= args.stride) return;
  const RowInput input = args.inputs[own_row()];
  const std::int64_t stride = args.stride;
  const TokenId token = input.kept_at >= 0 ? args.kept_tokens[input.kept_at] : input.token;
  Pack sum = look_up<T>(args.tokens, token, stride, column);
  scale_by(sum, args.token_scale);
  if (args.positions.plain != nullptr || args.positions.coded.pieces != nullptr) {
    add_to(sum, look_up<T>(args.positions, input.position, stride, column));
  }
  store_pack(sum, args.out + own_row() * stride + column);
}

template <class T>
__global__ void add_types(AddTypesArgs args) {
  const int column = own_item() * pack_size;
  if (column >= args.stride) return;
  const int type = min(args.inputs[own_row()].token_type, args.num_types - 1);
  float* out = args.out + own_row() * args.stride + column;
  Pack sum = load_pack(out);
  add_to(sum, look_up<T>(args.types, type, args.stride, column));
  store_pack(sum, out);
}

/// The mean over a row of `term(value)`. Each thread reads only the packs that it writes.
template <class T, class Term>
__device__ __forceinline__ float row_mean(const T* row, int width, Term term) {
  float sum = 0;
  for (int column = thread_index() * pack_size; column < width;
       column += norm_threads * pack_size) {
    const Pack pack = load_pack(row + column);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) sum += column + i < width ? term(pack.at[i]) : 0.0F;
  }
  return reduce_block<norm_threads>(sum, Sum()) / static_cast<float>(width);
}

/// A normed delta is added in f32, since it may be too large for f16.
template <class T>
__device__ __forceinline__ void add_delta(const AddNormArgs& args, const T* delta,
                                          float* residual) {
  float scale = 1;
  if (args.delta_weight != nullptr) {
    scale = norm_scale(row_mean(delta, args.width, [](float x) { return x * x; }), args.epsilon);
  }
  for (int column = thread_index() * pack_size; column < args.width;
       column += norm_threads * pack_size) {
    Pack sum = load_pack(delta + column);
    if (args.delta_weight != nullptr) {
      const Pack weight = load_pack(args.delta_weight + column);
#pragma unroll
      for (int i = 0; i < pack_size; ++i) sum.at[i] *= scale * weight.at[i];
    }
    add_to(sum, load_pack(residual + column));
    store_pack(sum, residual + column);
  }
}

template <class T>
__global__ void __launch_bounds__(norm_threads) add_norm(AddNormArgs args) {
  constexpr int step = norm_threads * pack_size;
  const int first = thread_index() * pack_size;
  const std::int64_t start = own_row() * args.stride;
  float* residual = args.residual + start;
  if (args.delta != nullptr) add_delta(args, static_cast<const T*>(args.delta) + start, residual);
  for (int column = first; column < args.width && args.residual_scale != 1; column += step) {
    Pack pack = load_pack(residual + column);
    scale_by(pack, args.residual_scale);
    store_pack(pack, residual + column);
  }
  const float mean = args.kind == NormKind::layer
                         ? row_mean(residual, args.width, [](float x) { return x; })
                         : 0.0F;
  float scale = 1;
  if (args.kind != NormKind::none) {
    const auto deviation = [mean](float x) { return (x - mean) * (x - mean); };
    scale = norm_scale(row_mean(residual, args.width, deviation), args.epsilon);
  }
  for (int column = first; column < args.width; column += step) {
    Pack pack = load_pack(residual + column);
    const Pack weight = load_pack(args.weight + column);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) pack.at[i] = (pack.at[i] - mean) * scale * weight.at[i];
    if (args.bias != nullptr) add_to(pack, load_pack(args.bias + column));
    if (args.replaces_residual) store_pack(pack, residual + column);
    store_pack(pack, static_cast<T*>(args.out) + start + column);
  }
}

/// A warp for each group of each row.
template <class T>
__global__ void normalize(NormalizeArgs args) {
  const int group = own_item() / warp_lanes;
  if (group >= args.num_groups) return;
  const int column = group * args.group_size;
  normalize_in_warp(static_cast<T*>(args.values) + own_row() * args.stride + column,
                    args.weight + column, args.group_size, args.epsilon);
}

/// A thread for each element, since `first_column` may lie inside a pack.
template <class T>
__global__ void combine(CombineArgs args) {
  const int column = own_item();
  if (column >= args.width) return;
  const T* others = static_cast<const T*>(args.other) + own_row() * args.other_stride;
  const float other = to_float(others[args.how.first_column + column * args.other_step]);
  T& element = static_cast<T*>(args.into)[own_row() * args.stride + column];
  const bool adds = args.how.kind == Combination::Kind::add;
  element = from_float<T>(adds ? to_float(element) + other : to_float(element) * other);
}

template <class T>
__global__ void activate(ActivateArgs args) {
  const int column = own_item() * pack_size;
  if (column >= args.stride) return;
  const int gate_offset = args.gated ? args.stride : 0;
  const T* row = static_cast<const T*>(args.products) + own_row() * (args.stride + gate_offset);
  const auto biased = [row, bias = args.bias](int at) {
    Pack pack = load_pack(row + at);
    if (bias != nullptr) add_to(pack, load_pack(bias + at));
    return pack;
  };
  Pack result = biased(gate_offset + column);
#pragma unroll
  for (float& value : result.at) value = activated(value, args.activation);
  if (args.gated) {
    const Pack factor = biased(column);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) result.at[i] *= gated_factor(factor.at[i], args.activation);
  }
  store_pack(result, static_cast<T*>(args.out) + own_row() * args.stride + column);
}

template <class T>
__global__ void convert(ConvertArgs args) {
  const int column = own_item() * pack_size;
  if (column >= args.stride) return;
  const std::int64_t at = own_row() * args.stride + column;
  T* narrow = static_cast<T*>(args.narrow) + at;
  if (args.widening) {
    store_pack(load_pack(narrow), args.wide + at);
  } else {
    store_pack(load_pack(args.wide + at), narrow);
  }
}

__global__ void gather(GatherArgs args) {
  const int byte = own_item() * static_cast<int>(sizeof(uint4));
  if (byte >= args.row_bytes) return;
  const std::int64_t source = args.sources[own_row()];
  store_bits(load_bits(args.in + source * args.row_bytes + byte),
             args.out + own_row() * args.row_bytes + byte);
}

/// A run stands for a row here.
template <class T>
__global__ void average(AverageArgs args) {
  const int column = own_item() * pack_size;
  if (column >= args.stride) return;
  const RowRun run = args.runs[own_row()];
  const T* first = static_cast<const T*>(args.in) + std::int64_t{run.first} * args.stride + column;
  Pack sum{};
#pragma unroll 4
  for (std::int64_t row = 0; row < run.count; ++row)
    add_to(sum, load_pack(first + row * args.stride));
  scale_by(sum, 1 / static_cast<float>(run.count));
  store_pack(sum, args.out + own_row() * args.stride + column);
}

}  // namespace

void enqueue(const EmbedArgs& args, cudaStream_t stream) {
  with_element(args.dtype, [&]<class T>(T) {
    launch(embed<T>, thread_per_item(args.rows, args.stride / pack_size), args, stream);
  });
}

void enqueue(const AddTypesArgs& args, cudaStream_t stream) {
  with_element(args.dtype, [&]<class T>(T) {
    launch(add_types<T>, thread_per_item(args.rows, args.stride / pack_size), args, stream);
  });
}

void enqueue(const AddNormArgs& args, cudaStream_t stream) {
  with_element(args.dtype, [&]<class T>(T) {
    launch(add_norm<T>, {dim3(args.rows), norm_threads}, args, stream);
  });
}

void enqueue(const NormalizeArgs& args, cudaStream_t stream) {
  with_element(args.dtype, [&]<class T>(T) {
    launch(normalize<T>, thread_per_item(args.rows, args.num_groups * warp_lanes), args, stream);
  });
}

void enqueue(const CombineArgs& args, cudaStream_t stream) {
  with_element(args.dtype, [&]<class T>(T) {
    launch(combine<T>, thread_per_item(args.rows, args.width), args, stream);
  });
}

void enqueue(const ActivateArgs& args, cudaStream_t stream) {
  const Geometry geometry = thread_per_item(args.rows, args.stride / pack_size);
  if (args.dtype == DType::f32) {
    launch(activate<float>, geometry, args, stream);
  } else {
    with_element(args.dtype, [&]<class T>(T) { launch(activate<T>, geometry, args, stream); });
  }
}

void enqueue(const ConvertArgs& args, cudaStream_t stream) {
  with_element(args.dtype, [&]<class T>(T) {
    launch(convert<T>, thread_per_item(args.rows, args.stride / pack_size), args, stream);
  });
}

void enqueue(const GatherArgs& args, cudaStream_t stream) {
  launch(gather, thread_per_item(args.rows, args.row_bytes / sizeof(uint4)), args, stream);
}

void enqueue(const AverageArgs& args, cudaStream_t stream) {
  const Geometry geometry = thread_per_item(args.num_runs, args.stride / pack_size);
  if (args.dtype == DType::f32) {
    launch(average<float>, geometry, args, stream);
  } else {
    with_element(args.dtype, [&]<class T>(T) { launch(average<T>, geometry, args, stream); });
  }
}

}  // namespace troupe::cuda
