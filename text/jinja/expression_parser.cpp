#include "text/jinja/expression_parser.hpp"

#include <charconv>

#include "core/support/json.hpp"
#include "text/jinja/builtins.hpp"
#include "text/jinja/error.hpp"

namespace troupe::jinja {
namespace {

using Kind = Token::Kind;
using syntax::ExpressionPtr;
using syntax::make_expression;

/// The first and last operator of each precedence, from the loosest to the tightest.
constexpr auto levels = std::to_array<std::pair<Operator, Operator>>({
    {Operator::equal, Operator::in},
    {Operator::add, Operator::subtract},
    {Operator::concatenate, Operator::concatenate},
    {Operator::multiply, Operator::modulo},
    {Operator::power, Operator::power},
});

ExpressionPtr constant(const Value& value) {
  return make_expression(syntax::Constant{value});
}

ExpressionPtr simplify(syntax::Chain chain) {
  return chain.suffixes.empty() ? std::move(chain.subject) : make_expression(std::move(chain));
}

ExpressionPtr simplify(syntax::Logical logical) {
  return logical.operands.size() == 1 ? std::move(logical.operands[0])
                                      : make_expression(std::move(logical));
}

int integer_base(std::string_view text) {
  const char prefix = text.size() > 1 ? static_cast<char>(text[1] | 0x20) : '\0';
  return prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
}

template <class Number, class Format>
Number read_number(const Token& token, std::size_t prefix_size, Format format) {
  const char* last = token.text.data() + token.text.size();
  Number number{};
  const auto [end, error] = std::from_chars(token.text.data() + prefix_size, last, number, format);
  if (error != std::errc() || end != last) {
    fail_at(token.line, "{} is not a number within the limit of 64 bits", quote(token.text));
  }
  return number;
}

}  // namespace

ExpressionPtr ExpressionParser::parse_expression() {
  const TokenStream::Nesting nesting(tokens_);
  const std::size_t unknown = unknown_count();
  ExpressionPtr expression = parse_or();
  if (!tokens_.at("if")) return expression;
  expression = parse_conditional(std::move(expression));
  excuse_unknown_since(unknown);
  return expression;
}

ExpressionPtr ExpressionParser::parse_conditional(ExpressionPtr when_true) {
  if (!tokens_.accept("if")) return when_true;
  syntax::Conditional conditional{std::move(when_true), parse_or()};
  conditional.when_false = tokens_.accept("else") ? parse_expression() : constant(Undefined{});
  const TokenStream::Nesting nesting(tokens_);
  return parse_conditional(make_expression(std::move(conditional)));
}

ExpressionPtr ExpressionParser::parse_tuple(InlineIf inline_if) {
  syntax::SequenceLiteral tuple{Sequence::Kind::tuple};
  do {
    const bool ends = tokens_.at(Kind::block_end) || tokens_.at(Kind::print_end) || tokens_.at(")");
    if (ends && !tuple.items.empty()) break;
    tuple.items.push_back(inline_if == InlineIf::allowed ? parse_expression() : parse_or());
    if (tuple.items.size() == 1 && !tokens_.at(",")) return std::move(tuple.items[0]);
  } while (tokens_.accept(","));
  return make_expression(std::move(tuple));
}

ExpressionPtr ExpressionParser::parse_or() {
  syntax::Logical logical{.stops_at = true};
  do {
    logical.operands.push_back(parse_and());
  } while (tokens_.accept("or"));
  return simplify(std::move(logical));
}

ExpressionPtr ExpressionParser::parse_and() {
  syntax::Logical logical{.stops_at = false};
  do {
    logical.operands.push_back(parse_not());
  } while (tokens_.accept("and"));
  return simplify(std::move(logical));
}

ExpressionPtr ExpressionParser::parse_not() {
  if (!tokens_.accept("not")) return parse_operation(0);
  const TokenStream::Nesting nesting(tokens_);
  return make_expression(syntax::Negation{parse_not()});
}

ExpressionPtr ExpressionParser::parse_operation(std::size_t level) {
  if (level == levels.size()) return parse_filtered();
  syntax::Operation operation{.first = parse_operation(level + 1), .compares = level == 0};
  while (const auto op = accept_operator(level)) {
    operation.rest.emplace_back(*op, parse_operation(level + 1));
  }
  return operation.rest.empty() ? std::move(operation.first)
                                : make_expression(std::move(operation));
}

std::optional<Operator> ExpressionParser::accept_operator(std::size_t level) {
  if (level == 0 && tokens_.at("in", 1) && tokens_.accept("not")) {
    tokens_.next();
    return Operator::not_in;
  }
  const auto [first, last] = levels[level];
  for (int index = static_cast<int>(first); index <= static_cast<int>(last); ++index) {
    if (const auto op = static_cast<Operator>(index); tokens_.accept(symbol(op))) return op;
  }
  return std::nullopt;
}

ExpressionPtr ExpressionParser::parse_filtered() {
  syntax::Chain chain{parse_signed()};
  while (true) {
    if (tokens_.accept("|")) {
      chain.suffixes.emplace_back(parse_filter());
    } else if (tokens_.accept("is")) {
      chain.suffixes.emplace_back(parse_test());
    } else if (tokens_.accept("(")) {
      chain.suffixes.emplace_back(syntax::Invocation{parse_arguments()});
    } else {
      return simplify(std::move(chain));
    }
  }
}

ExpressionPtr ExpressionParser::parse_signed() {
  if (!tokens_.at("-") && !tokens_.at("+")) return parse_accesses(parse_primary());
  const Operator sign = tokens_.next().text == "-" ? Operator::subtract : Operator::add;
  const TokenStream::Nesting nesting(tokens_);
  return make_expression(syntax::Signed{sign, parse_signed()});
}

ExpressionPtr ExpressionParser::parse_accesses(ExpressionPtr subject) {
  syntax::Chain chain{std::move(subject)};
  while (true) {
    if (tokens_.accept(".")) {
      chain.suffixes.push_back(parse_attribute());
    } else if (tokens_.accept("[")) {
      chain.suffixes.push_back(parse_subscript());
      tokens_.expect("]");
    } else if (tokens_.accept("(")) {
      chain.suffixes.emplace_back(syntax::Invocation{parse_arguments()});
    } else {
      return simplify(std::move(chain));
    }
  }
}

syntax::Suffix ExpressionParser::parse_attribute() {
  if (tokens_.at(Kind::integer)) return syntax::Subscript{parse_number()};
  return syntax::Attribute{tokens_.expect_name()};
}

syntax::Suffix ExpressionParser::parse_subscript() {
  const auto bound = [&] {
    return tokens_.at(":") || tokens_.at("]") ? constant(None{}) : parse_expression();
  };
  ExpressionPtr first = tokens_.at(":") ? constant(None{}) : parse_tuple();
  if (!tokens_.accept(":")) return syntax::Subscript{std::move(first)};
  return syntax::Slice{std::move(first), bound(), tokens_.accept(":") ? bound() : constant(None{})};
}

ExpressionPtr ExpressionParser::parse_primary() {
  if (tokens_.at(Kind::name)) return parse_name();
  if (tokens_.at(Kind::integer) || tokens_.at(Kind::real)) return parse_number();
  if (tokens_.at(Kind::string)) {
    syntax::Text literal;
    while (tokens_.at(Kind::string)) literal.text += tokens_.next().text;
    return make_expression(std::move(literal));
  }
  if (tokens_.accept("[")) return parse_list();
  if (tokens_.accept("{")) return parse_dict();
  if (!tokens_.accept("(")) tokens_.fail_expected("an expression");
  if (tokens_.accept(")")) return make_expression(syntax::SequenceLiteral{Sequence::Kind::tuple});
  ExpressionPtr inner = parse_tuple();
  tokens_.expect(")");
  return inner;
}

ExpressionPtr ExpressionParser::parse_name() {
  const std::string& name = tokens_.next().text;
  if (name == "true" || name == "True") return constant(true);
  if (name == "false" || name == "False") return constant(false);
  if (name == "none" || name == "None") return constant(None{});
  return make_expression(syntax::Name{name});
}

ExpressionPtr ExpressionParser::parse_number() {
  const Token& token = tokens_.next();
  if (token.kind == Kind::real) {
    return constant(read_number<double>(token, 0, std::chars_format::general));
  }
  const int base = integer_base(token.text);
  return constant(read_number<std::int64_t>(token, base == 10 ? 0 : 2, base));
}

/// Takes the comma before an item, or the closing bracket with any comma before it.
bool ExpressionParser::has_next_item(bool first, std::string_view closing) {
  if (first || tokens_.accept(",")) return !tokens_.accept(closing);
  tokens_.expect(closing);
  return false;
}

ExpressionPtr ExpressionParser::parse_list() {
  syntax::SequenceLiteral list;
  while (has_next_item(list.items.empty(), "]")) list.items.push_back(parse_expression());
  return make_expression(std::move(list));
}

ExpressionPtr ExpressionParser::parse_dict() {
  syntax::DictLiteral dict;
  while (has_next_item(dict.entries.empty(), "}")) {
    ExpressionPtr key = parse_expression();
    tokens_.expect(":");
    dict.entries.emplace_back(std::move(key), parse_expression());
  }
  return make_expression(std::move(dict));
}

syntax::Application ExpressionParser::parse_builtin_name(std::string_view role,
                                                         const Builtin* (*find)(std::string_view)) {
  const int line = tokens_.line();
  const std::string& name = tokens_.expect_name();
  syntax::Application application{find(name), fmt::format("the {} {}", role, quote(name))};
  if (application.builtin == nullptr) {
    unknown_.push_back({Kind::name, application.description, line});
  }
  return application;
}

syntax::Application ExpressionParser::parse_filter() {
  syntax::Application filter = parse_builtin_name("filter", find_filter);
  if (tokens_.accept("(")) filter.arguments = parse_arguments();
  return filter;
}

syntax::Application ExpressionParser::parse_test() {
  const bool negated = tokens_.accept("not");
  syntax::Application test = parse_builtin_name("test", find_test);
  test.negated = negated;
  const bool continues = tokens_.at("else") || tokens_.at("or") || tokens_.at("and");
  const bool bare_argument = (tokens_.at(Kind::name) && !continues) || tokens_.at(Kind::string) ||
                             tokens_.at(Kind::integer) || tokens_.at(Kind::real) ||
                             tokens_.at("[") || tokens_.at("{");
  if (tokens_.accept("(")) {
    test.arguments = parse_arguments();
  } else if (bare_argument) {
    test.arguments.push_back({.value = parse_accesses(parse_primary())});
  }
  return test;
}

std::vector<syntax::Argument> ExpressionParser::parse_arguments() {
  std::vector<syntax::Argument> arguments;
  while (has_next_item(arguments.empty(), ")")) arguments.push_back(parse_argument());
  return arguments;
}

syntax::Argument ExpressionParser::parse_argument() {
  syntax::Argument argument;
  if (tokens_.accept("*")) {
    argument.kind = syntax::Argument::Kind::spread;
  } else if (tokens_.accept("**")) {
    argument.kind = syntax::Argument::Kind::spread_keywords;
  } else if (tokens_.at("=", 1)) {
    argument.kind = syntax::Argument::Kind::keyword;
    argument.name = tokens_.expect_name();
    tokens_.next();
  }
  argument.value = parse_expression();
  return argument;
}

void ExpressionParser::refuse_unknown() const {
  if (!unknown_.empty()) fail_at(unknown_[0].line, "{} is not supported", unknown_[0].text);
}

}  // namespace troupe::jinja
