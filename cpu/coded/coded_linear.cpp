#include "cpu/coded/coded_linear.hpp"

#include <algorithm>
#include <ranges>

#include "core/support/check.hpp"

namespace troupe::cpu {
namespace {

constexpr std::size_t max_jobs = 512;
/// Tasks take fewer panels rather than leave a thread fewer tasks than this.
constexpr int min_thread_tasks = 4;

/// Enough for both a value and a gate, in any form.
std::int64_t most_words(int rows, int width) {
  return 2 * std::int64_t{rows} * round_up(width, step_inputs);
}

}  // namespace

CodedLinear::CodedLinear(ThreadPool& pool) : pool_(pool) {
  jobs_.reserve(max_jobs);
  inputs_.reserve(2 * max_jobs);
}

void CodedLinear::reserve(int rows, int width) {
  const std::int64_t bytes = most_words(rows, width) * std::int64_t{sizeof(InputWord)};
  if (bytes > room_.size()) room_ = Mapping(bytes, Pages::huge);
}

void CodedLinear::add(const Rows& in, CodedWeights weights, const Rows& out,
                      const RowUpdate* updates) {
  if (in.count == 0) return;
  const std::int64_t room_words = room_.size() / std::int64_t{sizeof(InputWord)};
  TROUPE_CHECK(most_words(in.count, in.width) <= room_words);
  for (int first_vector = 0; const Section& section : weights) {
    std::int64_t needed = section.value.form.row_words();
    if (section.gate) needed += section.gate->form.row_words();
    if (used_words_ + in.count * needed > room_words || jobs_.size() == max_jobs) finish();
    CodedTask task{.section = &section,
                   .in = input_for(in, section.value.form),
                   .out = out,
                   .updates = updates,
                   .first_vector = first_vector};
    first_vector += section.num_panels * (section.gate ? 4 : 2);
    if (section.gate) task.gate_in = input_for(in, section.gate->form);
    jobs_.push_back({task});
  }
}

void CodedLinear::finish() {
  if (jobs_.empty()) return;
  prepare_inputs();
  plan_tasks();
  pool_.run(jobs_.back().end_task, [&](int index, int) {
    const Job& job = *std::ranges::upper_bound(jobs_, index, {}, &Job::end_task);
    if (&job != jobs_.data()) index -= (&job - 1)->end_task;
    CodedTask task = job.task;
    const int first_row = index / task.panel_stride * job.block_rows;
    task.rows = {first_row, std::min(first_row + job.block_rows, task.out.count)};
    task.first_panel = index % task.panel_stride;
    run_coded_task(task);
  });
  jobs_.clear();
  inputs_.clear();
  used_words_ = 0;
}

/// A matrix's pieces share what they can.
const InputWord* CodedLinear::input_for(const Rows& rows, const InputForm& form) {
  for (const auto& input : std::views::reverse(inputs_)) {
    if (input.rows.data != rows.data || input.rows.count != rows.count) break;
    if (*input.form == form) return input.words;
  }
  const int first_tile = inputs_.empty() ? 0 : inputs_.back().end_tile;
  inputs_.push_back({rows, &form, room_.data<InputWord>() + used_words_,
                     first_tile + divide_up(rows.count, form.tile_height)});
  used_words_ += rows.count * form.row_words();
  return inputs_.back().words;
}

void CodedLinear::prepare_inputs() {
  pool_.run(inputs_.back().end_tile, [&](int tile, int) {
    const Input& input = *std::ranges::upper_bound(inputs_, tile, {}, &Input::end_tile);
    if (&input != inputs_.data()) tile -= (&input - 1)->end_tile;
    const InputForm& form = *input.form;
    const int first = tile * form.tile_height;
    prepare_tile(input.rows.slice({first, std::min(first + form.tile_height, input.rows.count)}),
                 form, input.words + first * form.row_words());
  });
}

/// A task's panels lie far apart, and the next task has the next of each. So a thread reads a few
/// long streams.
void CodedLinear::plan_tasks() {
  std::int64_t most_tasks = 0;
  for (const Job& job : jobs_)
    most_tasks += job.task.section->num_panels * divide_up(job.task.out.count, max_task_rows);
  const auto panels =
      std::clamp<std::int64_t>(most_tasks / (min_thread_tasks * pool_.size()), 1, task_panels);
  int count = 0;
  for (Job& job : jobs_) {
    const int rows = job.task.out.count;
    job.block_rows = round_up(divide_up(rows, divide_up(rows, max_task_rows)), task_row_unit);
    job.task.panel_stride = divide_up(job.task.section->num_panels, panels);
    job.end_task = count += divide_up(rows, job.block_rows) * job.task.panel_stride;
  }
}

}  // namespace troupe::cpu
