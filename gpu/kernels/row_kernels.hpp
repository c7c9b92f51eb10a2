// The kernels that treat each row of a buffer by itself.
//
// `dtype` is the device's 16-bit type, which every untyped pointer has unless it says otherwise.
// Rows are `stride` elements apart, a whole number of packs; the padding holds nothing of meaning.
#pragma once

#include <cstdint>

#include <cuda_runtime.h>

#include "gpu/kernels/coded_kernels.hpp"
#include "model/device/device.hpp"

namespace troupe::cuda {

/// One row of the uploaded batch.
struct RowInput {
  TokenId token = 0;
  std::int32_t position = 0;
  std::int32_t table_offset = 0;
  std::int32_t snapshot = -1;  ///< As in `Batch::snapshots`.
  std::int32_t kept_at = -1;   ///< As in `Batch::kept_inputs`.
  std::int32_t token_type = 0;
};

/// A matrix whose rows are looked up. It is plain, coded or, with both null, absent.
struct EmbeddingTable {
  const void* plain = nullptr;
  CodedWeights coded;
};

struct EmbedArgs {
  DType dtype;
  int rows;
  int stride;
  const RowInput* inputs;
  const TokenId* kept_tokens;
  EmbeddingTable tokens;
  float token_scale;
  EmbeddingTable positions;  ///< May be absent.
  float* out;
};

struct AddTypesArgs {
  DType dtype;
  int rows;
  int stride;
  const RowInput* inputs;
  int num_types;  ///< Any later type counts as the last.
  EmbeddingTable types;
  float* out;
};

struct AddNormArgs {
  DType dtype;
  int rows;
  int width;
  int stride;
  NormKind kind;
  float epsilon;
  const float* weight;
  const float* bias;          ///< May be null.
  const float* delta_weight;  ///< Null if the delta is added as it is.
  float residual_scale;
  bool replaces_residual;
  float* residual;
  const void* delta;  ///< May be null, or `out`.
  void* out;
};

struct NormalizeArgs {
  DType dtype;
  int rows;
  int stride;
  int num_groups;
  int group_size;
  float epsilon;
  const float* weight;
  void* values;
};

struct CombineArgs {
  DType dtype;
  int rows;
  int width;
  int stride;
  Combination how;
  int other_stride;
  int other_step;  ///< From one column's element of `other` to the next's: 1 or 0.
  const void* other;
  void* into;
};

struct ActivationRule {
  Activation kind = Activation::none;
  float limit = 0;
  float slope = 0;

  bool operator==(const ActivationRule&) const = default;
};

/// What follows a matrix product: the bias, the activation and the gate.
struct ActivateArgs {
  DType dtype;  ///< May be f32 here.
  int rows;
  int stride;
  ActivationRule activation;
  bool gated;            ///< Then a row of `products`, and `bias`, go on with the gate's `stride`.
  const float* bias;     ///< May be null.
  const void* products;  ///< May be `out`, if there is no gate.
  void* out;
};

struct ConvertArgs {
  DType dtype;
  int rows;
  int stride;
  bool widening;  ///< From `narrow` to `wide`, or else the other way.
  void* narrow;
  float* wide;
};

struct GatherArgs {
  int rows;
  int row_bytes;
  const std::int32_t* sources;  ///< [rows]
  const std::byte* in;
  std::byte* out;
};

struct AverageArgs {
  DType dtype;  ///< Of `in`. May be f32 here.
  int num_runs;
  int stride;
  const RowRun* runs;
  const void* in;
  float* out;
};

void enqueue(const EmbedArgs& args, cudaStream_t stream);
void enqueue(const AddTypesArgs& args, cudaStream_t stream);
void enqueue(const AddNormArgs& args, cudaStream_t stream);
void enqueue(const NormalizeArgs& args, cudaStream_t stream);
void enqueue(const CombineArgs& args, cudaStream_t stream);
void enqueue(const ActivateArgs& args, cudaStream_t stream);
void enqueue(const ConvertArgs& args, cudaStream_t stream);
void enqueue(const GatherArgs& args, cudaStream_t stream);
void enqueue(const AverageArgs& args, cudaStream_t stream);

}  // namespace troupe::cuda
