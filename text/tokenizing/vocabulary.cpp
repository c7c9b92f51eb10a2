#include "text/tokenizing/vocabulary.hpp"

#include <algorithm>
#include <bit>

#include <boost/json/value.hpp>
#include <fmt/format.h>

#include "core/support/json.hpp"

namespace troupe::tokenizing {

Vocabulary::Vocabulary(const Spec& spec)
    : num_tokens_(static_cast<int>(spec.object().size())),
      slots_(std::bit_ceil(2 * spec.object().size() + 1), free_slot) {
  std::vector<std::optional<std::string_view>> by_id;
  by_id.reserve(num_tokens_);
  for (const auto& entry : spec.object()) {
    const std::string_view spelling = entry.key();
    if (!is_index(entry.value())) {
      spec.fail(fmt::format("must give {} an id from 0 to {}", quote(spelling), max_id));
    }
    const std::size_t id = entry.value().get_int64();
    if (id >= by_id.size()) by_id.resize(id + 1);
    if (by_id[id]) {
      spec.fail(
          fmt::format("gives id {} to both {} and {}", id, quote(*by_id[id]), quote(spelling)));
    }
    by_id[id] = spelling;
  }
  for (const auto& spelling : by_id) {
    if (spelling) {
      add(*spelling);
    } else {
      spellings_.push_back("");
    }
  }
}

Vocabulary::Vocabulary(const std::vector<std::string_view>& spellings)
    : num_tokens_(static_cast<int>(spellings.size())),
      slots_(std::bit_ceil(2 * spellings.size() + 1), free_slot) {
  for (const std::string_view spelling : spellings) add(spelling);
}

void Vocabulary::add(std::string_view spelling) {
  slots_[probe(spelling)] = spellings_.size();
  spellings_.push_back(spelling);
  max_spelling_bytes_ = std::max(max_spelling_bytes_, spelling.size());
}

std::optional<TokenId> Vocabulary::find(std::string_view spelling) const {
  const TokenId id = slots_[probe(spelling)];
  if (id == free_slot) return std::nullopt;
  return id;
}

std::size_t Vocabulary::probe(std::string_view spelling) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = std::hash<std::string_view>{}(spelling)&mask;
  while (slots_[slot] != free_slot && spellings_[slots_[slot]] != spelling)
    slot = (slot + 1) & mask;
  return slot;
}

}  // namespace troupe::tokenizing
