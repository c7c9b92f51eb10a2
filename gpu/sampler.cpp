#include "gpu/sampler.hpp"

#include <algorithm>
#include <cmath>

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

void Sampler::run(const LogitRows& rows, const SampleJob& job, std::span<DrawnToken> results) {
  TROUPE_CHECK(results.size() == job.tasks.size());
  TROUPE_CHECK(job.num_tokens > 0 && job.num_tokens <= rows.width);
  for (const SampleTask& task : job.tasks) check_task(task, job, rows.count, rows.width);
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
  try {
    queue_.download(device_outcomes_.get(), std::span(outcomes_.get(), pending_.size()));
    queue_.download(device_tops_.get(), std::span(tops_.get(), num_tops_));
    queue_.wait();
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
  tasks_.push_back({task, num_tops_});
  pending_.push_back({&result, task.num_top, num_tops_});
  num_tops_ += std::max(task.num_top, 0);
}

void Sampler::launch(const LogitRows& rows, int num_tokens) {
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
                        .outcomes = device_outcomes_.get() + (pending_.size() - tasks_.size()),
                        .tops = device_tops_.get()});
  tasks_.clear();
  edits_.clear();
  masks_.clear();
}

void Sampler::deliver(const Pending& pending, const Outcome& outcome) {
  *pending.result = {.token = outcome.chosen.token};
  if (!outcome.is_finite) pending.result->dead_end = {DeadEnd::Kind::not_finite};
  if (!outcome.is_finite || pending.num_top < 0) return;
  const double log_total = std::log(static_cast<double>(outcome.total_mass) / unit_mass);
  const auto scored = [&](const TokenLogit& one) {
    const double logprob = static_cast<double>(one.logit) - outcome.max_logit - log_total;
    return Candidate{one.token, static_cast<float>(std::max<double>(logprob, min_logprob))};
  };
  // Sorted by logit, since different logits may round to one logprob.
  const std::span top(tops_.get() + pending.first_top, pending.num_top);
  std::ranges::sort(top, [](const TokenLogit& a, const TokenLogit& b) {
    return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
  });
  Logprobs& report = pending.result->logprobs.emplace();
  report.chosen = scored(outcome.chosen);
  report.rank = outcome.rank;
  report.top.resize(top.size());
  std::ranges::transform(top, report.top.begin(), scored);
}

}  // namespace troupe::cuda
