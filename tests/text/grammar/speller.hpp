// Feeds texts to grammars token by token, as a sampler would, with a small tokenizer.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "core/token_mask.hpp"
#include "tests/support/files.hpp"
#include "text/grammar/compiler.hpp"
#include "text/grammar/error.hpp"

namespace troupe::test {

inline StructuredOutput schema(std::string source) {
  return {.kind = StructuredOutput::Kind::json_schema, .source = std::move(source)};
}

inline StructuredOutput regex(std::string source) {
  return {.kind = StructuredOutput::Kind::regex, .source = std::move(source)};
}

/// False if the state refuses the token.
inline bool try_advance(GrammarState& state, TokenId token) {
  try {
    state.advance(token);
    return true;
  } catch (const grammar::GrammarError&) {
    return false;
  }
}

struct Speller {
  explicit Speller(const std::string& name = "smollm2", GrammarLimits limits = {})
      : Speller(
            std::make_shared<const Tokenizer>(read_file(fixture("tokenizers/" + name + ".json"))),
            limits) {}

  explicit Speller(std::shared_ptr<const Tokenizer> given, GrammarLimits limits = {})
      : tokenizer(std::move(given)),
        compiler(tokenizer, tokenizer->size(), limits),
        by_first_byte(256) {
    for (TokenId token = 0; token < tokenizer->size(); ++token) {
      const std::string_view bytes = tokenizer->token_bytes(token);
      if (!bytes.empty()) by_first_byte[static_cast<unsigned char>(bytes[0])].push_back(token);
    }
  }

  std::vector<std::uint32_t> mask_of(GrammarState& state) const {
    std::vector<std::uint32_t> mask(mask_words(tokenizer->size()), ~0U);
    state.fill_mask(mask);
    return mask;
  }

  /// Takes the longest token each time. False if a mask forbids one.
  bool feed(GrammarState& state, std::string_view text) const {
    while (!text.empty()) {
      TokenId longest = -1;
      std::size_t size = 0;
      for (const TokenId token : by_first_byte[static_cast<unsigned char>(text[0])]) {
        const std::string_view bytes = tokenizer->token_bytes(token);
        if (bytes.size() <= size || !text.starts_with(bytes)) continue;
        longest = token;
        size = bytes.size();
      }
      TROUPE_CHECK(longest >= 0);
      if (!allows(mask_of(state), longest)) return false;
      state.advance(longest);
      text.remove_prefix(size);
    }
    return true;
  }

  bool accepts(const Grammar& grammar, std::string_view text) const {
    const auto state = grammar.start();
    return feed(*state, text) && state->is_complete();
  }

  bool accepts(const StructuredOutput& output, std::string_view text) {
    return accepts(*compiler.compile(output), text);
  }

  /// Empty if it compiles.
  std::string refusal(const StructuredOutput& output) {
    try {
      compiler.compile(output);
      return "";
    } catch (const RequestError& error) {
      return error.what();
    }
  }

  std::shared_ptr<const Tokenizer> tokenizer;
  GrammarCompiler compiler;
  std::vector<std::vector<TokenId>> by_first_byte;
};

}  // namespace troupe::test
