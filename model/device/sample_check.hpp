// The check that every device makes of a sampling task before it indexes memory with it.
#pragma once

#include "core/support/check.hpp"
#include "core/token_mask.hpp"
#include "model/device/sample_job.hpp"

namespace troupe {

/// The logits are [rows, width].
inline void check_task(const SampleTask& task, const SampleJob& job, int rows, int width) {
  TROUPE_CHECK(task.row >= 0 && task.row < rows);
  TROUPE_CHECK(task.forced < width);
  TROUPE_CHECK(task.first_edit >= 0 && task.num_edits >= 0);
  TROUPE_CHECK(task.first_edit + task.num_edits <= std::ssize(job.edits));
  TROUPE_CHECK(task.mask < 0 || (task.mask + 1) * mask_words(job.num_tokens) <= job.masks.size());
  if (task.first_listed < 0) return;
  TROUPE_CHECK(task.num_top >= 0 && task.num_top <= job.num_tokens);
  TROUPE_CHECK(task.first_listed + task.num_top <= std::ssize(job.listed));
  for (const TokenId token : job.listed.subspan(task.first_listed, task.num_top))
    TROUPE_CHECK(token >= 0 && token < job.num_tokens);
}

}  // namespace troupe
