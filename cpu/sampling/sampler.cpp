#include "cpu/sampling/sampler.hpp"

#include <algorithm>
#include <cmath>

#include "core/support/check.hpp"
#include "core/token_mask.hpp"
#include "model/device/sample_check.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sampling/sampler.cpp"
#include <hwy/foreach_target.h>

#include "cpu/sampling/shortlist_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

bool is_finite(std::span<const float> logits) {
  const int count = static_cast<int>(logits.size());
  FiniteCheck check;
  int at = 0;
  for (; at + lanes <= count; at += lanes) check.add(load(&logits[at]));
  if (at < count) check.add(hn::IfThenElseZero(first_lanes(count - at), load(&logits[at])));
  return check.passed();
}

/// An extreme repetition penalty makes a token as likely or as unlikely as any, but never bans it.
float edited(float logit, const LogitEdit& edit, float repetition_penalty) {
  if (logit == -infinity || edit.bias == -infinity) return -infinity;
  logit += edit.bias;
  if (edit.repeated) logit = logit > 0 ? logit / repetition_penalty : logit * repetition_penalty;
  return std::clamp(logit - edit.penalty, -max_float, max_float);
}

TokenId draw(const float* logits, const SampleJob& job, const SampleTask& task, Shortlist& list) {
  const std::size_t words = mask_words(job.num_tokens);
  list.fill(logits, job.num_tokens, task.mask < 0 ? nullptr : &job.masks[task.mask * words]);
  for (const LogitEdit& edit : job.edits.subspan(task.first_edit, task.num_edits)) {
    if (edit.token < 0 || edit.token >= job.num_tokens) continue;
    list.logit(edit.token) = edited(list.logit(edit.token), edit, task.repetition_penalty);
  }
  const float max_logit = list.max_logit();
  if (!(task.temperature > 0) || max_logit == -infinity) return list.first_with(max_logit);

  const Mass mass(max_logit, task.temperature);
  if (task.min_p > 0) list.keep({max_logit + std::log2(std::min(task.min_p, 1.0F)) / mass.scale});
  if (task.top_k > 0 && task.top_k < list.size()) list.keep_likeliest(task.top_k, Count());
  if (task.top_p < 1) list.keep_likeliest(task.top_p * list.total(mass), mass);
  return list.draw(mass, task.uniform);
}

/// Ties go to the lower id, as they do among the alternatives.
int rank_of(TokenId token, const float* logits, int count) {
  const Vector own = splat(logits[token]);
  int ahead = 0;
  for (int at = 0; at < count; at += lanes) {
    const Vector logit = load(logits + at);
    const Mask earlier_tie = hn::And(hn::Eq(logit, own), first_lanes(token - at));
    const Mask likelier = hn::Or(hn::Gt(logit, own), earlier_tie);
    ahead += hn::CountTrue(floats, hn::And(likelier, first_lanes(count - at)));
  }
  return ahead + 1;
}

/// `report.top` comes with the size that it is to have.
void score(std::span<const float> logits, int num_tokens, TokenId token, Shortlist& list,
           Logprobs& report) {
  list.fill(logits.data(), static_cast<int>(logits.size()), nullptr);
  const Mass mass(list.max_logit(), 1);
  const double log_total = std::log(list.total(mass));
  const auto logprob_of = [&](TokenId id) {
    const double logprob = static_cast<double>(logits[id]) - mass.max_logit - log_total;
    return static_cast<float>(std::max<double>(logprob, min_logprob));
  };
  report.chosen = {token, logprob_of(token)};
  report.rank = rank_of(token, logits.data(), num_tokens);
  if (report.top.empty()) return;

  list.resize(num_tokens);
  list.keep_likeliest(static_cast<double>(report.top.size()), Count());
  // Sorted while they hold logits, since different logits may round to one logprob.
  for (int index = 0; index < list.size(); ++index) {
    report.top[index] = {list.token(index), list.logit(index)};
  }
  std::ranges::sort(report.top, [](const Candidate& a, const Candidate& b) {
    return a.logprob != b.logprob ? a.logprob > b.logprob : a.token < b.token;
  });
  for (Candidate& candidate : report.top) candidate.logprob = logprob_of(candidate.token);
}

}  // namespace

void run_task(std::span<const float> logits, const SampleJob& job, const SampleTask& task,
              float* scratch, std::int64_t stride, DrawnToken& result) {
  if (!is_finite(logits)) {
    result = {.dead_end = DeadEnd{DeadEnd::Kind::not_finite}};
    return;
  }
  Shortlist list(scratch, stride);
  result.token = task.forced >= 0 ? task.forced : draw(logits.data(), job, task, list);
  if (result.logprobs) score(logits, job.num_tokens, result.token, list, *result.logprobs);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
namespace {

HWY_EXPORT(run_task);

constexpr int arrays_per_thread = 3;

}  // namespace

void Sampler::reserve(int width) {
  const std::int64_t stride = Rows::stride_for(width + 2 * line_floats);
  if (stride <= stride_) return;
  scratch_ = Mapping(pool_.size() * arrays_per_thread * stride * sizeof(float), Pages::small);
  stride_ = stride;
}

void Sampler::run(const Rows& logits, const SampleJob& job, std::span<DrawnToken> results) {
  TROUPE_CHECK(results.size() == job.tasks.size());
  TROUPE_CHECK(job.num_tokens > 0 && job.num_tokens <= logits.width);
  // Whatever can throw happens here, on the caller's thread.
  for (std::size_t index = 0; index < results.size(); ++index) {
    const SampleTask& task = job.tasks[index];
    check_task(task, job, logits.count, logits.width);
    results[index] = {};
    if (task.num_top < 0) continue;
    results[index].logprobs.emplace().top.resize(std::min(task.num_top, job.num_tokens));
  }
  pool_.run(static_cast<int>(results.size()), [&](int index, int thread) {
    const SampleTask& task = job.tasks[index];
    const std::span<const float> row(logits[task.row], logits.width);
    float* scratch = scratch_.data<float>() + thread * arrays_per_thread * stride_;
    HWY_DYNAMIC_DISPATCH(run_task)(row, job, task, scratch, stride_, results[index]);
  });
}

}  // namespace troupe::cpu
#endif
