#include "text/grammar/automaton.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "text/grammar/error.hpp"

namespace troupe::grammar {
namespace {

using Kind = Node::Kind;

constexpr int work_per_state = 16;

/// The characters whose bits are `prefix` and then those of so many continuation bytes.
CharRange block(char32_t prefix, int num_bytes) {
  return {prefix << 6 * num_bytes, ((prefix + 1) << 6 * num_bytes) - 1};
}

CharRange overlap(CharRange first, CharRange second) {
  return {std::max(first.first, second.first), std::min(first.last, second.last)};
}

template <class Element>
void sort_unique(std::vector<Element>& elements) {
  std::ranges::sort(elements);
  elements.erase(std::ranges::unique(elements).begin(), elements.end());
}

}  // namespace

Automaton::Automaton(const Network& network, const CharSet& plain)
    : network_(&network),
      positions_{&states_.try_emplace({}, dead).first->first},
      moves_(256, dead) {
  for (const CharSet& set : network.sets) {
    SetFacts& facts = facts_.emplace_back();
    for (const CharRange range : set.ranges()) {
      for (char32_t ascii = range.first; ascii <= std::min<char32_t>(range.last, 127); ++ascii)
        facts.ascii.set(ascii);
    }
    const CharSet common = set & plain;
    facts.has_all_plain = common == plain;
    facts.has_some_plain = !common.empty();
  }
  for (const Node& node : network.nodes) {
    if (node.kind == Kind::count) longest_ending_ = std::max(longest_ending_, node.detail);
  }
}

Automaton::State Automaton::start(NodeId node) {
  return intern({follow({{node}})});
}

bool Automaton::is_complete(State state) const {
  const Position& position = *positions_[state];
  return position.missing_bytes == 0 && !position.ways.empty() &&
         position.ways[0].node == finish_node;
}

bool Automaton::is_before(State state, bool Node::* flag) const {
  const Position& position = *positions_[state];
  return position.missing_bytes == 0 && std::ranges::any_of(position.ways, [&](const Way& way) {
           return network_->nodes[way.node].*flag;
         });
}

std::optional<int> Automaton::plain_run(State state, int limit) {
  if (positions_[state]->missing_bytes > 0) return 0;
  Ways ways = positions_[state]->ways;
  bool is_simple = true;
  for (int length = 0; length < limit; ++length) {
    Ways open;
    for (const Way& way : ways) {
      if (way.node == finish_node) continue;
      const Node& node = network_->nodes[way.node];
      if (facts_[node.detail].has_all_plain) {
        open.push_back(way.at(node.next));
      } else if (facts_[node.detail].has_some_plain) {
        is_simple = false;
      }
    }
    if (open.empty()) return is_simple ? std::optional(length) : std::nullopt;
    Ways later = follow(std::move(open));
    if (later == ways) break;
    ways = std::move(later);
  }
  return limit;
}

Automaton::State Automaton::near_sighted(State state, int num_bytes) {
  const auto has_room = [&](const Way& way) {
    return way.max_rounds > num_bytes + (way.min_rounds == under_limit ? longest_ending_ : 0);
  };
  const auto is_far = [&](const Way& way) {
    return way.min_rounds > num_bytes || (has_room(way) && way.max_rounds != unbounded);
  };
  if (std::ranges::none_of(positions_[state]->ways, is_far)) return state;
  Position position = *positions_[state];
  for (Way& way : position.ways) {
    way.min_rounds = std::min(way.min_rounds, num_bytes + 1);
    if (has_room(way)) way.max_rounds = unbounded;
  }
  sort_unique(position.ways);
  return intern(std::move(position));
}

Automaton::State Automaton::adopt(const Automaton& other, State state) {
  Position position = *other.positions_[state];
  std::map<int, int> twins{{no_callers, no_callers}};
  for (Ways open = position.ways; !open.empty();) {
    const int callers = open.back().callers;
    open.pop_back();
    if (twins.try_emplace(callers).second)
      open.insert(open.end(), other.callers_[callers]->begin(), other.callers_[callers]->end());
  }
  const auto translate = [&](Ways ways) {
    for (Way& way : ways) way.callers = twins.at(way.callers);
    sort_unique(ways);
    return ways;
  };
  for (auto& [callers, twin] : twins) {
    if (callers != no_callers) twin = intern_callers(translate(*other.callers_[callers]));
  }
  position.ways = translate(std::move(position.ways));
  return intern(std::move(position));
}

Automaton::State Automaton::find_next(State state, std::uint8_t byte) {
  const Position& from = *positions_[state];
  State found = dead;
  if (from.missing_bytes > 0) {
    const int missing = from.missing_bytes - 1;
    const char32_t prefix = from.range.first >> 6 * from.missing_bytes << 6 | (byte & 0x3F);
    if ((byte & 0xC0) == 0x80)
      found = narrow(from, overlap(block(prefix, missing), from.range), missing);
  } else if (byte < 0x80) {
    return next_in_ascii(state, byte);
  } else if ((byte & 0xE0) == 0xC0) {
    found = narrow(from, overlap(block(byte & 0x1F, 1), {0x80, 0x7FF}), 1);
  } else if ((byte & 0xF0) == 0xE0) {
    found = narrow(from, overlap(block(byte & 0x0F, 2), {0x800, 0xFFFF}), 2);
  } else if ((byte & 0xF8) == 0xF0) {
    found = narrow(from, overlap(block(byte & 0x07, 3), {0x10000, max_character}), 3);
  }
  return moves_[std::size_t{256} * state + byte] = found;
}

/// It notes the move for every character that the same ways take.
Automaton::State Automaton::next_in_ascii(State state, std::uint8_t byte) {
  std::bitset<128> alike;
  alike.set();
  Ways open;
  spend(1 + std::ssize(positions_[state]->ways) / 8);
  for (const Way& way : positions_[state]->ways) {
    if (way.node == finish_node) continue;
    const Node& node = network_->nodes[way.node];
    const std::bitset<128>& ascii = facts_[node.detail].ascii;
    alike &= ascii[byte] ? ascii : ~ascii;
    if (ascii[byte]) open.push_back(way.at(node.next));
  }
  const State found = intern({follow(std::move(open))});
  for (std::size_t other = 0; other < alike.size(); ++other) {
    if (alike[other]) moves_[std::size_t{256} * state + other] = found;
  }
  return found;
}

/// The state in which the character being read is known to lie in `range`.
Automaton::State Automaton::narrow(const Position& from, CharRange range, int missing_bytes) {
  if (range.first > range.last) return dead;
  spend(1 + std::ssize(from.ways) / 2);
  Ways ways = from.ways;
  if (!from.is_decided) {
    const auto set_of = [&](const Way& way) -> const CharSet& {
      return network_->sets[network_->nodes[way.node].detail];
    };
    std::erase_if(ways, [&](const Way& way) {
      return way.node == finish_node || !set_of(way).overlaps(range);
    });
    if (!std::ranges::all_of(ways, [&](const Way& way) { return set_of(way).covers(range); }))
      return intern({std::move(ways), missing_bytes, range});
    for (Way& way : ways) way.node = network_->nodes[way.node].next;
    ways = follow(std::move(ways));
  }
  const char32_t unread = block(0, missing_bytes).last;
  return intern({std::move(ways),
                 missing_bytes,
                 {range.first & unread, range.last & unread},
                 missing_bytes > 0});
}

/// Takes each way as far as it goes without reading.
Automaton::Ways Automaton::follow(Ways open) {
  Ways resting;
  std::set<Way> seen;
  std::map<NodeId, Ways> calls;
  while (!open.empty()) {
    const Way way = open.back();
    open.pop_back();
    spend(1);
    if (way.node != fail_node && seen.insert(way).second) step(way, open, calls, resting);
    if (!open.empty()) continue;
    // All the callers are known by now, unless a rule calls or finishes before it reads.
    for (auto& [rule, callers] : calls) open.push_back({rule, intern_callers(std::move(callers))});
    calls.clear();
  }
  std::ranges::sort(resting);
  return resting;
}

void Automaton::step(const Way& way, Ways& open, std::map<NodeId, Ways>& calls,
                     Ways& resting) const {
  const Node& node = network_->nodes[way.node];
  if (node.kind == Kind::fork) {
    open.insert(open.end(), {way.at(node.next), way.at(node.other)});
  } else if (node.kind == Kind::call) {
    calls[node.other].push_back(way.at(node.next));
  } else if (node.kind == Kind::repeat) {
    const auto [min, max] = way.min_rounds == outside_loops
                                ? network_->bounds[node.detail]
                                : Bounds{way.min_rounds, way.max_rounds};
    if (min == 0) open.push_back({node.next, way.callers});
    if (max > 0)
      open.push_back(
          {node.other, way.callers, std::max(min - 1, 0), max == unbounded ? max : max - 1});
  } else if (node.kind == Kind::limit) {
    open.push_back({node.next, way.callers, under_limit, node.detail});
  } else if (node.kind == Kind::count) {
    const int left = way.max_rounds;
    if (left >= node.detail)
      open.push_back({node.next, way.callers, under_limit, left == unbounded ? left : left - 1});
  } else if (node.kind == Kind::finish && way.callers != no_callers) {
    open.insert(open.end(), callers_[way.callers]->begin(), callers_[way.callers]->end());
  } else {
    resting.push_back(way);
  }
}

int Automaton::intern_callers(Ways ways) {
  sort_unique(ways);
  const auto [place, is_new] =
      caller_indices_.try_emplace(std::move(ways), static_cast<int>(callers_.size()));
  if (is_new) {
    callers_.push_back(&place->first);
    size_bytes_ += 100 + place->first.capacity() * sizeof(Way);
  }
  return place->second;
}

Automaton::State Automaton::intern(Position position) {
  if (position.ways.empty()) return dead;
  const auto [place, is_new] =
      states_.try_emplace(std::move(position), static_cast<State>(positions_.size()));
  if (is_new) {
    positions_.push_back(&place->first);
    moves_.resize(moves_.size() + 256, unknown);
    size_bytes_ += 100 + 256 * sizeof(State) + place->first.ways.capacity() * sizeof(Way);
    spend(work_per_state);
  }
  return place->second;
}

void Automaton::spend(std::int64_t work) {
  work_ -= work;
  if (work_ < 0) throw OutOfWork();
}

}  // namespace troupe::grammar
