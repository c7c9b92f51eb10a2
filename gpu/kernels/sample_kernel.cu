#include "gpu/kernels/sample_kernel.hpp"
#include "gpu/kernels/shortlist.cuh"

namespace troupe::cuda {
namespace {

/// An extreme repetition penalty makes a token as likely or as unlikely as any, but never bans it.
__device__ __forceinline__ float edited(float logit, const LogitEdit& edit,
                                        float repetition_penalty) {
  if (logit == -INFINITY || edit.bias == -INFINITY) return -INFINITY;
  logit += edit.bias;
  if (edit.repeated) logit = logit > 0 ? logit / repetition_penalty : logit * repetition_penalty;
  return fminf(fmaxf(logit - edit.penalty, -FLT_MAX), FLT_MAX);
}

__device__ __forceinline__ float* own_scratch(const SampleArgs& args) {
  return args.scratch + std::int64_t{blockIdx.x} * args.stride;
}

__device__ __forceinline__ bool reports_processed(const SampleTask& task) {
  return task.num_top >= 0 && task.forced < 0 &&
         (task.mode == LogprobsMode::processed_logits ||
          task.mode == LogprobsMode::processed_logprobs);
}

/// The logits after the task's mask and edits, copied only if it has any.
__device__ __forceinline__ Shortlist adjusted(const SampleArgs& args, const SampleTask& task,
                                              const float* logits) {
  if (task.mask < 0 && task.num_edits == 0) return {logits, args.num_tokens};
  float* copy = own_scratch(args);
  const int first_word = task.mask * ((args.num_tokens + 31) / 32);
#pragma unroll 4
  for (int token = thread_index(); token < args.num_tokens; token += sample_threads) {
    const bool allowed =
        task.mask < 0 || (args.masks[first_word + token / 32] >> token % 32 & 1) != 0;
    copy[token] = allowed ? logits[token] : -INFINITY;
  }
  __syncthreads();
  for (int index = thread_index(); index < task.num_edits; index += sample_threads) {
    const LogitEdit edit = args.edits[task.first_edit + index];
    copy[edit.token] = edited(copy[edit.token], edit, task.repetition_penalty);
  }
  __syncthreads();
  return {copy, args.num_tokens};
}

__device__ __forceinline__ void keep_count(Shortlist& list, int count) {
  list.keep_likeliest(Count(), [=](Measure) { return static_cast<Measure>(count); });
}

/// Leaves in `list` the tokens that it drew from.
__device__ __forceinline__ TokenId pick(const SampleArgs& args, const SampleTask& task,
                                        Shortlist& list) {
  const TokenLogit best = list.likeliest();
  if (!(task.temperature > 0) || best.logit == -INFINITY) return best.token;

  const Mass mass(best.logit, task.temperature);
  if (task.min_p > 0) {
    list.keep_from(best.logit + fminf(log2f(task.min_p), 0.0F) / mass.scale);
  }
  if (task.top_k > 0 && task.top_k < args.num_tokens) keep_count(list, task.top_k);
  if (task.top_p < 1) {
    list.keep_likeliest(mass, [share = fmaxf(task.top_p, 0.0F)](Measure total) {
      return static_cast<Measure>(ceil(static_cast<double>(total) * share));
    });
  }
  return list.draw(mass, task.uniform);
}

__device__ __forceinline__ const float* logits_of(const SampleArgs& args, const SampleTask& task) {
  return args.logits + std::int64_t{task.row} * args.stride;
}

__device__ __forceinline__ bool all_finite(const float* logits, int width) {
  int num_bad = 0;
#pragma unroll 8
  for (int at = thread_index(); at < width; at += sample_threads) {
    num_bad += is_finite(logits[at]) ? 0 : 1;
  }
  return reduce_block<sample_threads>(num_bad, Sum()) == 0;
}

/// A block for each task, here and in `score`.
__global__ void __launch_bounds__(sample_threads, 1) choose(SampleArgs args) {
  const SampleTask task = args.tasks[blockIdx.x].task;
  const float* logits = logits_of(args, task);
  const bool is_usable = all_finite(logits, args.width);
  TokenId token = is_usable ? task.forced : 0;
  if (token < 0) {
    Shortlist list = adjusted(args, task, logits);
    token = pick(args, task, list);
    if (reports_processed(task)) list.copy_kept(own_scratch(args));
  }
  if (thread_index() == 0) {
    args.outcomes[blockIdx.x].is_finite = is_usable;
    args.outcomes[blockIdx.x].chosen.token = token;
    if (task.keep_at >= 0) args.kept[task.keep_at] = token;
  }
}

__device__ __forceinline__ void list_top(Shortlist list, int count, TokenLogit* top) {
  __shared__ int listed;
  if (thread_index() == 0) listed = 0;  // The selection's barriers publish this.
  keep_count(list, count);
  list.for_each([&](int token, float logit) { top[atomicAdd(&listed, 1)] = {token, logit}; });
}

__global__ void __launch_bounds__(sample_threads, 1) score(SampleArgs args) {
  const PlacedTask placed = args.tasks[blockIdx.x];
  Outcome& outcome = args.outcomes[blockIdx.x];
  if (placed.task.num_top < 0 || !outcome.is_finite) return;
  const SampleTask& task = placed.task;
  const bool is_processed = reports_processed(task);
  const float* logits = is_processed ? own_scratch(args) : logits_of(args, task);
  const Shortlist all(logits, is_processed ? args.num_tokens : args.width);
  const TokenId chosen = outcome.chosen.token;
  const float own = all.logit(chosen);
  const Mass mass(all.likeliest().logit,
                  is_processed && task.temperature > 0 ? task.temperature : 1);

  Measure total = 0;
  int ahead = 0;
  int allowed = 0;
  all.for_each([&](int token, float logit) {
    total += mass(logit);
    ++allowed;
    if (token < args.num_tokens && (logit > own || (logit == own && token < chosen))) ++ahead;
  });
  total = reduce_block<sample_threads>(total, Sum());
  ahead = reduce_block<sample_threads>(ahead, Sum());
  allowed = reduce_block<sample_threads>(allowed, Sum());
  if (thread_index() == 0) {
    outcome.num_allowed = allowed;
    outcome.chosen.logit = own;
    outcome.rank = ahead + 1;
    outcome.max_logit = mass.max_logit;
    outcome.total_mass = total;
  }
  TokenLogit* top = args.tops + placed.first_top;
  if (task.first_listed >= 0) {
    for (int at = thread_index(); at < task.num_top; at += sample_threads) {
      top[at].logit = logits[top[at].token];
    }
  } else if (task.num_top > 0) {
    list_top({logits, args.num_tokens}, task.num_top, top);
  }
}

}  // namespace

void enqueue(const SampleArgs& args, cudaStream_t stream) {
  launch(choose, {dim3(args.num_tasks), sample_threads}, args, stream);
  launch(score, {dim3(args.num_tasks), sample_threads}, args, stream);
}

}  // namespace troupe::cuda
