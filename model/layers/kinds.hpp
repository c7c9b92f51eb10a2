// Each kind of layer has these two functions, in a file of its own.
#pragma once

#include <memory>

#include "model/layers/layer.hpp"

namespace troupe {

template <class Spec>
using DescribeKind = LayerFacts(const Spec& spec, const ModelConfig& config, Shard shard);
template <class Spec>
using LoadKind = std::unique_ptr<Layer>(const Spec& spec, const LayerSource& source);

DescribeKind<AttentionSpec> describe_kind;
DescribeKind<LatentAttentionSpec> describe_kind;
DescribeKind<DeltaNetSpec> describe_kind;
DescribeKind<MambaSpec> describe_kind;
DescribeKind<ShortConvolutionSpec> describe_kind;
DescribeKind<MlpSpec> describe_kind;
DescribeKind<ExpertsSpec> describe_kind;
DescribeKind<NormedExpertsSpec> describe_kind;
DescribeKind<LayerInputSpec> describe_kind;

LoadKind<AttentionSpec> load_kind;
LoadKind<LatentAttentionSpec> load_kind;
LoadKind<DeltaNetSpec> load_kind;
LoadKind<MambaSpec> load_kind;
LoadKind<ShortConvolutionSpec> load_kind;
LoadKind<MlpSpec> load_kind;
LoadKind<ExpertsSpec> load_kind;
LoadKind<NormedExpertsSpec> load_kind;
LoadKind<LayerInputSpec> load_kind;

}  // namespace troupe
