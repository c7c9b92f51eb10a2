// The last stage of encoding: the special tokens that go around a prompt.
#pragma once

#include <optional>
#include <vector>

#include "core/ids.hpp"
#include "text/tokenizing/spec.hpp"

namespace troupe::tokenizing {

struct PairFrame {
  std::vector<TokenId> before;
  std::vector<TokenId> between;
  std::vector<TokenId> after;
  /// How many of `between` have token type 0, if all that follows has type 1.
  std::optional<int> num_of_first_type;
};

struct Frame {
  std::vector<TokenId> before;
  std::vector<TokenId> after;
  /// Unset if the file frames a pair in some other way, as with three types.
  std::optional<PairFrame> pair = PairFrame{.num_of_first_type = 0};
};

Frame read_post_processor(const Spec& spec);

}  // namespace troupe::tokenizing
