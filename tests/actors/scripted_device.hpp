// A device that does no arithmetic. Each token that it draws is a function of the context that it
// reads back from its cache, and it checks every block that a row would read.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "core/support/check.hpp"
#include "tools/bench/free_device.hpp"

namespace troupe::test {

using Script = std::function<TokenId(const std::vector<TokenId>& context, float uniform)>;

/// Whether the logits after a context are not finite.
inline bool overflows(std::span<const TokenId> context, std::span<const TokenId> fatal_run) {
  return !fatal_run.empty() && !std::ranges::search(context, fatal_run).empty();
}

/// Moves a draw's random number, so that what is drawn shows what went into `tilt`.
inline float tilted(float uniform, std::int64_t tilt) {
  return static_cast<float>((static_cast<std::int64_t>(uniform * 0x1p24F) + tilt) & 0xFFFFFF) *
         0x1p-24F;
}

/// Stands for a context and one more token. That of no tokens is the number of the adapter.
inline std::uint64_t digest_after(std::uint64_t digest, TokenId token) {
  return digest * 1'000'003 + token + 1;
}

/// The model's width, and so that of a pooled vector.
inline constexpr int scripted_width = 16;

/// What is read out of the rows from `first` up to `end`. `digest` is of the context of the last.
inline std::vector<float> scripted_vector(int first, int end, std::uint64_t digest) {
  std::vector<float> values{static_cast<float>(first), static_cast<float>(end),
                            static_cast<float>(digest % 1'000'033)};
  values.resize(scripted_width);
  return values;
}

/// What a device has seen of windows and state.
struct CacheCounts {
  int slid_segments = 0;  ///< Those whose tables lacked the blocks behind a window.
  int snapshots = 0;
  int skipped_snapshots = 0;  ///< Segments that passed a rolling one's place, and saved nothing.
  int restores = 0;
  int state_forks = 0;
};

class ScriptedDevice final : public bench::FreeDevice {
 public:
  struct Hooks {
    /// As a step ends. The digest stands for the context of every row.
    std::function<void(int num_rows, std::uint64_t digest)> on_step = [](int, std::uint64_t) {};
    std::function<void()> on_abandon = [] {};
    std::shared_ptr<CacheCounts> counts = std::make_shared<CacheCounts>();
  };

  /// `snapshot_interval` is 0 if no rolling snapshots are due.
  ScriptedDevice(Script script, std::vector<TokenId> fatal_run, int snapshot_interval, Hooks hooks);

  std::string description() const override { return "scripted"; }
  void reserve(const CacheShape& shape, const StepLimits& limits) override;

  /// An adapter's number is the scale of its first module.
  void load_adapter(int slot, const std::vector<LowRankUpdate>& updates) override;

  void upload(const Batch& batch) override;
  void attend(Buffer, int layer, const AttentionOptions& options, Buffer, int) override;
  void copy_blocks(std::span<const BlockCopy> copies) override;
  void discard_blocks(std::span<const BlockId> blocks) override;
  void gather(Buffer, std::span<const std::int32_t> rows, Buffer) override;
  /// A token's logprob is minus the length of its context. The draw is tilted by the number of its
  /// adapter, by 4 `min_p`, and for each token t by (t + 1) (2 (bias - penalty) + whether a
  /// repetition penalty applies).
  void sample(Buffer, const SampleJob& job, std::span<DrawnToken> results) override;
  void synchronize() override;
  void average(Buffer, std::span<const RowRun> runs, Buffer) override;
  std::vector<float> read(Buffer, int) override { return averages_; }
  void abandon() noexcept override { hooks_.on_abandon(); }

 private:
  /// A run of tokens from position 0. The first context is none.
  struct Context {
    int parent = 0;  ///< Without its last token.
    TokenId token = 0;
    int size = 0;
    std::uint64_t digest = 0;
    int adapter = 0;  ///< Its number, or 0 for the base model.
  };

  /// Stands for a position's keys and values, or for a block of state.
  struct Cell {
    int context = 0;
    int column = -1;  ///< Those of state follow those of a row.
  };

  Cell& cell(BlockId block, int index);
  Cell& kv_cell(const Segment& segment, int position, int column);
  std::vector<TokenId> tokens_of(int context) const;
  int context_before(const Segment& segment);
  void compute(const Segment& segment, const Batch& batch);
  void write_state(int table_offset, int context);
  void check_state(int table_offset, int context);
  void count_skipped(const Segment& segment, const Batch& batch);

  Script script_;
  std::vector<TokenId> fatal_run_;
  int snapshot_interval_;
  Hooks hooks_;
  CacheShape shape_;
  BlockId reserved_block_ = 0;
  std::vector<std::vector<Cell>> blocks_;
  std::vector<Context> contexts_{Context{}};
  std::map<int, int> adapters_{{-1, 0}};  ///< The number in each slot.
  std::set<std::uint64_t> saved_;         ///< The digests of all snapshots so far.

  // Of the step.
  bool is_in_step_ = false;  ///< From its upload to the first wait. Drafts take more waits.
  std::vector<Segment> segments_;
  std::vector<BlockId> tables_;
  std::vector<int> rows_;  ///< Each row's context.
  std::vector<std::int32_t> gathered_;
  std::vector<float> averages_;
};

}  // namespace troupe::test
