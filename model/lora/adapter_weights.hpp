// An adapter's weights in host memory, whole, for any rank to take its share of.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "model/checkpoint/weights.hpp"

namespace troupe {

struct AdapterTargets;

/// W x becomes W x + scale * B (A x).
struct LoraModule {
  Tensor a;  ///< [rank, inputs]
  Tensor b;  ///< [outputs, rank]
  float scale = 1;
};

struct AdapterWeights {
  std::map<std::string, LoraModule> modules;      ///< By their plain names.
  std::shared_ptr<const AdapterTargets> targets;  ///< What they were checked against.
};

}  // namespace troupe
