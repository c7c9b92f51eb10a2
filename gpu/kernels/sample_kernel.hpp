// The kernel that draws tokens and gathers what their logprobs need.
#pragma once

#include <cstdint>

#include <cuda_runtime.h>

#include "model/device/sample_job.hpp"

namespace troupe::cuda {

/// Probabilities are summed as integers, so that the order of summing changes nothing.
using Measure = unsigned long long;

/// The measure of the likeliest token.
inline constexpr float unit_mass = 0x1p40F;
/// So many unit masses fit in a measure.
inline constexpr int max_logits = 1 << 23;

struct TokenLogit {
  TokenId token = 0;
  float logit = 0;
};

struct PlacedTask {
  SampleTask task;  ///< `num_top` is at most the number of tokens, and edits name real tokens.
  std::int32_t first_top = 0;
};

/// A task without logprobs sets only `is_finite` and `chosen.token`, as does one that fails.
struct Outcome {
  bool is_finite = false;  ///< Of all the logits in its row.
  TokenLogit chosen;
  std::int32_t rank = 0;
  std::int32_t num_allowed = 0;  ///< The logits that are not minus infinity.
  float max_logit = 0;
  Measure total_mass = 0;
};

struct SampleArgs {
  int num_tasks;
  int num_tokens;
  int width;
  int stride;
  const float* logits;
  const PlacedTask* tasks;
  const LogitEdit* edits;
  const std::uint32_t* masks;
  float* scratch;     ///< [tasks, stride]
  Outcome* outcomes;  ///< [tasks]
  /// Each task's alternatives, from its `first_top`, in no order. Listed ones come with their ids.
  TokenLogit* tops;
  TokenId* kept;
};

void enqueue(const SampleArgs& args, cudaStream_t stream);

}  // namespace troupe::cuda
