// The changes to one replica's prefix cache in one step, and vLLM's encoding of them.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "core/accepted_request.hpp"
#include "core/kv/kv_event.hpp"

namespace troupe {

struct KvChange {
  KvEvent event;
  std::shared_ptr<const AcceptedRequest> request;  ///< Of a block that was stored.
};

struct KvBatch {
  std::chrono::system_clock::time_point time;
  std::vector<KvChange> changes;
};

/// MessagePack: [time, events, replica]. A run of blocks is one event.
std::string encode_kv_batch(const KvBatch& batch, int replica);

}  // namespace troupe
