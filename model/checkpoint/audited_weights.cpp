#include "model/checkpoint/audited_weights.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json_file.hpp"

namespace troupe {
namespace {

/// What libraries save with a model and then work out afresh, or use only for a float8 KV cache.
constexpr auto buffer_endings = std::to_array<std::string_view>(
    {".inv_freq", ".original_inv_freq", ".cos_cached", ".sin_cached", ".position_ids", ".attn.bias",
     ".attn.masked_bias", ".causal_mask", "._extra_state", ".k_scale", ".v_scale", ".kv_scale"});

/// Modules beside the language model: those for images and sound, and the heads of other tasks.
constexpr auto side_modules = std::to_array<std::string_view>(
    {"vision_tower.", "vision_model.", "visual.", "vision_embedder.", "embed_vision.",
     "multi_modal_projector.", "mm_projector.", "connector.", "audio_tower.", "embed_audio.",
     "v_head.", "multiple_choice_head.", "mtp."});

}  // namespace

bool takes_no_part(std::string_view name) {
  if (name.starts_with("model.")) name.remove_prefix(6);
  const std::string dotted = fmt::format(".{}", name);
  return std::ranges::any_of(buffer_endings, [&](auto end) { return dotted.ends_with(end); }) ||
         std::ranges::any_of(side_modules, [&](auto start) { return name.starts_with(start); });
}

bool AuditedWeights::contains(const std::string& name) const {
  return weights_.contains(name);
}

std::optional<TensorShape> AuditedWeights::shape_of(const std::string& name) const {
  return weights_.shape_of(name);
}

Tensor AuditedWeights::matrix_at(const std::string& name, const TensorShape& shape,
                                 int index) const {
  read_.insert(name);
  return weights_.matrix_at(name, shape, index);
}

Tensor AuditedWeights::transposed_at(const std::string& name, const TensorShape& shape,
                                     int index) const {
  read_.insert(name);
  return weights_.transposed_at(name, shape, index);
}

std::vector<float> AuditedWeights::floats(const std::string& name, const TensorShape& shape) const {
  read_.insert(name);
  return weights_.floats(name, shape);
}

std::vector<StoredTensor> AuditedWeights::stored() const {
  return weights_.stored();
}

void AuditedWeights::require_all_read(std::string_view family,
                                      std::span<const std::string> unused) const {
  std::vector<std::string> unread;
  for (const StoredTensor& tensor : stored()) {
    const auto starts_it = [&](const std::string& start) { return tensor.name.starts_with(start); };
    if (read_.contains(tensor.name) || std::ranges::any_of(unused, starts_it)) continue;
    if (!takes_no_part(tensor.name) && !is_zero_bias(tensor))
      unread.push_back(key_in_path(tensor.name));
  }
  if (unread.empty()) return;
  std::ranges::sort(unread);
  const std::size_t count = unread.size();
  constexpr std::size_t max_named = 3;
  unread.resize(std::min(count, max_named));
  throw SetupError(fmt::format(
      "the checkpoint holds {}{}, which the {} model that config.json describes has no place for, "
      "so it would give wrong answers. Check that model_type, the number of layers and the "
      "settings for biases fit the weights",
      fmt::join(unread, ", "),
      count > max_named ? fmt::format(" and {} more", count - max_named) : "", family));
}

bool AuditedWeights::is_zero_bias(const StoredTensor& tensor) const {
  if (!tensor.name.ends_with(".bias") || tensor.shape.size() != 1) return false;
  // A fault in reading it would put its name in a message as it is.
  if (key_in_path(tensor.name) != tensor.name) return false;
  return std::ranges::all_of(weights_.vector(tensor.name, tensor.shape[0]),
                             [](float value) { return value == 0; });
}

}  // namespace troupe
