#include "text/tokenizing/bpe.hpp"

#include <algorithm>
#include <cstddef>
#include <span>

#include "core/support/utf8.hpp"
#include "text/tokenizing/byte_spelling.hpp"

namespace troupe::tokenizing {
namespace {

Spec checked_vocabulary(const Spec& model) {
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (model[key].present() && !model[key].string().empty()) model[key].fail("is not supported");
  }
  if (const Spec dropout = model["dropout"]; dropout.present() && dropout.number() != 0) {
    dropout.fail("is not supported");
  }
  return model["vocab"];
}

}  // namespace

Bpe::Bpe(const Spec& spec)
    : vocabulary_(checked_vocabulary(spec)),
      merges_(spec["merges"], vocabulary_),
      ignore_merges_(spec["ignore_merges"].flag(false)),
      fuse_unknown_(spec["fuse_unk"].flag(false)) {
  // Byte-level files may name an unknown token that they lack, since they never need it.
  if (const Spec name = spec["unk_token"]; name.present())
    unknown_ = vocabulary_.find(name.string());
  if (spec["byte_fallback"].flag(false)) {
    for (int byte = 0; byte < 256; ++byte)
      byte_tokens_[byte] = vocabulary_.find(to_byte_token(byte));
  }
  for (TokenId id = 0; id < vocabulary_.spellings().size(); ++id) {
    const std::string_view spelling = vocabulary_.spellings()[id];
    if (spelling.empty() || spelling.size() > 2) continue;
    const Utf8Character character = first_character(spelling);
    if (character.size == spelling.size()) short_characters_.at(character.code_point) = id;
  }
}

void Bpe::encode(std::string_view word, std::vector<TokenId>& tokens) const {
  if (const auto whole = ignore_merges_ ? vocabulary_.find(word) : std::nullopt) {
    tokens.push_back(*whole);
    return;
  }
  const std::size_t start = tokens.size();
  append_characters(word, tokens);
  tokens.resize(start + merges_.apply(std::span(tokens).subspan(start)));
}

void Bpe::append_characters(std::string_view word, std::vector<TokenId>& tokens) const {
  // As in the reference, an unknown token is owed until the next known character, so byte tokens
  // can overtake it.
  bool owes_unknown = false;
  while (!word.empty()) {
    const auto [status, size, code_point] = first_character(word);
    const std::string_view character = word.substr(0, size);
    word.remove_prefix(size);
    if (const auto id = size <= 2 ? short_characters_[code_point] : vocabulary_.find(character)) {
      if (owes_unknown) tokens.push_back(*unknown_);
      owes_unknown = false;
      tokens.push_back(*id);
    } else if (!append_bytes(character, tokens) && unknown_) {
      if (owes_unknown && !fuse_unknown_) tokens.push_back(*unknown_);
      owes_unknown = true;
    }
  }
  if (owes_unknown) tokens.push_back(*unknown_);
}

bool Bpe::append_bytes(std::string_view character, std::vector<TokenId>& tokens) const {
  const auto has_token = [&](unsigned char byte) { return byte_tokens_[byte].has_value(); };
  if (!std::ranges::all_of(character, has_token)) return false;
  for (const unsigned char byte : character) tokens.push_back(*byte_tokens_[byte]);
  return true;
}

}  // namespace troupe::tokenizing
