#include "gpu/kernels/activations.cuh"
#include "gpu/kernels/state_kernels.hpp"

namespace troupe::cuda {
namespace {

constexpr int unit_channels = ConvolutionShape::unit_channels;
constexpr int max_taps = ConvolutionShape::max_taps;

constexpr int scan_threads = 128;
constexpr int team_lanes = 8;  // They read 32 bytes of state together, which is one sector.
constexpr int teams = scan_threads / team_lanes;

/// `table_offset` is a sequence's, or a snapshot's.
__device__ __forceinline__ float* unit_at(const PagedState& state, int table_offset, int unit) {
  const CachePlace place = state.places[unit];
  const BlockId block = state.tables[table_offset + place.column];
  return reinterpret_cast<float*>(state.cache + block * state.block_bytes + place.offset);
}

/// One channel's last inputs, newest first. Only the first `taps` mean anything.
struct Recent {
  float at[max_taps];
};

__device__ __forceinline__ void save_recent(const Recent& recent, int taps, float* unit) {
#pragma unroll
  for (int age = 0; age < max_taps - 1; ++age) {
    if (age < taps - 1) unit[(taps - 2 - age) * unit_channels + thread_index()] = recent.at[age];
  }
}

/// A block for each unit of each segment, and a thread for each channel.
template <class T>
__global__ void convolve(ConvolveArgs args) {
  const Segment segment = args.state.segments[blockIdx.x];
  const int unit = static_cast<int>(blockIdx.y);
  const int channel = unit * unit_channels + thread_index();
  const int taps = args.shape.taps;
  if (channel >= args.shape.channels) return;
  float* state = unit_at(args.state, segment.table_offset, unit);
  Recent weights{};
  Recent recent{};
#pragma unroll
  for (int age = 0; age < max_taps; ++age) {
    if (age < taps) weights.at[age] = args.weight[channel * taps + taps - 1 - age];
    if (age < taps - 1 && segment.first_position > 0) {
      recent.at[age] = state[(taps - 2 - age) * unit_channels + thread_index()];
    }
  }
  const float bias = args.bias[channel];
  for (int row = segment.first_row; row < segment.first_row + segment.num_rows; ++row) {
    const std::int64_t at = std::int64_t{row} * args.stride + channel;
#pragma unroll
    for (int age = max_taps - 1; age > 0; --age) recent.at[age] = recent.at[age - 1];
    recent.at[0] = to_float(static_cast<const T*>(args.in)[at]);
    float sum = bias;
#pragma unroll
    for (int age = max_taps - 1; age >= 0; --age) {
      if (age < taps) sum += weights.at[age] * recent.at[age];
    }
    static_cast<T*>(args.out)[at] = from_float<T>(args.has_silu ? silu(sum) : sum);
    const int snapshot = args.state.inputs[row].snapshot;
    if (snapshot >= 0) save_recent(recent, taps, unit_at(args.state, snapshot, unit));
  }
  save_recent(recent, taps, state);
}

/// The state behind one element of a head's value, which no other element reads. A team of lanes
/// shares it, and each lane keeps to its own keys.
struct StateColumn {
  float* at;
  int first_key;
  int end_key;  ///< 0 for a team past the value's end, which only joins in the shuffles.
};

/// With S the state before a position: S = decay * S + k * gain, and out = out_scale * S'q.
struct ScanStep {
  float gain;
  float out_scale;
};

template <class T>
__device__ __forceinline__ ScanStep delta_step(const StateColumn& state, const T* query,
                                               const T* key, float value, float decay, float beta,
                                               int key_size) {
  float query_squares = 0;
  float key_squares = 0;
  float recalled = 0;
  for (int i = state.first_key; i < state.end_key; i += team_lanes) {
    query_squares += to_float(query[i]) * to_float(query[i]);
    key_squares += to_float(key[i]) * to_float(key[i]);
    recalled += state.at[i] * to_float(key[i]);
  }
  const float query_scale = norm_scale(reduce_lanes<team_lanes>(query_squares, Sum()), 1e-6F);
  const float key_scale = norm_scale(reduce_lanes<team_lanes>(key_squares, Sum()), 1e-6F);
  recalled = reduce_lanes<team_lanes>(recalled, Sum()) * decay * key_scale;
  return {key_scale * beta * (value - recalled), query_scale / sqrtf(static_cast<float>(key_size))};
}

/// Advances the state by a row, and returns its output. The whole warp must call it.
template <class T>
__device__ __forceinline__ float scan_row(const ScanArgs& args, const StateColumn& state,
                                          std::int64_t row, int head, int column) {
  const ScanShape& shape = args.shape;
  const int key_width = shape.num_key_heads * shape.key_size;
  const T* qkv = static_cast<const T*>(args.qkv) + row * args.qkv_stride;
  const T* query = qkv + head / (shape.num_heads / shape.num_key_heads) * shape.key_size;
  const T* key = query + key_width;
  const float value = to_float(qkv[2 * key_width + head * shape.value_size + column]);
  const float* gates = args.gates + row * args.gates_stride;
  const float dt = softplus(gates[head] + args.dt_bias[head]);
  const float decay = expf(-args.rate[head] * dt);
  ScanStep step{dt * value, 1};
  if (shape.kind == ScanKind::delta_rule) {
    const float beta = sigmoid(gates[shape.num_heads + head]);
    step = delta_step(state, query, key, value, decay, beta, shape.key_size);
  }
  float sum = 0;
  for (int i = state.first_key; i < state.end_key; i += team_lanes) {
    const float advanced = decay * state.at[i] + to_float(key[i]) * step.gain;
    state.at[i] = advanced;
    sum += advanced * to_float(query[i]);
  }
  sum = reduce_lanes<team_lanes>(sum, Sum()) * step.out_scale;
  return args.skip != nullptr ? sum + args.skip[head] * value : sum;
}

/// A team for each element of each head's value, in each segment.
template <class T>
__global__ void __launch_bounds__(scan_threads, 1) scan(ScanArgs args) {
  const ScanShape& shape = args.shape;
  const Segment segment = args.state.segments[blockIdx.x];
  const int head = static_cast<int>(blockIdx.y);
  const int team = static_cast<int>(blockIdx.z) * teams + thread_index() / team_lanes;
  const bool has_column = team < shape.value_size;
  const int column = has_column ? team : 0;
  const int start = column * shape.key_size;
  const StateColumn state{unit_at(args.state, segment.table_offset, head) + start,
                          thread_index() % team_lanes, has_column ? shape.key_size : 0};
  if (segment.first_position == 0) {
    for (int i = state.first_key; i < state.end_key; i += team_lanes) state.at[i] = 0;
  }
  T* out = static_cast<T*>(args.out) + head * shape.value_size + column;
  for (std::int64_t row = segment.first_row; row < segment.first_row + segment.num_rows; ++row) {
    const float result = scan_row<T>(args, state, row, head, column);
    if (has_column && state.first_key == 0) out[row * args.out_stride] = from_float<T>(result);
    const int snapshot = args.state.inputs[row].snapshot;
    if (snapshot < 0) continue;
    float* saved = unit_at(args.state, snapshot, head) + start;
    for (int i = state.first_key; i < state.end_key; i += team_lanes) saved[i] = state.at[i];
  }
}

}  // namespace

void enqueue(const ConvolveArgs& args, cudaStream_t stream) {
  const dim3 blocks(args.state.num_segments, args.shape.num_units());
  with_element(args.dtype,
               [&]<class T>(T) { launch(convolve<T>, {blocks, unit_channels}, args, stream); });
}

void enqueue(const ScanArgs& args, cudaStream_t stream) {
  const dim3 blocks(args.state.num_segments, args.shape.num_heads,
                    divide_up(args.shape.value_size, teams));
  with_element(args.dtype,
               [&]<class T>(T) { launch(scan<T>, {blocks, scan_threads}, args, stream); });
}

}  // namespace troupe::cuda
