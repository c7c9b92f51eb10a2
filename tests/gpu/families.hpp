// Sequences that share the starts of their tables, on a device, with their attention in float64.
#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "model/device/chunk_upload.hpp"
#include "tests/gpu/bench.hpp"

namespace troupe::test {

/// A sequence has its parent's first `shared` positions, which are whole blocks.
struct Lineage {
  int parent = -1;
  int shared = 0;
};

struct FamilyLayer {
  AttentionShape shape;
  int block_size = 16;
  int window = 0;
  bool has_sinks = false;
  bool is_bidirectional = false;
};

/// The layer lies in the middle column of three, behind a block of state. Its blocks are scattered.
class Families {
 public:
  /// No step has more rows, and no sequence more positions, than `max_positions`.
  Families(const CudaOptions& options, const FamilyLayer& layer, std::vector<Lineage> lineages,
           int max_positions);

  /// Gives each sequence its positions up to the length that is listed for it.
  void fill(const std::vector<int>& lengths);
  Values attend(const std::vector<Chunk>& step);
  /// The same through a graph, which the first call records.
  Values replay(const std::vector<Chunk>& step);
  std::vector<Expected> expected(const std::vector<Chunk>& step) const;

 private:
  /// The sequence that first had this position.
  int owner_of(int sequence, int position) const;
  TokenId token_at(int sequence, int position) const;
  int upload(const std::vector<Chunk>& step);
  void store(int rows);

  std::unique_ptr<Device> device_;
  DType dtype_;
  FamilyLayer layer_;
  std::vector<Lineage> lineages_;
  Values qkv_;  ///< A row for each token, as a layer with keys and values of its own has it.
  Values sinks_;
  Input input_;
  Input latents_;
  Norm norm_{};
  Rope rope_{};
  Buffer out_{};
  AttentionOptions options_;
  std::vector<BlockId> free_blocks_;
  std::map<std::pair<int, int>, BlockId> blocks_;  ///< By owner and row of its table.
  std::optional<Graph> graph_;
};

}  // namespace troupe::test
