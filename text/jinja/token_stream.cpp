#include "text/jinja/token_stream.hpp"

#include <algorithm>

#include "core/support/json.hpp"
#include "text/jinja/error.hpp"

namespace troupe::jinja {
namespace {

bool is_word(const Token& token, std::string_view word) {
  return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) &&
         token.text == word;
}

}  // namespace

const Token& TokenStream::peek(std::size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& TokenStream::next() {
  const Token& token = peek();
  if (token.kind != Token::Kind::end) ++position_;
  return token;
}

bool TokenStream::at(std::string_view word, std::size_t ahead) const {
  return is_word(peek(ahead), word);
}

bool TokenStream::accept(std::string_view word) {
  if (!at(word)) return false;
  next();
  return true;
}

void TokenStream::expect(std::string_view word) {
  if (!accept(word)) fail_expected(quote(word));
}

void TokenStream::expect_block_end() {
  if (!at(Token::Kind::block_end)) fail_expected("\"%}\"");
  next();
}

const std::string& TokenStream::expect_name() {
  if (!at(Token::Kind::name)) fail_expected("a name");
  return next().text;
}

void TokenStream::fail_expected(std::string_view wanted) const {
  fail_at(line(), "expected {}, found {}", wanted,
          at(Token::Kind::end) ? "the end of the template" : quote(peek().text));
}

bool TokenStream::mentions_since(std::size_t start, std::string_view name) const {
  for (std::size_t i = start + 1; i < position_; ++i) {
    if (is_word(tokens_[i], name) && !is_word(tokens_[i - 1], ".")) return true;
  }
  return false;
}

TokenStream::Nesting::Nesting(TokenStream& tokens) : tokens_(tokens) {
  if (tokens.depth_ >= tokens.max_nesting_) {
    fail_at(tokens.line(), "the template nests deeper than the limit of {} (--max-nesting)",
            tokens.max_nesting_);
  }
  ++tokens.depth_;
}

}  // namespace troupe::jinja
