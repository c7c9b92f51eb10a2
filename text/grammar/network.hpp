// What every kind of structured output compiles to: a nondeterministic automaton over characters,
// whose rules may call each other.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "core/ids.hpp"
#include "text/grammar/char_set.hpp"

namespace troupe::grammar {

using NodeId = std::int32_t;
inline constexpr NodeId fail_node = 0;
inline constexpr NodeId finish_node = 1;

inline constexpr int unbounded = std::numeric_limits<int>::max();

struct Bounds {
  int min = 0;
  int max = unbounded;
};

struct Node {
  enum class Kind : std::uint8_t {
    fail,
    finish,     ///< Returns from the rule, or ends the text.
    character,  ///< Reads one of `sets[detail]`, and goes to `next`.
    fork,       ///< Goes to `next` and to `other`.
    /// Runs the rule at `other`, then goes to `next`. A rule that can lead to itself reads a
    /// character first.
    call,
    /// Runs the loop at `other`, which leads back here, as often as `bounds[detail]` allows, then
    /// goes to `next`. Loops nest only through calls.
    repeat,
    /// Gives the rest of its rule `detail` characters, and goes to `next`. The rule has no
    /// `repeat`.
    limit,
    /// Takes one of them and goes to `next`, if `detail` are left: the fewest that end the rule.
    count,

    // These exist only while a pattern is being compiled.
    at_start,  ///< `^`.
    at_end,    ///< `$`.
    ahead,     ///< Goes to `next` if the rest of the text is one of `other`.
    not_ahead,
  };

  Kind kind = Kind::fail;
  bool is_free = false;    ///< Part of the free text in front of a marker.
  bool is_marker = false;  ///< Part of a marker, which `marker_tokens` may spell.
  std::int32_t detail = 0;
  NodeId next = fail_node;
  NodeId other = fail_node;
};

/// One more way to start a text: with this very token, and then from `next`.
struct Opening {
  TokenId token = 0;
  NodeId next = fail_node;
};

struct Network {
  std::vector<Node> nodes{{Node::Kind::fail}, {Node::Kind::finish}};
  std::vector<CharSet> sets;
  std::vector<Bounds> bounds;
  NodeId start = fail_node;
  std::optional<Opening> opening;
  std::vector<TokenId> marker_tokens;  ///< The special ones that the markers are made of.
};

}  // namespace troupe::grammar
