#include "core/intake/replica_router.hpp"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "core/error.hpp"
#include "core/kv/block_pool.hpp"

namespace troupe {
namespace {

/// A choice in flight weighs as much as this many prompt tokens: a typical output's length. So a
/// shared prefix of 1,024 tokens keeps requests on one replica until it is four choices ahead.
constexpr int tokens_per_choice = 256;

struct Offer {
  int replica = 0;
  std::pair<bool, std::int64_t> cost;
};

int first_to_pass(std::span<const Offer> offers, const std::function<void(int)>& check) {
  std::optional<RequestError> first_error;
  for (const Offer& offer : offers) {
    try {
      if (check) check(offer.replica);
      return offer.replica;
    } catch (const RequestError& error) {
      if (!first_error) first_error = error;
    }
  }
  throw RequestError(first_error.value());
}

}  // namespace

ReplicaRouter::ReplicaRouter(int num_replicas, const SchedulerConfig& config)
    : config_(config), replicas_(num_replicas) {
  if (num_replicas == 1) return;
  const int num_rows = std::max(1, config.num_blocks / table_shape(config.cache_groups).row_width);
  for (Replica& replica : replicas_) replica.recent_blocks.resize(num_rows);
}

int ReplicaRouter::route(const AcceptedRequest& request, const std::function<void(int)>& check) {
  const auto prompts = hash_prompts(request);
  const int count = static_cast<int>(replicas_.size());
  std::vector<Offer> offers;
  // Starting after the last one chosen, so that ties take turns.
  for (int first = last_routed_ + 1, i = 0; i < count; ++i) {
    if (request.replica && *request.replica != (first + i) % count) continue;
    const Replica& replica = replicas_[(first + i) % count];
    std::pair cost{replica.is_short_of_kv, replica.num_choices * tokens_per_choice};
    for (const auto& hashes : prompts) cost.second -= cached_tokens(replica, hashes);
    offers.push_back({(first + i) % count, cost});
  }
  std::ranges::stable_sort(offers, {}, &Offer::cost);
  last_routed_ = first_to_pass(offers, check);
  Replica& chosen = replicas_[last_routed_];
  chosen.num_choices += request.num_choices();
  for (const auto& hashes : prompts) {
    for (const std::uint64_t hash : hashes)
      chosen.recent_blocks[hash % chosen.recent_blocks.size()] = hash;
  }
  return last_routed_;
}

void ReplicaRouter::update(int replica, const QueueChange& change) {
  replicas_.at(replica).num_choices -= std::ssize(change.ended);
  replicas_.at(replica).is_short_of_kv = change.is_short_of_kv;
}

void ReplicaRouter::forget_prefixes() {
  for (Replica& replica : replicas_) std::ranges::fill(replica.recent_blocks, 0);
}

std::vector<std::vector<std::uint64_t>> ReplicaRouter::hash_prompts(
    const AcceptedRequest& request) const {
  if (replicas_.size() == 1 || !config_.enable_prefix_caching) return {};
  const BlockHash root = root_hash(request.prefix_key(), config_.hash_seed);
  std::vector<std::vector<std::uint64_t>> prompts;
  for (const AcceptedPrompt& prompt : request.prompts) {
    std::vector<std::uint64_t>& hashes = prompts.emplace_back();
    BlockHash hash = root;
    for (std::span rest(*prompt.tokens); std::ssize(rest) > config_.block_size;
         rest = rest.subspan(config_.block_size)) {
      hash = chain_hash(hash, rest.first(config_.block_size));
      hashes.push_back(hash.low);
    }
  }
  return prompts;
}

/// Hashes are chained, so the last one that is remembered vouches for all before it.
std::int64_t ReplicaRouter::cached_tokens(const Replica& replica,
                                          const std::vector<std::uint64_t>& hashes) const {
  auto count = std::ssize(hashes);
  while (count > 0 && replica.recent_blocks[hashes[count - 1] % replica.recent_blocks.size()] !=
                          hashes[count - 1])
    --count;
  return count * config_.block_size;
}

}  // namespace troupe
