#include "model/gguf/translation.hpp"

#include <fmt/core.h>

namespace troupe::gguf {
namespace {

constexpr int max_hyperparameter = 1 << 26;

}  // namespace

Hyperparameters::Hyperparameters(const JsonFields& metadata, std::string_view architecture)
    : metadata_(metadata), prefix_(fmt::format("{}.", architecture)) {}

const std::string& Hyperparameters::note(std::string_view key) {
  return *read_.insert(fmt::format("{}{}", prefix_, key)).first;
}

const boost::json::value* Hyperparameters::find(std::string_view key) {
  return metadata_.find(note(key));
}

int Hyperparameters::count(std::string_view key) {
  return metadata_.required_integer(note(key), 1, max_hyperparameter);
}

int Hyperparameters::count_or(std::string_view key, int otherwise) {
  const int given = metadata_.integer(note(key), 0, max_hyperparameter).value_or(0);
  return given > 0 ? given : otherwise;
}

std::vector<int> Hyperparameters::counts_by_layer(std::string_view key, int num_layers) {
  const boost::json::value* value = find(key);
  if (value == nullptr || !value->is_array()) return std::vector<int>(num_layers, count(key));
  std::vector<int> counts = metadata_.integers(note(key), 1, max_hyperparameter);
  if (std::ssize(counts) != num_layers)
    refuse(key, fmt::format("it must list all {} layers", num_layers));
  return counts;
}

std::optional<double> Hyperparameters::number(std::string_view key) {
  const std::optional<double> given = metadata_.number(note(key), 0, 1e30);
  return given == 0.0 ? std::nullopt : given;
}

std::optional<std::string> Hyperparameters::text(std::string_view key) {
  return metadata_.text(note(key));
}

void Hyperparameters::require(std::string_view key, int value) {
  if (count_or(key, value) != value)
    refuse(key, fmt::format("only {} is supported in this model", value));
}

void Hyperparameters::refuse(std::string_view key, std::string_view rule) {
  metadata_.refuse(note(key), rule);
}

void Hyperparameters::require_all_read() const {
  for (const auto& member : metadata_.members()) {
    const std::string key(member.key());
    if (!key.starts_with(prefix_) || read_.contains(key)) continue;
    if (member.value().is_number() && member.value().to_number<double>() == 0) continue;
    metadata_.refuse(key, "this setting is not supported, and the model may depend on it");
  }
}

bool Translation::layer_has(int layer, std::string_view tensor) const {
  return header.find(fmt::format("blk.{}.{}", layer, tensor)) != nullptr;
}

}  // namespace troupe::gguf
