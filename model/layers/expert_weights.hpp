// Reads experts from either layout: tensors for each, or one stack of each matrix for them all.
#pragma once

#include <string_view>
#include <vector>

#include "model/layers/mlp.hpp"

namespace troupe {

/// One expert, as an MLP.
MlpSpec expert_mlp(const RoutedSpec& spec);

class ExpertWeights {
 public:
  /// `tensors` are those of the module, and `width` is of an expert's input and output.
  ExpertWeights(const RoutedSpec& spec, const TensorReader& tensors, int width);

  UpWeights up(int expert) const;
  LinearWeights down(int expert) const;

 private:
  TensorReader tensors_of(int expert) const;
  std::string_view up_stack() const;
  int up_outputs() const;
  bool finds_stacks_transposed() const;
  std::vector<float> stacked_biases(std::string_view name, int outputs) const;
  LinearWeights from_stack(std::string_view name, const std::vector<float>& biases, int expert,
                           int outputs, int inputs) const;

  MlpSpec mlp_;
  int count_;
  int width_;
  bool is_interleaved_;
  TensorReader tensors_;
  bool is_stacked_;
  bool is_transposed_;            ///< Stacks are [experts, inputs, outputs].
  std::vector<float> up_biases_;  ///< Of all experts if they are stacked, and so is the next.
  std::vector<float> down_biases_;
};

}  // namespace troupe
