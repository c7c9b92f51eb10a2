// Where the changes to one replica's prefix cache go.
#pragma once

#include <functional>
#include <vector>

#include "actors/kv_events/batch.hpp"
#include "actors/kv_events/config.hpp"

namespace troupe {

struct KvOutlet {
  std::function<void(std::vector<KvChange>)> publish;  ///< It must never wait.
  KvEventsConfig config;                               ///< With the endpoints that are in use.
};

}  // namespace troupe
