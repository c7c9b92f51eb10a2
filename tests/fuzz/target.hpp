// The fuzz targets, as libFuzzer and the property tests both drive them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::fuzz {

struct Target {
  /// Throws if a property does not hold for `input`. False if the parser duly refused it.
  bool (*check)(std::string_view input);
  std::vector<std::string> seeds;
  std::vector<std::string> words;  ///< The dictionary.

  /// `input` with a few changes, which are a function of `seed`.
  std::string mutate(std::string input, std::uint64_t seed) const;
};

/// Throws std::invalid_argument for an unknown name.
Target make_target(std::string_view name);

}  // namespace troupe::fuzz
