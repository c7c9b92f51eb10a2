#include "tests/actors/simulator/kv_subscriber.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "tests/actors/expect.hpp"

namespace troupe::test {
namespace {

/// The engine may have run past the last token that the client got.
bool begins_a_choice(const std::vector<TokenId>& prefix, const AcceptedRequest& request,
                     const Client& client) {
  for (int index = 0; index < request.num_choices(); ++index) {
    std::vector<TokenId> seen = *request.prompt_of(index).tokens;
    if (!client.choices.empty())
      std::ranges::copy(client.choices[index].tokens, std::back_inserter(seen));
    const auto [in_prefix, in_seen] = std::ranges::mismatch(prefix, seen);
    if (in_prefix == prefix.end() || in_seen == seen.end()) return true;
  }
  return false;
}

/// What a router knows of one replica.
struct CacheMirror {
  void store(const KvChange& change, const Client& client) {
    const KvEvent& event = change.event;
    TROUPE_CHECK(!event.parent || prefixes.contains(*event.parent));
    std::vector<TokenId> prefix = event.parent ? prefixes[*event.parent] : std::vector<TokenId>();
    std::ranges::copy(event.tokens, std::back_inserter(prefix));
    TROUPE_CHECK(begins_a_choice(prefix, *change.request, client));
    TROUPE_CHECK(prefixes.emplace(event.hash, prefix).first->second == prefix);
    TROUPE_CHECK(held.insert(event.hash).second);
  }

  std::map<std::uint64_t, std::vector<TokenId>> prefixes;  ///< Of each block since the clearing.
  std::set<std::uint64_t> held;
};

}  // namespace

KvSubscriber::KvSubscriber(RigOptions& options)
    : block_size_(options.block_size),
      has_one_group_(options.layers.num_sliding == 0 && options.layers.state_heads == 0) {
  for (int replica = 0; replica < options.num_replicas; ++replica) {
    const auto all = changes_.emplace_back(std::make_shared<std::vector<KvChange>>());
    options.kv_outlets.emplace_back().publish = [all](std::vector<KvChange> changes) {
      std::ranges::move(changes, std::back_inserter(*all));
    };
  }
}

void KvSubscriber::check(const std::vector<const Client*>& clients,
                         const std::optional<MetricsSnapshot>& at_rest,
                         HazardCounts& hazards) const {
  for (std::size_t replica = 0; replica < changes_.size(); ++replica) {
    CacheMirror mirror;
    bool was_cleared = false;
    for (const KvChange& change : *changes_[replica]) {
      if (change.event.kind == KvEvent::Kind::cleared) {
        mirror = {};
        was_cleared = true;
      } else if (change.event.kind == KvEvent::Kind::removed) {
        EXPECT_EQUAL(mirror.held.erase(change.event.hash), 1U);
        hazards.add(Hazard::announced_eviction);
      } else {
        EXPECT_EQUAL(std::ssize(change.event.tokens), block_size_);
        const auto client = std::ranges::find(clients, change.request->id, &Client::id);
        TROUPE_CHECK(client != clients.end());
        mirror.store(change, **client);
      }
    }
    if (!at_rest || !has_one_group_) continue;
    const Labels cached{{"engine", std::to_string(replica)}, {"state", "cached"}};
    const double num_unannounced =
        at_rest->total("troupe_kv_blocks", cached).value - static_cast<double>(mirror.held.size());
    // What a request caches after a reset that it lived through is of use to no new request.
    TROUPE_CHECK(was_cleared ? num_unannounced >= 0 : num_unannounced == 0);
  }
}

}  // namespace troupe::test
