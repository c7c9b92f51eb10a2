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

/// Turns the logits of a row, where a banned token's is minus infinity, into what is reported.
class Scale {
 public:
  /// `list` holds the row.
  Scale(const Shortlist& list, float temperature, bool takes_softmax) : temperature_(temperature) {
    if (!takes_softmax) return;
    max_logit_ = list.max_logit();
    if (max_logit_ > -infinity) log_total_ = std::log(list.total(Mass(max_logit_, temperature)));
  }

  float operator()(float logit) const {
    if (logit == -infinity) return min_logprob;
    const double value = (static_cast<double>(logit) - max_logit_) / temperature_ - log_total_;
    return static_cast<float>(std::clamp<double>(value, min_logprob, max_float));
  }

 private:
  float temperature_;
  float max_logit_ = 0;
  double log_total_ = 0;
};

/// Leaves logits in `top`, since different ones may round to one logprob. `list` holds the row.
void find_likeliest(const float* logits, int num_tokens, Shortlist& list,
                    std::span<Candidate> top) {
  list.resize(num_tokens);
  list.keep_likeliest(static_cast<double>(top.size()), Count());
  int count = 0;
  for (; count < list.size(); ++count) top[count] = {list.token(count), list.logit(count)};
  for (TokenId token = 0; count < std::ssize(top); ++token) {
    if (logits[token] == -infinity) top[count++] = {token, -infinity};
  }
  std::ranges::sort(top, [](const Candidate& a, const Candidate& b) {
    return a.logprob != b.logprob ? a.logprob > b.logprob : a.token < b.token;
  });
}

/// `report.top` comes with the size that it is to have.
void score(std::span<const float> logits, float temperature, const SampleJob& job,
           const SampleTask& task, TokenId token, Shortlist& list, Logprobs& report) {
  list.fill(logits.data(), static_cast<int>(logits.size()), nullptr);
  const Scale scale(
      list, temperature,
      task.mode == LogprobsMode::raw_logprobs || task.mode == LogprobsMode::processed_logprobs);
  report.chosen = {token, scale(logits[token])};
  report.rank = rank_of(token, logits.data(), job.num_tokens);
  if (task.first_listed >= 0) {
    for (int index = 0; index < task.num_top; ++index) {
      const TokenId listed = job.listed[task.first_listed + index];
      report.top[index] = {listed, logits[listed]};
    }
  } else if (!report.top.empty()) {
    find_likeliest(logits.data(), job.num_tokens, list, report.top);
  }
  for (Candidate& candidate : report.top) candidate.logprob = scale(candidate.logprob);
}

/// Writes what is left in `list` as a whole row.
void spread(Shortlist& list, std::span<float> row) {
  std::ranges::fill(row, -infinity);
  for (int index = 0; index < list.size(); ++index) row[list.token(index)] = list.logit(index);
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
  if (!result.logprobs) return;
  float temperature = 1;
  if (task.forced < 0 && (task.mode == LogprobsMode::processed_logprobs ||
                          task.mode == LogprobsMode::processed_logits)) {
    const std::span<float> processed(scratch + Shortlist::num_arrays * stride, job.num_tokens);
    spread(list, processed);
    logits = processed;
    if (task.temperature > 0) temperature = task.temperature;
  }
  score(logits, temperature, job, task, result.token, list, *result.logprobs);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
namespace {

HWY_EXPORT(run_task);

/// A shortlist's three, and one for processed logits.
constexpr int arrays_per_thread = 4;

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
