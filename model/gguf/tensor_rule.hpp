// What the conversion to GGUF did to a tensor, so that it can be undone.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace troupe::gguf {

/// From `first` on, each stretch that was [outer, inner, run] is stored as [inner, outer, run].
struct Reordering {
  std::int64_t outer = 1;
  std::int64_t inner = 1;
  std::int64_t run = 1;
  std::int64_t first = 0;

  bool moves() const { return outer > 1 && inner > 1; }

  bool fits(std::int64_t size) const {
    return !moves() || (size >= first && (size - first) % (outer * inner * run) == 0);
  }

  std::int64_t stored_at(std::int64_t index) const {
    if (index < first || !moves()) return index;
    const std::int64_t own_run = (index - first) / run % (outer * inner);
    return index + (own_run % inner * outer + own_run / inner - own_run) * run;
  }
};

enum class StoredAs : std::uint8_t { itself, plus_one, minus_exp };

struct TensorRule {
  /// The Hugging Face name, after "model.layers.N." for a layer's. If it has "{}", the tensor is a
  /// stack of experts, whose numbers go there.
  std::string_view name;
  Reordering rows;  ///< For a vector, these are its elements.
  Reordering columns;
  StoredAs stored_as = StoredAs::itself;
  std::string_view
      second_half;  ///< The name of the later half of each expert's rows, if it has one.
};

/// By the name in the file, with "blk." in place of "blk.N.". A name that leaves out ".weight" or
/// ".bias" stands for both.
using TensorRules = std::map<std::string, TensorRule, std::less<>>;

}  // namespace troupe::gguf
