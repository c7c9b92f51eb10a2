#include "text/prompt_tail.hpp"

#include <algorithm>
#include <string>

#include "core/request.hpp"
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

void drop_spent_marker(Request& request, const Tokenizer& tokenizer) {
  if (!request.structured_output || request.structured_output->after.empty()) return;
  std::string& marker = request.structured_output->after;
  const auto has_marker = [&](const Prompt& prompt) {
    return ends_with_marker(tokenizer, std::get<std::vector<TokenId>>(prompt.content), marker);
  };
  if (std::ranges::all_of(request.prompts, has_marker)) marker.clear();
}

}  // namespace troupe
