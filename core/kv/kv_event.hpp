// What the prefix cache gains and loses, for routers that follow it from outside.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/ids.hpp"

namespace troupe {

/// About one row of `block_size` tokens, as the first cache group has it.
struct KvEvent {
  enum class Kind : std::uint8_t { stored, removed, cleared };

  Kind kind = Kind::stored;
  std::uint64_t hash = 0;
  // Of a stored row only.
  std::optional<std::uint64_t> parent;  ///< Unset for a sequence's first.
  std::vector<TokenId> tokens;
  RequestId request{};  ///< The one that computed it.
};

/// Only a row that was stored since the last clearing is ever removed.
class KvEventLog {
 public:
  void store(BlockId block, KvEvent event) {
    stored_.emplace(block, event.hash);
    events_.push_back(std::move(event));
  }

  void remove(BlockId block) {
    if (const auto found = stored_.extract(block))
      events_.push_back({.kind = KvEvent::Kind::removed, .hash = found.mapped()});
  }

  void clear() {
    stored_.clear();
    events_.push_back({.kind = KvEvent::Kind::cleared});
  }

  std::vector<KvEvent> take() { return std::exchange(events_, {}); }

 private:
  std::unordered_map<BlockId, std::uint64_t> stored_;  ///< Each block's hash.
  std::vector<KvEvent> events_;
};

}  // namespace troupe
