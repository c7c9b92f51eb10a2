#include "actors/kv_events/batch.hpp"

#include <span>

#include <nlohmann/json.hpp>

namespace troupe {
namespace {

using Packable = nlohmann::json;

/// What routers call the memory that steps read, on any device.
constexpr const char* medium = "GPU";

bool continues_run(const KvEvent& last, const KvEvent& next) {
  return next.kind == last.kind && (next.kind != KvEvent::Kind::stored || next.parent == last.hash);
}

Packable hashes_of(std::span<const KvChange> run) {
  Packable hashes = Packable::array();
  for (const KvChange& change : run) hashes.push_back(change.event.hash);
  return hashes;
}

Packable stored_event(std::span<const KvChange> run) {
  const auto& [first, request] = run.front();
  std::vector<TokenId> tokens;
  for (const KvChange& change : run)
    tokens.insert(tokens.end(), change.event.tokens.begin(), change.event.tokens.end());
  const Adapter* adapter = request->adapter.get();
  Packable event{{"type", "BlockStored"},
                 {"block_hashes", hashes_of(run)},
                 {"parent_block_hash", first.parent ? Packable(*first.parent) : Packable()},
                 {"token_ids", tokens},
                 {"block_size", first.tokens.size()},
                 {"lora_id", adapter != nullptr ? Packable(adapter->id) : Packable()},
                 {"lora_name", adapter != nullptr ? Packable(adapter->name) : Packable()},
                 {"medium", medium}};
  if (first.parent || request->cache_salt.empty()) return event;
  // A router folds a request's salt into the key of its first block.
  Packable& keys = event["extra_keys"] = Packable::array_t(run.size());
  keys[0].push_back(request->cache_salt);
  return event;
}

Packable event_of(std::span<const KvChange> run) {
  const KvEvent::Kind kind = run.front().event.kind;
  if (kind == KvEvent::Kind::stored) return stored_event(run);
  if (kind == KvEvent::Kind::cleared) return Packable::object({{"type", "AllBlocksCleared"}});
  return {{"type", "BlockRemoved"}, {"block_hashes", hashes_of(run)}, {"medium", medium}};
}

}  // namespace

std::string encode_kv_batch(const KvBatch& batch, int replica) {
  Packable events = Packable::array();
  for (std::span rest(batch.changes); !rest.empty();) {
    std::size_t size = 1;
    while (size < rest.size() && continues_run(rest[size - 1].event, rest[size].event)) ++size;
    events.push_back(event_of(rest.first(size)));
    rest = rest.subspan(size);
  }
  const double time = std::chrono::duration<double>(batch.time.time_since_epoch()).count();
  std::string bytes;
  Packable::to_msgpack(Packable::array({time, std::move(events), replica}), bytes);
  return bytes;
}

}  // namespace troupe
