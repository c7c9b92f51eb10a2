#include "text/prompt_tail.hpp"

#include <string>

#include "text/tokenizer.hpp"

namespace troupe {

bool ends_with_marker(const Tokenizer& tokenizer, std::span<const TokenId> prompt,
                      std::string_view marker) {
  std::string tail;
  for (auto token = prompt.rbegin(); token != prompt.rend() && tail.size() < marker.size();
       ++token) {
    tail.insert(0, tokenizer.token_bytes(*token));
    tail.resize(tail.find_last_not_of(" \t\r\n") + 1);
  }
  return tail.ends_with(marker);
}

}  // namespace troupe
