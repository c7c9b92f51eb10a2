#include "model/quantized/settings.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace troupe {
namespace {

constexpr int max_tile_side = 1 << 20;

/// Tools have renamed their keys over time.
std::string_view newer_or_older(const JsonFields& settings, std::string_view newer,
                                std::string_view older) {
  return settings.find(newer) == nullptr && settings.find(older) != nullptr ? older : newer;
}

void require_modelopt_algorithm(const JsonFields& settings) {
  const std::string name =
      read_choice(settings, "quant_algo",
                  {"fp8", "fp8_per_channel_per_token", "fp8_pb_wo", "fp8_block_scales", "nvfp4",
                   "w4a16_nvfp4", "mixed_precision"});
  if (name.ends_with("nvfp4") &&
      settings.integer("group_size", 1, max_tile_side).value_or(16) != 16)
    settings.refuse("group_size", "only 16 is supported");
  require_unset(settings, "has_zero_point");
}

}  // namespace

std::string lower_case_setting(const JsonFields& settings, std::string_view key) {
  std::string text = settings.text(key).value_or("");
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return text;
}

std::string read_choice(const JsonFields& settings, std::string_view key,
                        std::initializer_list<std::string_view> supported) {
  if (settings.find(key) == nullptr) return std::string(*supported.begin());
  std::string text = lower_case_setting(settings, key);
  if (std::ranges::count(supported, text) == 0)
    settings.refuse(key, fmt::format("only {} is supported", fmt::join(supported, " or ")));
  return text;
}

void require_unset(const JsonFields& settings, std::string_view key) {
  const boost::json::value* value = settings.find(key);
  if (value == nullptr || (value->is_bool() && !value->get_bool())) return;
  if (!value->is_object() || !value->get_object().empty())
    settings.refuse(key, "it is not supported");
}

int read_code_bits(const JsonFields& settings, std::string_view key) {
  const int bits = settings.required_integer(key, 1, 32);
  if (bits != 4 && bits != 8) settings.refuse(key, "only 4 or 8 is supported");
  return bits;
}

Tile read_group_tile(const JsonFields& settings, std::string_view key) {
  const int size = settings.required_integer(key, -1, max_tile_side);
  if (size == -1) return whole_row;
  if (size == 0 || size % 16 != 0) settings.refuse(key, "it must be a multiple of 16, or -1");
  return {1, size};
}

Tile read_block_tile(const JsonFields& settings, std::string_view key) {
  const std::vector<int> sides = settings.integers(key, 1, max_tile_side);
  if (sides.size() != 2 || sides[1] % 16 != 0)
    settings.refuse(key, "it must be two sizes, of which the second is a multiple of 16");
  return {sides[0], sides[1]};
}

std::vector<Format> read_awq_settings(const JsonFields& settings) {
  const std::string_view bits = newer_or_older(settings, "bits", "w_bit");
  if (settings.required_integer(bits, 1, 32) != 4) settings.refuse(bits, "only 4 is supported");
  // The other versions shuffle the codes for their own kernels.
  for (const char* key : {"version", "format", "checkpoint_format"})
    read_choice(settings, key, {"gemm"});
  if (lower_case_setting(settings, "backend") == "llm-awq")
    settings.refuse("backend", "only AutoAWQ's layout is supported");
  if (settings.flag("zero_point") == false) settings.refuse("zero_point", "only true is supported");
  const Tile tile =
      read_group_tile(settings, newer_or_older(settings, "group_size", "q_group_size"));
  return {awq_format({.tiles = {tile}})};
}

std::vector<Format> read_fp8_settings(const JsonFields& settings) {
  read_choice(settings, "fmt", {"e4m3"});
  read_choice(settings, "expert_dtype", {"fp8"});
  read_choice(settings, "store_dtype", {"fp8"});
  if (settings.find("weight_block_size") == nullptr)
    return {fp8_format({.tiles = {whole_tensor, whole_row}})};
  return {fp8_format({.tiles = {read_block_tile(settings, "weight_block_size")}})};
}

std::vector<Format> read_gptq_settings(const JsonFields& settings) {
  const std::string layout = read_choice(
      settings, newer_or_older(settings, "checkpoint_format", "format"), {"gptq", "gptq_v2"});
  read_choice(settings, "pack_dtype", {"int32"});
  for (const char* key : {"is_marlin_format", "adapter", "rotation"}) require_unset(settings, key);
  Schemes schemes{.tiles = {read_group_tile(settings, "group_size")},
                  .bits = {read_code_bits(settings, "bits")},
                  .needs_order = settings.flag("desc_act").value_or(false)};
  const JsonFields overrides = settings.object_or_empty("dynamic");
  for (const auto& member : overrides.members()) {
    if (member.key().starts_with("-:")) continue;  // Those modules are left plain.
    const JsonFields some = overrides.object_or_empty(member.key());
    if (some.find("bits") != nullptr) schemes.bits.push_back(read_code_bits(some, "bits"));
    if (some.find("group_size") != nullptr)
      schemes.tiles.push_back(read_group_tile(some, "group_size"));
    if (some.flag("desc_act") == false) schemes.needs_order = false;
  }
  return {gptq_format(schemes, layout == "gptq" ? 1 : 2)};
}

std::vector<Format> read_modelopt_settings(const JsonFields& settings) {
  const JsonFields own = settings.object("quantization").value_or(settings);
  require_modelopt_algorithm(own);
  const JsonFields layers = own.object_or_empty("quantized_layers");
  for (const auto& member : layers.members())
    require_modelopt_algorithm(layers.object_or_empty(member.key()));
  return {fp8_format({.tiles = {whole_tensor, whole_row, {128, 128}}}),
          nvfp4_format(Fp4Spelling::maker)};
}

std::vector<Format> read_mxfp4_settings(const JsonFields& /*settings*/) {
  return {mxfp4_format(Fp4Spelling::maker)};
}

}  // namespace troupe
