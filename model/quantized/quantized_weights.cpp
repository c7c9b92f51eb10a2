// Presents a checkpoint's quantized matrices under their plain names, each in its own format.
#include <algorithm>
#include <array>
#include <map>
#include <set>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "core/support/json_file.hpp"
#include "model/quantized/quantization.hpp"

namespace troupe {
namespace {

/// They say how to round activations and the KV cache, and neither is rounded to these formats.
constexpr auto activation_endings = std::to_array<std::string_view>(
    {".input_scale", "_proj_input_scale", ".input_global_scale", ".input_zero_point",
     ".activation_scale", "_proj_activation_scale", ".output_scale", ".output_zero_point",
     ".q_scale", ".prob_scale", ".prob_output_scale", ".q_zero_point", ".k_zero_point",
     ".v_zero_point"});

bool is_for_activations(std::string_view name) {
  return std::ranges::any_of(activation_endings, [&](auto end) { return name.ends_with(end); });
}

std::optional<std::string> stem_of(std::string_view name, std::string_view ending) {
  if (!name.ends_with(ending)) return std::nullopt;
  return std::string(name.substr(0, name.size() - ending.size()));
}

/// A stem whose tensors are in a format.
struct Claim {
  const Format* format;
  std::string stem;
  std::vector<std::string_view> others;  ///< Those of the format's other endings that are stored.

  std::string name(std::string_view ending) const { return stem + std::string(ending); }
  /// Two formats may name their codes alike. The better explains more, and then lacks less.
  auto fit() const { return std::pair(std::ssize(others), -std::ssize(format->other_endings)); }
};

class QuantizedWeights final : public Weights {
 public:
  QuantizedWeights(const ModelFolder& folder, Quantization quantization, DType dtype,
                   std::optional<DType> convert_to)
      : files_(folder, convert_to),
        quantization_(std::move(quantization)),
        dtype_(convert_to.value_or(dtype)) {
    std::vector<Claim> claims;
    for (const StoredTensor& tensor : files_.stored()) {
      if (is_for_activations(tensor.name)) {
        hidden_.insert(tensor.name);
      } else if (std::optional<Claim> claim = claim_as_codes(tensor.name)) {
        for (const std::string_view ending : claim->others) hidden_.insert(claim->name(ending));
        claims.push_back(std::move(*claim));
      }
    }
    // Scales and zero points can have the very type of another format's codes.
    for (const Claim& claim : claims) {
      if (hidden_.insert(claim.name(claim.format->codes_ending)).second) add(claim);
    }
  }

  bool contains(const std::string& name) const override {
    return claims_.contains(name) || files_.contains(name);
  }

  /// Codes that keep the name keep the axes too. For the others, any shape will do here.
  std::optional<TensorShape> shape_of(const std::string& name) const override {
    return files_.shape_of(name);
  }

  Tensor matrix_at(const std::string& name, const TensorShape& shape, int index) const override {
    if (!is_quantized(name)) return files_.matrix_at(name, shape, index);
    return open(name, place_of(shape, index));
  }

  Tensor transposed_at(const std::string& name, const TensorShape& shape,
                       int index) const override {
    if (!is_quantized(name)) return files_.transposed_at(name, shape, index);
    MatrixPlace place = place_of(shape, index);
    place.shape = place.shape.transposed();
    place.is_transposed = !claims_.at(name).format->has_fixed_axes;
    return open(name, place);
  }

  std::vector<float> floats(const std::string& name, const TensorShape& shape) const override {
    if (!is_quantized(name)) return files_.floats(name, shape);
    throw SetupError(fmt::format(
        "the tensor {} is quantized, but only linear layers and embeddings may be", name));
  }

  std::vector<StoredTensor> stored() const override {
    std::vector<StoredTensor> all = files_.stored();
    std::erase_if(all, [&](const StoredTensor& tensor) { return hidden_.contains(tensor.name); });
    for (const auto& [name, claim] : claims_) {
      const std::int64_t bytes = files_.entry(claim.name(claim.format->codes_ending)).bytes;
      all.push_back({.name = name, .bytes = bytes, .is_quantized = true});
    }
    return all;
  }

 private:
  static MatrixPlace place_of(const TensorShape& shape, int index) {
    return {{shape[shape.size() - 2], shape.back()}, shape.size() > 2 ? shape.front() : 0, index};
  }

  std::optional<Claim> claim_as_codes(const std::string& name) const {
    std::optional<Claim> best;
    for (const Format& format : quantization_.formats) {
      const std::optional<std::string> stem = stem_of(name, format.codes_ending);
      if (!stem || files_.entry(name).dtype_name != format.codes_type) continue;
      Claim claim{&format, *stem};
      for (const std::string_view ending : format.other_endings) {
        if (files_.contains(claim.name(ending))) claim.others.push_back(ending);
      }
      if (!best || claim.fit() > best->fit()) best = std::move(claim);
    }
    return best;
  }

  void add(const Claim& claim) {
    const std::string name = claim.name(claim.format->name_ending);
    const std::string codes = claim.name(claim.format->codes_ending);
    if ((name == codes || !files_.contains(name)) && claims_.emplace(name, claim).second) return;
    throw SetupError(fmt::format("the checkpoint holds both {} and {}, which are one matrix",
                                 key_in_path(name), key_in_path(codes)));
  }

  /// One that is in no format must not have the tensors of one beside it.
  bool is_quantized(const std::string& name) const {
    if (claims_.contains(name)) return true;
    for (const Format& format : quantization_.formats) {
      const std::optional<std::string> stem = stem_of(name, format.name_ending);
      if (!stem) continue;
      const std::string codes = *stem + std::string(format.codes_ending);
      const auto is_stored = [&](std::string_view end) {
        return files_.contains(*stem + std::string(end));
      };
      if (!files_.contains(codes)) continue;
      if (codes == name && std::ranges::none_of(format.other_endings, is_stored)) continue;
      throw SetupError(fmt::format(
          "the tensor {} has type {}, but the {} format that config.json describes needs {}", codes,
          quote(files_.entry(codes).dtype_name), quantization_.method, format.codes_type));
    }
    return false;
  }

  Tensor open(const std::string& name, const MatrixPlace& place) const {
    const Claim& claim = claims_.at(name);
    StoredMatrix matrix(files_, claim.stem, place);
    MatrixParts parts = claim.format->read(matrix);
    for (const std::string_view ending : claim.others) {
      if (!matrix.was_read(ending))
        matrix.refuse(ending, "has no place beside the other scales of its matrix");
    }
    const auto coded = make_coded_matrix(name, matrix.cols(), std::move(parts));
    return {view_of(*coded, dtype_, matrix.rows(), matrix.cols()), coded};
  }

  Safetensors files_;
  Quantization quantization_;
  DType dtype_;
  std::map<std::string, Claim> claims_;  ///< By the name that the model asks for.
  std::set<std::string> hidden_;         ///< The tensors of the claims, and those for activations.
};

}  // namespace

std::unique_ptr<Weights> open_quantized_safetensors(const ModelFolder& folder,
                                                    const Quantization& quantization, DType dtype,
                                                    std::optional<DType> convert_to) {
  if (quantization.method.empty()) return open_safetensors(folder, convert_to);
  return std::make_unique<QuantizedWeights>(folder, quantization, dtype, convert_to);
}

}  // namespace troupe
