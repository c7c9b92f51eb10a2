// The activations, none of which hides an overflow.
#pragma once

#include "gpu/kernels/kernel_tools.cuh"
#include "gpu/kernels/row_kernels.hpp"

namespace troupe::cuda {

/// Comes before any function that would give a finite value for infinity.
__device__ __forceinline__ float finite_or_nan(float x) {
  return is_finite(x) ? x : NAN;
}

__device__ __forceinline__ float sigmoid(float x) {
  return 1 / (1 + expf(-finite_or_nan(x)));
}

__device__ __forceinline__ float silu(float x) {
  return x * sigmoid(x);
}

__device__ __forceinline__ float softplus(float x) {
  return fmaxf(x, 0.0F) + log1pf(expf(-fabsf(finite_or_nan(x))));
}

__device__ __forceinline__ float activated(float x, const ActivationRule& rule) {
  constexpr float root_of_2_over_pi = 0.79788456F;
  constexpr float root_of_half = 0.70710678F;
  if (rule.kind == Activation::none) return x;
  if (!is_finite(x)) return NAN;
  switch (rule.kind) {
    case Activation::gelu_tanh:
      return 0.5F * x * (1 + tanhf(root_of_2_over_pi * (x + 0.044715F * x * x * x)));
    case Activation::gelu:
      return 0.5F * x * (1 + erff(x * root_of_half));
    case Activation::relu:
      return fmaxf(x, 0.0F);
    case Activation::relu_squared:
      return fmaxf(x, 0.0F) * fmaxf(x, 0.0F);
    case Activation::sigmoid:
      return sigmoid(x);
    case Activation::soft_cap:
      return rule.limit * tanhf(x / rule.limit);
    case Activation::clamped_silu:
      return fminf(x, rule.limit) * sigmoid(rule.slope * fminf(x, rule.limit));
    default:
      return silu(x);
  }
}

/// What an activated gate multiplies, given the other product.
__device__ __forceinline__ float gated_factor(float x, const ActivationRule& rule) {
  if (rule.kind != Activation::clamped_silu) return x;
  return is_finite(x) ? fminf(fmaxf(x, -rule.limit), rule.limit) + 1 : NAN;
}

}  // namespace troupe::cuda
