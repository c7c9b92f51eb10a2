// A request as the engine holds it once accepted.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/adapter.hpp"
#include "core/ids.hpp"
#include "core/request.hpp"
#include "core/sampling.hpp"
#include "core/time.hpp"

namespace troupe {

struct ReplyFormat;

struct AcceptedPrompt {
  std::shared_ptr<const std::vector<TokenId>> tokens;
  std::shared_ptr<const SamplingRules> rules;  ///< The same for all the request's prompts.
  int max_tokens = 0;                          ///< May depend on the room that this one leaves.
  int second_start = 0;                        ///< The first position of token type 1; 0 is none.
};

/// A request that is valid, tokenized and sure to fit. All actors share one unchanging copy.
struct AcceptedRequest {
  RequestId id{};
  std::string name;  ///< The sender's id.
  std::string traceparent;
  std::string tracestate;
  TimePoint arrival;
  std::vector<AcceptedPrompt> prompts;
  int n = 1;
  std::uint64_t seed = 0;  ///< Choice i draws with seed + i.
  std::int64_t priority = 0;
  std::string tenant;
  double tenant_weight = 1;
  std::string cache_group;
  std::string cache_salt;
  Patience patience;
  bool is_streamed = true;

  std::vector<std::string> stop;
  std::vector<TokenId> stop_token_ids;  ///< Sorted.
  bool include_stop_str_in_output = false;
  bool skip_special_tokens = true;
  std::shared_ptr<const ReplyFormat> reply_format;  ///< May be null.

  std::optional<Pooling> pooling;  ///< Then `n` is 1, and each `max_tokens` is 0.
  AdapterPtr adapter;              ///< Null for the base model.
  std::shared_ptr<const std::vector<TokenId>> prediction;  ///< May be null.
  std::optional<int> replica;
  bool speculation = true;

  int num_choices() const { return static_cast<int>(prompts.size()) * n; }
  const AcceptedPrompt& prompt_of(int choice_index) const { return prompts[choice_index / n]; }

  /// Requests share cached prefixes only if this is equal. The length keeps a salt from passing
  /// for a part of a tenant's name.
  std::string prefix_key() const {
    const std::string owner = cache_group.empty() ? "tenant " + tenant : "group " + cache_group;
    return std::to_string(adapter ? adapter->id : 0) + ':' + std::to_string(owner.size()) + ':' +
           owner + cache_salt;
  }
  /// The same for drafts from outputs, which not even the tenants of a cache group share.
  std::string draft_key() const {
    return std::to_string(tenant.size()) + ':' + tenant + cache_salt;
  }
};

}  // namespace troupe
