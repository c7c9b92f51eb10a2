// The KV cache's blocks: who owns them, and how a full one is found again by its prefix.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/ids.hpp"
#include "core/kv/kv_event.hpp"
#include "core/kv/residency.hpp"
#include "core/report.hpp"
#include "core/step_work.hpp"

namespace troupe {

/// Stands for a block's tokens and for all the tokens before them.
struct BlockHash {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  bool operator==(const BlockHash&) const = default;
};

/// Starts a chain of hashes. Chains with different salts or seeds share no block.
BlockHash root_hash(std::string_view salt, std::uint64_t seed);
BlockHash chain_hash(const BlockHash& parent, std::span<const TokenId> tokens);

class BlockPool {
 public:
  /// Without `keep_unowned`, a block can be found only while someone owns it, or see `keep`.
  BlockPool(int num_blocks, bool keep_unowned, double sample_share = 0);

  KvUsage usage() const;
  /// How many times `allocate` can be called.
  int num_available() const { return num_blocks_ - num_used_; }
  bool is_owned(BlockId id) const { return blocks_[id].num_owners > 0; }
  /// How many of a table's blocks have an owner.
  int count_owned(std::span<const BlockId> table) const;
  /// What falls to one owner of these blocks.
  KvShare share_of(std::span<const BlockId> table) const;
  /// It grows whenever a block gains or loses an owner beside another.
  std::uint64_t num_sharing_changes() const { return num_sharing_changes_; }
  std::optional<BlockId> find(const BlockHash& hash, std::span<const TokenId> tokens) const;

  /// Takes a free block, or failing that evicts the cached one that was released longest ago.
  BlockId allocate();
  /// Adds an owner to a block that is owned or cached.
  void share(BlockId id);
  void release(BlockId id);
  /// Lets `find` return this full block, unless another already holds the same prefix. Returns
  /// whether that changed anything.
  bool publish(BlockId id, const BlockHash& hash, std::span<const TokenId> tokens);
  /// Stops `find` from returning this owned block. Its owners keep it.
  void withdraw(BlockId id);
  /// Stops `find` from returning any block for this hash, and frees it if it has no owner.
  void forget(const BlockHash& hash);
  /// Even without `keep_unowned`, this hash's block stays cached until evicted or `drop_kept`.
  void keep(const BlockHash& root, const BlockHash& hash);
  void drop_kept(const BlockHash& root);
  /// Frees every block that has no owner.
  void evict_all();

  /// From now on it logs the rows of the chains that were started with this seed.
  void log_chains_of(std::uint64_t seed) { logged_seed_ = seed; }
  bool logs_chains_of(std::uint64_t seed) const { return logged_seed_ == seed; }
  /// For a block that was just published. The pool logs its removal.
  void log_stored(BlockId id, KvEvent event) { log_.store(id, std::move(event)); }
  std::vector<KvEvent> take_events() { return log_.take(); }

  /// The free blocks, past the first `num_kept`, that have been written to since they were last
  /// returned here. Their memory can go back to the system.
  std::vector<BlockId> take_surplus(int num_kept);
  /// The sampled blocks that were evicted since the last call. All since then happened `now`.
  std::vector<BlockStay> take_evicted(TimePoint now) { return residency_.take_evicted(now); }

 private:
  struct Block {
    int num_owners = 0;
    bool is_kept = false;
    bool is_sampled = false;
    std::optional<BlockHash> hash;  ///< Set while it is published.
    std::vector<TokenId> tokens;
    std::list<BlockId>::iterator place;  ///< In `cached_`, while it is there.
  };

  struct HashOfHash {
    std::size_t operator()(const BlockHash& hash) const { return hash.low; }
  };

  BlockId take_unowned();
  void unpublish(BlockId id);
  void note(BlockId id, Residency::Change change);

  int num_blocks_;
  bool keep_unowned_;
  int num_used_ = 0;
  std::uint64_t num_sharing_changes_ = 0;
  Residency residency_;
  std::optional<std::uint64_t> logged_seed_;
  KvEventLog log_;
  std::vector<Block> blocks_;  ///< Grows as blocks are first used, as their memory does.
  std::vector<BlockId> warm_;  ///< Free, and still backed by memory: reused first.
  std::vector<BlockId> cold_;  ///< Free, with their memory given back.
  std::list<BlockId> cached_;  ///< In eviction order.
  std::unordered_map<BlockHash, BlockId, HashOfHash> published_;
  std::unordered_map<BlockHash, std::vector<BlockHash>, HashOfHash> kept_;  ///< By root.
};

}  // namespace troupe
