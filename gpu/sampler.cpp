#include "gpu/sampler.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "core/token_mask.hpp"
#include "gpu/kernels/sizes.hpp"
#include "model/device/sample_check.hpp"

namespace troupe::cuda {
namespace {

constexpr int tasks_per_launch = 128;  // A task fills a multiprocessor, and an H100 has 132.
constexpr int max_pending = 1024;
constexpr int min_capacity = 4096;

/// The kernel lists only tokens that can be drawn. If those are too few, the lowest other ids
/// follow.
void add_banned(std::span<TokenLogit> top, int num_found) {
  if (num_found == std::ssize(top)) return;
  std::set<TokenId> found;
  for (const TokenLogit& one : top.first(num_found)) found.insert(one.token);
  TokenId next = 0;
  for (TokenLogit& one : top.subspan(num_found)) {
    while (found.contains(next)) ++next;
    one = {next++, -INFINITY};
  }
}

float reported_value(float logit, const SampleTask& task, const Outcome& outcome) {
  using enum LogprobsMode;
  if (logit == -INFINITY) return min_logprob;
  const bool is_processed = task.mode == processed_logits || task.mode == processed_logprobs;
  const double temperature = is_processed && task.temperature > 0 ? task.temperature : 1;
  double value = logit / temperature;
  if (task.mode == raw_logprobs || task.mode == processed_logprobs) {
    value = (static_cast<double>(logit) - outcome.max_logit) / temperature -
            std::log(static_cast<double>(outcome.total_mass) / unit_mass);
  }
  return static_cast<float>(std::clamp<double>(value, min_logprob, FLT_MAX));
}

}  // namespace

Sampler::Sampler(Queue& queue)
    : queue_(queue),
      device_tasks_(device_array<PlacedTask>(tasks_per_launch)),
      device_outcomes_(queue.zeros<Outcome>(max_pending)),
      outcomes_(pinned_array<Outcome>(max_pending)) {
  tasks_.reserve(tasks_per_launch);
  pending_.reserve(max_pending);
}

void Sampler::reserve(int width) {
  if (width > max_logits) {
    throw SetupError(fmt::format("the model has a layer {} wide, but on a GPU the limit is {}",
                                 width, max_logits));
  }
  const int capacity = std::max(stride_for(width), min_capacity);
  if (capacity <= capacity_) return;
  finish();
  const int words = tasks_per_launch * static_cast<int>(mask_words(capacity));
  edits_.reserve(capacity);
  masks_.reserve(words);
  device_edits_ = device_array<LogitEdit>(capacity);
  device_masks_ = device_array<std::uint32_t>(words);
  scratch_ = device_array<float>(std::int64_t{tasks_per_launch} * capacity);
  device_tops_ = device_array<TokenLogit>(capacity);
  tops_ = pinned_array<TokenLogit>(capacity);
  capacity_ = capacity;
}

void Sampler::reserve_places(int count) {
  kept_ = queue_.zeros<TokenId>(count);
  num_places_ = count;
}

void Sampler::run(const LogitRows& rows, const SampleJob& job, std::span<DrawnToken> results) {
  TROUPE_CHECK(results.size() == job.tasks.size());
  TROUPE_CHECK(job.num_tokens > 0 && job.num_tokens <= rows.width);
  for (const SampleTask& task : job.tasks) {
    check_task(task, job, rows.count, rows.width);
    TROUPE_CHECK(task.keep_at < num_places_);
  }
  for (std::size_t index = 0; index < results.size(); ++index) {
    SampleTask task = job.tasks[index];
    task.num_top = std::min(task.num_top, job.num_tokens);
    const bool must_finish = pending_.size() == max_pending || num_tops_ + task.num_top > capacity_;
    if (must_finish || tasks_.size() == tasks_per_launch ||
        std::ssize(edits_) + task.num_edits > capacity_) {
      launch(rows, job.num_tokens);
    }
    if (must_finish) finish();
    add(task, job, results[index]);
  }
  launch(rows, job.num_tokens);
}

void Sampler::finish() {
  if (pending_.empty()) return;
  try {
    queue_.wait_for_mark();
    for (std::size_t i = 0; i < pending_.size(); ++i) deliver(pending_[i], outcomes_.get()[i]);
  } catch (...) {
    pending_.clear();  // The caller's results will not outlive the exception.
    throw;
  }
  pending_.clear();
  num_tops_ = 0;
}

void Sampler::add(SampleTask task, const SampleJob& job, DrawnToken& result) {
  const auto edits = job.edits.subspan(task.first_edit, task.num_edits);
  task.first_edit = static_cast<int>(edits_.size());
  for (const LogitEdit& edit : edits) {
    if (edit.token >= 0 && edit.token < job.num_tokens) edits_.push_back(edit);
  }
  TROUPE_CHECK(std::ssize(edits_) <= capacity_);
  task.num_edits = static_cast<int>(edits_.size()) - task.first_edit;
  if (task.mask >= 0) {
    const std::size_t words = mask_words(job.num_tokens);
    const auto mask = job.masks.subspan(task.mask * words, words);
    task.mask = static_cast<int>(masks_.size() / words);
    masks_.insert(masks_.end(), mask.begin(), mask.end());
  }
  if (task.first_listed >= 0) {
    std::vector<TokenLogit> listed;
    listed.reserve(task.num_top);
    for (const TokenId token : job.listed.subspan(task.first_listed, task.num_top))
      listed.push_back({token});
    queue_.upload<TokenLogit>(listed, device_tops_.get() + num_tops_);
  }
  tasks_.push_back({task, num_tops_});
  pending_.push_back({&result, task, num_tops_});
  num_tops_ += std::max(task.num_top, 0);
}

void Sampler::launch(const LogitRows& rows, int num_tokens) {
  if (tasks_.empty()) return;
  const std::size_t first = pending_.size() - tasks_.size();
  const int first_top = tasks_.front().first_top;
  queue_.upload<PlacedTask>(tasks_, device_tasks_.get());
  queue_.upload<LogitEdit>(edits_, device_edits_.get());
  queue_.upload<std::uint32_t>(masks_, device_masks_.get());
  queue_.run(SampleArgs{.num_tasks = static_cast<int>(tasks_.size()),
                        .num_tokens = num_tokens,
                        .width = rows.width,
                        .stride = stride_for(rows.width),
                        .logits = rows.logits,
                        .tasks = device_tasks_.get(),
                        .edits = device_edits_.get(),
                        .masks = device_masks_.get(),
                        .scratch = scratch_.get(),
                        .outcomes = device_outcomes_.get() + first,
                        .tops = device_tops_.get(),
                        .kept = kept_.get()});
  queue_.download(device_outcomes_.get() + first,
                  std::span(outcomes_.get() + first, tasks_.size()));
  queue_.download(device_tops_.get() + first_top,
                  std::span(tops_.get() + first_top, num_tops_ - first_top));
  queue_.mark();
  tasks_.clear();
  edits_.clear();
  masks_.clear();
}

void Sampler::deliver(const Pending& pending, const Outcome& outcome) {
  *pending.result = {.token = outcome.chosen.token};
  if (!outcome.is_finite) pending.result->dead_end = {DeadEnd::Kind::not_finite};
  const SampleTask& task = pending.task;
  if (!outcome.is_finite || task.num_top < 0) return;
  const auto scored = [&](const TokenLogit& one) {
    return Candidate{one.token, reported_value(one.logit, task, outcome)};
  };
  const std::span top(tops_.get() + pending.first_top, task.num_top);
  if (task.first_listed < 0) {
    add_banned(top, std::min(outcome.num_allowed, task.num_top));
    // Sorted by logit, since different logits may round to one logprob.
    std::ranges::sort(top, [](const TokenLogit& a, const TokenLogit& b) {
      return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
    });
  }
  Logprobs& report = pending.result->logprobs.emplace();
  report.chosen = scored(outcome.chosen);
  report.rank = outcome.rank;
  report.top.resize(top.size());
  std::ranges::transform(top, report.top.begin(), scored);
}

}  // namespace troupe::cuda
