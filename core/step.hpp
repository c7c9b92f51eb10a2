// One forward pass: the plan that the scheduler gives a worker, and the result that comes back.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/adapter.hpp"
#include "core/dead_end.hpp"
#include "core/ids.hpp"
#include "core/logprobs.hpp"
#include "core/pooling.hpp"
#include "core/sampling.hpp"

namespace troupe {

/// Consecutive positions of one sequence. A row is one position's place in the step.
struct Segment {
  std::int32_t first_row = 0;
  std::int32_t num_rows = 0;
  std::int32_t first_position = 0;
  /// Where the sequence's table starts in the step's block tables; see TableShape. Its rows cover
  /// every position from 0 to the segment's last. Its state is that before `first_position`, and is
  /// advanced in place. At position 0 it is not read.
  std::int32_t table_offset = 0;
  /// In a plan, an index into its adapters; on a device, a slot. -1 is the base model.
  std::int32_t adapter = -1;
  std::int32_t second_start = 0;  ///< The first position of token type 1; 0 is none.
};

struct BlockCopy {
  BlockId from = 0;
  BlockId to = 0;
};

/// Saves a sequence's recurrent state as it is just after a row, for later prefix hits.
struct StateSnapshot {
  std::int32_t row = 0;
  std::int32_t table_offset = 0;  ///< Where the blocks that take it start in the block tables.
};

inline constexpr int max_segment_snapshots = 8;

/// Seats a new or resumed choice. The worker rebuilds its penalty counts from the tokens.
struct SlotStart {
  Slot slot{};
  std::shared_ptr<const SamplingRules> rules;
  std::uint64_t seed = 0;
  std::shared_ptr<const std::vector<TokenId>> prompt;
  std::vector<TokenId> output;
  int max_tokens = 0;     ///< The most that `output` will come to.
  std::string draft_key;  ///< Only choices with the same key draft from each other's output.
  std::shared_ptr<const std::vector<TokenId>> prediction;  ///< May be null.
};

/// A row whose input was still in flight at planning: it is the token last drawn in `slot`.
struct PendingInput {
  int row = 0;
  Slot slot{};
};

/// Draws a slot's next token from a row's logits. Siblings that fork share a row.
struct Draw {
  int row = 0;
  Slot slot{};
  /// The rest of its segment: rows whose inputs the worker guesses. It draws from each in turn for
  /// as long as the token before was the guess, and ended nothing.
  int num_drafts = 0;
};

/// The known token after the last row of a segment that does not draw.
struct Sequel {
  int row = 0;
  TokenId token = 0;
};

/// Asks for the logprobs of a known next token, which is how a prompt is scored.
struct Score {
  int row = 0;
  TokenId token = 0;
  int num_top = 0;
  LogprobsMode mode = LogprobsMode::raw_logprobs;
};

/// Asks what the model makes of a prompt. The rows are those of its last segment.
struct ReadOut {
  int first_row = 0;
  int num_rows = 0;
  Pooling pooling;
};

/// A worker carries out the members in the order given here.
struct StepPlan {
  std::vector<SlotStart> starts;
  std::vector<AdapterPtr> adapters;  ///< Those that the segments name, each once.
  std::vector<PendingInput> pending_inputs;
  std::vector<BlockCopy> restores;  ///< Before the forward pass: the state of a prefix hit.
  std::vector<TokenId> tokens;      ///< One per row.
  std::vector<Segment> segments;    ///< In row order, without gaps.
  std::vector<BlockId> block_tables;
  std::vector<StateSnapshot> snapshots;  ///< At most one for a row.
  /// After the forward pass: a forked prompt's partial blocks and state.
  std::vector<BlockCopy> copies;
  std::vector<Draw> draws;         ///< In row order.
  std::vector<Score> scores;       ///< In row order.
  std::vector<ReadOut> read_outs;  ///< In row order.
  std::vector<Sequel> sequels;     ///< Only with speculation.
  bool forgets_outputs = false;    ///< No later draft comes from another choice's earlier output.
};

struct DrawnToken {
  TokenId token = 0;
  std::optional<Logprobs> logprobs;
  /// If set, nothing was drawn. `token` is then only a valid input for a step already in flight.
  std::optional<DeadEnd> dead_end;
};

/// An offer of drafts for a slot's next draw. It holds for the next step only.
struct Proposal {
  Slot slot{};
  std::vector<float> chances;  ///< For each draft, that it and all before it will be accepted.
};

struct StepResult {
  std::vector<DrawnToken> drawn;  ///< Each draw's run of tokens, one after another.
  std::vector<Logprobs> scored;   ///< One per score.
  /// The indices, ascending, of the scores whose logits were not finite. Their logprobs are empty.
  std::vector<int> failed_scores;
  /// One per read-out, and null where it was not finite.
  std::vector<std::shared_ptr<const Pooled>> pooled;
  /// One per draw: its accepted drafts plus 1. Empty if no draw has drafts, and so each run is 1.
  std::vector<int> run_lengths;
  std::vector<Proposal> proposals;  ///< In the order of the draws, for some of them.
};

}  // namespace troupe
