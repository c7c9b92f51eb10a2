// Follows a network byte by byte. It is a deterministic automaton whose states are made as they are
// first reached, so a step that was taken before costs one look-up.
#pragma once

#include <bitset>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "text/grammar/network.hpp"

namespace troupe::grammar {

/// The methods that make states throw OutOfWork, and leave it whole if they do.
class Automaton {
 public:
  using State = std::int32_t;
  static constexpr State dead = 0;

  /// `network` must be trimmed, and outlive it. `plain` is the set that `plain_run` speaks of.
  Automaton(const Network& network, const CharSet& plain);

  /// What is left of the budget. A unit is one way followed through one node.
  std::int64_t work() const { return work_; }
  void set_work(std::int64_t work) { work_ = work; }
  std::size_t size_bytes() const { return size_bytes_; }

  State start(NodeId node);
  State next(State state, std::uint8_t byte) {
    const State known = moves_[std::size_t{256} * state + byte];
    return known != unknown ? known : find_next(state, byte);
  }
  bool is_complete(State state) const;
  /// Whether it is between two characters of the free text.
  bool is_free(State state) const { return is_before(state, &Node::is_free); }
  /// Whether a character of a marker may come next.
  bool is_at_marker(State state) const { return is_before(state, &Node::is_marker); }

  /// The n up to `limit` such that, of the plain texts no longer than `limit`, just those of up to
  /// n characters can follow. Unset where it is not seen to be that simple.
  std::optional<int> plain_run(State state, int limit);
  /// A state that takes the same texts of up to `num_bytes`, without the counts that are too far
  /// from their bounds to matter.
  State near_sighted(State state, int num_bytes);
  /// The twin of a state of another automaton for the same network.
  State adopt(const Automaton& other, State state);

 private:
  static constexpr State unknown = -1;
  static constexpr int outside_loops = -1;
  static constexpr int under_limit = -2;  ///< As `min_rounds`: `max_rounds` counts characters.
  static constexpr int no_callers = -1;

  /// One way through the network.
  struct Way {
    NodeId node = fail_node;
    int callers = no_callers;        ///< The ways that go on when its rule finishes.
    int min_rounds = outside_loops;  ///< Those left of the loop that it is in.
    int max_rounds = outside_loops;

    Way at(NodeId other) const { return {other, callers, min_rounds, max_rounds}; }
    auto operator<=>(const Way&) const = default;
  };
  using Ways = std::vector<Way>;

  struct Position {
    /// Each is at a character, or at the end of the text. Sorted.
    Ways ways;
    int missing_bytes = 0;  ///< Of a character that has been begun.
    CharRange range;        ///< What that may still become.
    /// Whether the ways are past that character already, since its rest makes no difference.
    bool is_decided = false;

    auto operator<=>(const Position&) const = default;
  };

  struct SetFacts {
    std::bitset<128> ascii;
    bool has_all_plain = false;
    bool has_some_plain = false;
  };

  bool is_before(State state, bool Node::* flag) const;
  State find_next(State state, std::uint8_t byte);
  State next_in_ascii(State state, std::uint8_t byte);
  State narrow(const Position& from, CharRange range, int missing_bytes);
  Ways follow(Ways open);
  void step(const Way& way, Ways& open, std::map<NodeId, Ways>& calls, Ways& resting) const;
  int intern_callers(Ways ways);
  State intern(Position position);
  void spend(std::int64_t work);

  const Network* network_;
  std::vector<SetFacts> facts_;  ///< By set.
  int longest_ending_ = 0;       ///< The most characters that a `count` node asks for.
  std::map<Position, State> states_;
  std::vector<const Position*> positions_;  ///< The keys of `states_`, by state.
  std::vector<State> moves_;                ///< [states, 256].
  /// Ways that call one rule at one place share their callers, or an ambiguous schema would double
  /// them with each level. Callers come after their own callers.
  std::map<Ways, int> caller_indices_;
  std::vector<const Ways*> callers_;  ///< The keys of `caller_indices_`, by index.
  std::int64_t work_ = 0;
  std::size_t size_bytes_ = 0;
};

}  // namespace troupe::grammar
