// The parsers' cursor over the tokens.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.hpp"

namespace troupe::jinja {

/// A word is a name or a symbol. Whatever expects something throws TemplateError with the line.
class TokenStream {
 public:
  TokenStream(std::string_view source, int max_nesting)
      : tokens_(tokenize(source)), max_nesting_(max_nesting) {}

  const Token& peek(std::size_t ahead = 0) const;
  const Token& next();
  int line() const { return peek().line; }
  std::size_t position() const { return position_; }

  bool at(Token::Kind kind) const { return peek().kind == kind; }
  bool at(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  void expect_block_end();
  const std::string& expect_name();
  [[noreturn]] void fail_expected(std::string_view wanted) const;

  /// Whether a variable of this name occurs between `start` and the current position.
  bool mentions_since(std::size_t start, std::string_view name) const;

  /// Counts one level of nesting for as long as it lives.
  class Nesting {
   public:
    explicit Nesting(TokenStream& tokens);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --tokens_.depth_; }

   private:
    TokenStream& tokens_;
  };

 private:
  std::vector<Token> tokens_;
  int max_nesting_;
  std::size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace troupe::jinja
