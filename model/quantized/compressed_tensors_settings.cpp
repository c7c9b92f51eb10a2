// The settings of compressed-tensors, in which each group of modules has a scheme of its own.
#include <map>

#include "model/quantized/settings.hpp"

namespace troupe {
namespace {

enum class Storage : std::uint8_t { fp8, int8, packed_integers, mxfp4, nvfp4 };

Tile read_strategy(const JsonFields& weights) {
  if (weights.find("strategy") == nullptr && weights.find("group_size") != nullptr)
    return read_group_tile(weights, "group_size");
  const std::string strategy =
      read_choice(weights, "strategy", {"tensor", "channel", "group", "tensor_group", "block"});
  if (strategy == "tensor") return whole_tensor;
  if (strategy == "channel") return whole_row;
  if (strategy == "block") return read_block_tile(weights, "block_structure");
  return read_group_tile(weights, "group_size");
}

/// A group that names no format has the checkpoint's. If that is mixed, integers may lie either
/// way.
std::vector<Storage> read_storages(const JsonFields& settings, const JsonFields& group,
                                   const JsonFields& weights) {
  const std::string format =
      read_choice(group.find("format") != nullptr ? group : settings, "format",
                  {"mixed-precision", "float-quantized", "int-quantized", "naive-quantized",
                   "pack-quantized", "nvfp4-pack-quantized", "mxfp4-pack-quantized"});
  const int bits = read_code_bits(weights, "num_bits");
  if (read_choice(weights, "type", {"int", "float"}) == "int") {
    if (format == "mixed-precision") return {Storage::int8, Storage::packed_integers};
    return {format == "pack-quantized" ? Storage::packed_integers : Storage::int8};
  }
  if (weights.flag("symmetric") == false)
    weights.refuse("symmetric", "floats with zero points are not supported");
  if (bits == 8) return {Storage::fp8};
  const Tile tile = read_strategy(weights);
  if (tile == Tile{1, 16}) return {Storage::nvfp4};
  if (tile == Tile{1, 32}) return {Storage::mxfp4};
  weights.refuse("group_size", "4-bit floats must have 16 (NVFP4) or 32 (MXFP4)");
}

/// With "weight" the order guided only the rounding, and nothing of it is stored.
bool stores_input_order(const JsonFields& weights) {
  const boost::json::value* value = weights.find("actorder");
  if (value != nullptr && value->is_bool()) return value->get_bool();
  const std::string order =
      read_choice(weights, "actorder", {"weight", "static", "group", "dynamic"});
  return order == "group" || order == "dynamic";
}

void add_scheme(const JsonFields& weights, Schemes& schemes) {
  const bool is_first = schemes.tiles.empty();
  const bool has_zero_points = weights.flag("symmetric") == false;
  const bool has_order = stores_input_order(weights);
  schemes.tiles.push_back(read_strategy(weights));
  schemes.bits.push_back(read_code_bits(weights, "num_bits"));
  schemes.needs_zero_points = has_zero_points && (is_first || schemes.needs_zero_points);
  schemes.needs_order = has_order && (is_first || schemes.needs_order);
}

Format format_for(Storage storage, const Schemes& schemes) {
  if (storage == Storage::fp8) return fp8_format(schemes);
  if (storage == Storage::int8) return int8_format(schemes);
  if (storage == Storage::packed_integers) return packed_integer_format(schemes);
  if (storage == Storage::mxfp4) return mxfp4_format(Fp4Spelling::compressed_tensors);
  return nvfp4_format(Fp4Spelling::compressed_tensors);
}

}  // namespace

std::vector<Format> read_compressed_tensors_settings(const JsonFields& settings) {
  // Dense sparsity is only zeros among the weights.
  read_choice(settings.object_or_empty("sparsity_config"), "format", {"dense"});
  require_unset(settings, "moe_sparsity_config");
  require_unset(settings.object_or_empty("transform_config"), "config_groups");
  std::map<Storage, Schemes> found;
  const JsonFields groups = settings.object_or_empty("config_groups");
  for (const auto& member : groups.members()) {
    const JsonFields group = groups.object_or_empty(member.key());
    const std::optional<JsonFields> weights = group.object("weights");
    if (!weights) continue;
    require_unset(*weights, "dynamic");
    for (const Storage storage : read_storages(settings, group, *weights))
      add_scheme(*weights, found[storage]);
  }
  std::vector<Format> formats;
  formats.reserve(found.size());
  for (const auto& [storage, schemes] : found) formats.push_back(format_for(storage, schemes));
  return formats;
}

}  // namespace troupe
