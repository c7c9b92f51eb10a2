// The kinds of actor.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace troupe {

enum class Role : std::uint8_t {
  intake,
  preparer,
  scheduler,
  worker,
  detokenizer,
  metrics,
  supervisor,
};

constexpr std::string_view name_of(Role role) {
  constexpr std::array names{"intake",      "preparer",      "scheduler", "worker",
                             "detokenizer", "metrics actor", "supervisor"};
  return names[static_cast<std::size_t>(role)];
}

}  // namespace troupe
