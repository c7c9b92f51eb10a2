// A device that does no arithmetic. Its KV cache holds token ids, and each token that it draws is a
// function of the context read back through the block tables, so any mistake with blocks shows.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "core/support/check.hpp"
#include "model/device/device.hpp"

namespace troupe::test {

using Script = std::function<TokenId(const std::vector<TokenId>& context, float uniform)>;

/// Whether the logits after a context are not finite.
inline bool overflows(std::span<const TokenId> context, std::span<const TokenId> fatal_run) {
  return !fatal_run.empty() && !std::ranges::search(context, fatal_run).empty();
}

class ScriptedDevice final : public Device {
 public:
  struct Hooks {
    /// As a step ends. The digest stands for the context of every row.
    std::function<void(int num_rows, std::uint64_t digest)> on_step = [](int, std::uint64_t) {};
    std::function<void()> on_abandon = [] {};
  };

  ScriptedDevice(Script script, std::vector<TokenId> fatal_run, Hooks hooks)
      : script_(std::move(script)), fatal_run_(std::move(fatal_run)), hooks_(std::move(hooks)) {}

  std::string description() const override { return "scripted"; }
  Matrix load_matrix(const MatrixSpec&) override { return {}; }
  Norm load_norm(const NormSpec&) override { return {}; }
  Rope load_rope(const RopeSpec&) override { return {}; }
  Buffer allocate(int, int) override { return {}; }
  std::int64_t kv_block_bytes(const AttentionShape&) const override { return 1; }
  std::int64_t default_kv_bytes() const override { return 0; }
  void reserve(const AttentionShape& shape, const StepLimits& limits) override {
    block_size_ = shape.block_size;
    blocks_.assign(limits.num_blocks, std::vector<TokenId>(block_size_, unwritten));
  }

  void upload(const Batch& batch) override {
    contexts_.clear();
    rows_.clear();
    digest_ = 0;
    for (const Segment& segment : batch.segments) {
      for (int row = segment.first_row; row < segment.first_row + segment.num_rows; ++row) {
        cell(batch, segment, batch.positions[row]) = batch.tokens[row];
      }
    }
    for (const Segment& segment : batch.segments) {
      const auto start = std::ssize(contexts_);
      for (int position = 0; position < segment.first_position + segment.num_rows; ++position) {
        const TokenId token = contexts_.emplace_back(cell(batch, segment, position));
        TROUPE_CHECK(token != unwritten);
        digest_ = digest_ * 1'000'003 + token + 1;
        if (position >= segment.first_position) rows_.emplace_back(start, std::ssize(contexts_));
      }
    }
  }
  void embed(Matrix, std::optional<Matrix>, Buffer, int) override {}
  void add_norm(Buffer, std::optional<Buffer>, Norm, Buffer, int) override {}
  void linear(Buffer, Matrix, Buffer, int) override {}
  void rope_and_store(Buffer, std::optional<HeadNorms>, std::optional<Rope>, int, int) override {}
  void attend(Buffer, int, const AttentionOptions&, Buffer, int) override {}
  void all_reduce(Buffer, int) override {}

  void copy_blocks(std::span<const BlockCopy> copies) override {
    for (const BlockCopy& copy : copies) blocks_.at(copy.to) = blocks_.at(copy.from);
  }
  void discard_blocks(std::span<const BlockId> blocks) override {
    for (const BlockId block : blocks) std::ranges::fill(blocks_.at(block), unwritten);
  }
  void gather(Buffer, std::span<const std::int32_t> rows, Buffer) override {
    gathered_.assign(rows.begin(), rows.end());
  }
  /// A token's logprob is minus the length of its context.
  void sample(Buffer, const SampleJob& job, std::span<DrawnToken> results) override {
    for (std::size_t i = 0; i < results.size(); ++i) {
      const SampleTask& task = job.tasks[i];
      const auto [start, end] = rows_.at(gathered_.at(task.row));
      const std::vector<TokenId> context(contexts_.begin() + start, contexts_.begin() + end);
      if (overflows(context, fatal_run_)) {
        results[i] = {.dead_end = DeadEnd{DeadEnd::Kind::not_finite}};
        continue;
      }
      results[i].token = task.forced >= 0 ? task.forced : script_(context, task.uniform);
      if (task.num_top >= 0)
        results[i].logprobs = Logprobs{{results[i].token, -static_cast<float>(context.size())}};
    }
  }
  void synchronize() override { hooks_.on_step(static_cast<int>(rows_.size()), digest_); }
  void abandon() noexcept override { hooks_.on_abandon(); }

  std::vector<float> read(Buffer, int) override { return {}; }

 private:
  static constexpr TokenId unwritten = -1;

  TokenId& cell(const Batch& batch, const Segment& segment, int position) {
    return blocks_.at(
        batch.block_tables[segment.table_offset + position / block_size_])[position % block_size_];
  }

  Script script_;
  std::vector<TokenId> fatal_run_;
  Hooks hooks_;
  int block_size_ = 0;
  std::vector<std::vector<TokenId>> blocks_;
  std::vector<TokenId> contexts_;  ///< Of the step's sequences, end to end.
  std::vector<std::pair<std::ptrdiff_t, std::ptrdiff_t>> rows_;  ///< Each row's range of those.
  std::uint64_t digest_ = 0;
  std::vector<std::int32_t> gathered_;
};

}  // namespace troupe::test
