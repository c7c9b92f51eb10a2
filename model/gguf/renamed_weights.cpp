#include "model/gguf/renamed_weights.hpp"

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <utility>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json_file.hpp"
#include "model/gguf/stored_tensor.hpp"

namespace troupe::gguf {
namespace {

/// A tensor's rule, and what goes around the name in it.
struct Renaming {
  std::string prefix;
  TensorRule rule;
  std::string_view suffix;
};

std::optional<Renaming> find_renaming(std::string_view name, const TensorRules& rules) {
  std::string prefix;
  std::string key(name);
  if (constexpr std::string_view start = "blk."; name.starts_with(start)) {
    unsigned layer = 0;
    std::from_chars(name.data() + start.size(), name.data() + name.size(), layer);
    const std::string numbered = fmt::format("{}{}.", start, layer);
    if (!name.starts_with(numbered)) return std::nullopt;
    prefix = fmt::format("model.layers.{}.", layer);
    key.replace(0, numbered.size(), start);
  }
  for (const std::string_view suffix : {"", ".weight", ".bias"}) {
    if (!key.ends_with(suffix)) continue;
    const auto found = rules.find(key.substr(0, key.size() - suffix.size()));
    if (found != rules.end()) return Renaming{prefix, found->second, suffix};
  }
  return std::nullopt;
}

/// One of `count` equal parts along the first dimension, which is not the last.
TensorInfo slice(TensorInfo tensor, std::int64_t index, std::int64_t count) {
  tensor.shape.front() /= count;
  tensor.bytes /= count;
  tensor.offset += index * tensor.bytes;
  return tensor;
}

/// The conversion drops dimensions of 1.
TensorShape squeezed(TensorShape shape) {
  std::erase(shape, 1);
  return shape;
}

class RenamedWeights final : public Weights {
 public:
  RenamedWeights(const Translation& model, std::string path, std::optional<DType> convert_to)
      : path_(std::move(path)), convert_to_(convert_to) {
    for (const TensorInfo& tensor : model.header.tensors) {
      const auto starts_it = [&](const std::string& start) {
        return tensor.name.starts_with(start);
      };
      if (std::ranges::any_of(model.left_out, starts_it)) continue;
      const std::optional<Renaming> renaming = find_renaming(tensor.name, model.rules);
      if (!renaming) {
        add(tensor.name, tensor, {});
      } else if (renaming->rule.name.find("{}") == std::string_view::npos) {
        add(fmt::format("{}{}{}", renaming->prefix, renaming->rule.name, renaming->suffix), tensor,
            renaming->rule);
      } else {
        add_each_expert(tensor, *renaming, model.size("num_experts"));
      }
    }
  }

  bool contains(const std::string& name) const override { return tensors_.contains(name); }

  std::optional<TensorShape> shape_of(const std::string& name) const override {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) return std::nullopt;
    return found->second.info.shape;
  }

  /// No stack is left, so the index is always 0.
  Tensor matrix_at(const std::string& name, const TensorShape& shape, int index) const override {
    const Source& source = find(name, shape);
    if (index != 0 || source.info.shape.back() != shape.back()) refuse_shape(source.info, shape);
    return read_matrix(source.info, source.rule, convert_to_);
  }

  std::vector<float> floats(const std::string& name, const TensorShape& shape) const override {
    const Source& source = find(name, shape);
    return read_floats(source.info, source.rule);
  }

  std::vector<StoredTensor> stored() const override {
    std::vector<StoredTensor> all;
    all.reserve(tensors_.size());
    for (const auto& [name, source] : tensors_)
      all.push_back({name, source.info.shape, source.info.bytes, !source.info.type->dtype});
    return all;
  }

 private:
  struct Source {
    TensorInfo info;
    TensorRule rule;
  };

  void add(const std::string& name, const TensorInfo& tensor, const TensorRule& rule) {
    const auto [place, added] = tensors_.try_emplace(name, Source{tensor, rule});
    if (added) return;
    throw SetupError(fmt::format("the tensors {} and {} in {} both stand for {}",
                                 key_in_path(place->second.info.name), key_in_path(tensor.name),
                                 path_, key_in_path(name)));
  }

  void add_each_expert(const TensorInfo& stack, const Renaming& renaming, int num_experts) {
    const TensorRule& rule = renaming.rule;
    const bool has_halves = !rule.second_half.empty();
    if (stack.shape.size() < (has_halves ? 3 : 2) || stack.shape.front() != num_experts ||
        (has_halves && stack.shape[1] % 2 != 0)) {
      throw SetupError(fmt::format("the tensor {} in {} has shape [{}], which is not of {} experts",
                                   stack.name, path_, fmt::join(stack.shape, ", "), num_experts));
    }
    for (int expert = 0; expert < num_experts; ++expert) {
      TensorInfo own = slice(stack, expert, num_experts);
      own.shape.erase(own.shape.begin());
      const auto add_as = [&](std::string_view pattern, const TensorInfo& part) {
        add(fmt::format("{}{}{}", renaming.prefix, fmt::format(fmt::runtime(pattern), expert),
                        renaming.suffix),
            part, rule);
      };
      add_as(rule.name, has_halves ? slice(own, 0, 2) : own);
      if (has_halves) add_as(rule.second_half, slice(own, 1, 2));
    }
  }

  [[noreturn]] void refuse_shape(const TensorInfo& tensor, const TensorShape& shape) const {
    throw SetupError(fmt::format(
        "the tensor {} in {} has shape [{}], but the metadata implies [{}]",
        key_in_path(tensor.name), path_, fmt::join(tensor.shape, ", "), fmt::join(shape, ", ")));
  }

  const Source& find(const std::string& name, const TensorShape& shape) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end())
      throw SetupError(fmt::format("{} has no tensor for {}", path_, name));
    if (squeezed(found->second.info.shape) != squeezed(shape))
      refuse_shape(found->second.info, shape);
    return found->second;
  }

  std::string path_;
  std::optional<DType> convert_to_;
  std::unordered_map<std::string, Source> tensors_;
};

}  // namespace

std::unique_ptr<Weights> rename_weights(const Translation& model, const std::filesystem::path& path,
                                        std::optional<DType> convert_to) {
  return std::make_unique<RenamedWeights>(model, path.string(), convert_to);
}

}  // namespace troupe::gguf
