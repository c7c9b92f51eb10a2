// A GGUF model on its way to the config.json and the tensor names of its Hugging Face family.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/value.hpp>

#include "model/gguf/header.hpp"
#include "model/gguf/tensor_rule.hpp"

namespace troupe::gguf {

/// The keys that start with the architecture's name, which these functions add. It notes the keys
/// that are asked for, since any other might change the arithmetic.
class Hyperparameters {
 public:
  Hyperparameters(const JsonFields& metadata, std::string_view architecture);

  const boost::json::value* find(std::string_view key);
  /// From 1 up.
  int count(std::string_view key);
  /// The same, but 0 counts as absent.
  int count_or(std::string_view key, int otherwise);
  /// From a list, or from one count for all.
  std::vector<int> counts_by_layer(std::string_view key, int num_layers);
  /// Not negative, and 0 counts as absent.
  std::optional<double> number(std::string_view key);
  std::optional<std::string> text(std::string_view key);
  void ignore(std::string_view key) { note(key); }
  /// If the key is there, it has this value.
  void require(std::string_view key, int value);

  [[noreturn]] void refuse(std::string_view key, std::string_view rule);
  /// A key whose value is 0 asks for nothing, and passes.
  void require_all_read() const;

 private:
  const std::string& note(std::string_view key);

  const JsonFields& metadata_;
  std::string prefix_;
  std::set<std::string> read_;
};

struct Translation {
  const Header& header;
  Hyperparameters keys;
  boost::json::object config;
  TensorRules rules;
  /// The starts of the names of tensors that the model does not take as weights.
  std::vector<std::string> left_out;

  /// Of the config.
  int size(std::string_view key) const { return config.at(key).to_number<int>(); }
  bool layer_has(int layer, std::string_view tensor) const;
};

}  // namespace troupe::gguf
