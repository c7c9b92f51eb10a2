#include "text/jinja/parser.hpp"

#include <algorithm>
#include <utility>

#include "core/support/json.hpp"
#include "text/jinja/error.hpp"
#include "text/jinja/expression_parser.hpp"

namespace troupe::jinja {
namespace {

using Kind = Token::Kind;
using Node = syntax::Statement::Node;
using InlineIf = ExpressionParser::InlineIf;
using syntax::make_expression;

class Parser {
 public:
  Parser(std::string_view source, int max_nesting)
      : tokens_(source, max_nesting), expressions_(tokens_) {}

  syntax::Body run() {
    syntax::Body body;
    while (!tokens_.at(Kind::end)) body.push_back(parse_statement());
    expressions_.refuse_unknown();
    return body;
  }

 private:
  syntax::Statement parse_statement() {
    const Token& token = tokens_.next();
    if (token.kind == Kind::text) {
      return {token.line, syntax::Print{make_expression(syntax::Text{token.text})}};
    }
    if (token.kind == Kind::print_begin) {
      syntax::Print print{expressions_.parse_tuple()};
      if (!tokens_.at(Kind::print_end)) tokens_.fail_expected("\"}}\"");
      tokens_.next();
      return {token.line, std::move(print)};
    }
    syntax::Statement statement{token.line, parse_tag()};
    tokens_.expect_block_end();
    return statement;
  }

  Node parse_tag() {
    const int line = tokens_.line();
    const std::string& tag = tokens_.expect_name();
    if (tag == "if") return parse_if();
    if (tag == "for") return parse_for();
    if (tag == "set") return parse_set();
    if (tag == "macro") return parse_macro();
    if (tag == "call") return parse_call();
    if (tag == "filter") return parse_filter_block();
    if (tag == "with") return parse_with();
    if (tag == "generation") return syntax::With{.body = parse_function_body("endgeneration")};
    if (tag == "break" || tag == "continue") {
      if (!in_loop_) fail_at(line, "{} is outside a loop", quote(tag));
      return tag == "break" ? syntax::Jump::out_of_loop : syntax::Jump::next_item;
    }
    const bool closes = tag.starts_with("end") || tag == "else" || tag == "elif";
    fail_at(line, "the tag {} is {}", quote(tag), closes ? "out of place" : "not supported");
  }

  /// Reads from the end of the opening tag up to the name of one of `ends`.
  syntax::Body parse_body(std::initializer_list<std::string_view> ends) {
    const TokenStream::Nesting nesting(tokens_);
    const int line = tokens_.line();
    tokens_.expect_block_end();
    const auto comes_next = [&](std::string_view end) { return tokens_.at(end, 1); };
    syntax::Body body;
    while (!tokens_.at(Kind::block_begin) || std::ranges::none_of(ends, comes_next)) {
      if (tokens_.at(Kind::end)) fail_at(line, "the block has no {}", quote(*std::rbegin(ends)));
      body.push_back(parse_statement());
    }
    tokens_.next();
    return body;
  }

  syntax::Body parse_closed_body(std::string_view end) {
    syntax::Body body = parse_body({end});
    tokens_.next();
    return body;
  }

  /// A body that `break` cannot leave.
  syntax::Body parse_function_body(std::string_view end) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    syntax::Body body = parse_closed_body(end);
    in_loop_ = was_in_loop;
    return body;
  }

  syntax::Body parse_else(std::string_view end) {
    return tokens_.next().text == "else" ? parse_closed_body(end) : syntax::Body();
  }

  Node parse_if() {
    const std::size_t unknown = expressions_.unknown_count();
    syntax::If node;
    do {
      node.branches.push_back({tokens_.line(), expressions_.parse_tuple(InlineIf::excluded),
                               parse_body({"elif", "else", "endif"})});
    } while (tokens_.accept("elif"));
    node.otherwise = parse_else("endif");
    expressions_.excuse_unknown_since(unknown);
    return node;
  }

  Node parse_for() {
    syntax::For node{parse_targets()};
    tokens_.expect("in");
    node.items = expressions_.parse_tuple(InlineIf::excluded);
    if (tokens_.accept("if")) node.condition = expressions_.parse_expression();
    if (tokens_.at("recursive")) fail_at(tokens_.line(), "a recursive loop is not supported");
    const bool was_in_loop = std::exchange(in_loop_, true);
    node.body = parse_body({"else", "endfor"});
    in_loop_ = was_in_loop;
    node.otherwise = parse_else("endfor");
    return node;
  }

  syntax::Target parse_targets() {
    const TokenStream::Nesting nesting(tokens_);
    syntax::Target first = parse_target();
    if (!tokens_.at(",")) return first;
    syntax::Target tuple;
    tuple.parts.push_back(std::move(first));
    while (tokens_.accept(",") && !tokens_.at(")")) tuple.parts.push_back(parse_target());
    return tuple;
  }

  syntax::Target parse_target() {
    if (tokens_.accept("(")) {
      syntax::Target inner = parse_targets();
      tokens_.expect(")");
      return inner;
    }
    syntax::Target target{tokens_.expect_name()};
    if (tokens_.accept(".")) target.attribute = tokens_.expect_name();
    return target;
  }

  Node parse_set() {
    syntax::Target target = parse_targets();
    return syntax::Assignment{std::move(target), tokens_.accept("=") ? expressions_.parse_tuple()
                                                                     : parse_capture({}, "endset")};
  }

  Node parse_filter_block() {
    std::vector<syntax::Suffix> filters;
    filters.emplace_back(expressions_.parse_filter());
    return syntax::Print{parse_capture(std::move(filters), "endfilter")};
  }

  syntax::ExpressionPtr parse_capture(std::vector<syntax::Suffix> filters, std::string_view end) {
    while (tokens_.accept("|")) filters.emplace_back(expressions_.parse_filter());
    syntax::ExpressionPtr capture = make_expression(syntax::Capture{parse_closed_body(end)});
    return make_expression(syntax::Chain{std::move(capture), std::move(filters)});
  }

  Node parse_with() {
    syntax::With node;
    while (!tokens_.at(Kind::block_end)) {
      if (!node.assignments.empty()) tokens_.expect(",");
      syntax::Target target = parse_targets();
      tokens_.expect("=");
      node.assignments.push_back({std::move(target), expressions_.parse_expression()});
    }
    node.body = parse_closed_body("endwith");
    return node;
  }

  std::vector<syntax::Parameter> parse_parameters() {
    std::vector<syntax::Parameter> parameters;
    tokens_.expect("(");
    while (!tokens_.accept(")")) {
      if (!parameters.empty()) tokens_.expect(",");
      parameters.push_back({tokens_.expect_name()});
      if (tokens_.accept("=")) parameters.back().fallback = expressions_.parse_expression();
    }
    return parameters;
  }

  syntax::ExpressionPtr parse_macro_body(syntax::MacroLiteral macro, std::string_view end) {
    const std::size_t start = tokens_.position();
    macro.body = parse_function_body(end);
    const auto takes = [&](std::string_view name) {
      return tokens_.mentions_since(start, name) &&
             std::ranges::count(macro.parameters, name, &syntax::Parameter::name) == 0;
    };
    macro.takes_caller = takes("caller");
    macro.takes_varargs = takes("varargs");
    macro.takes_kwargs = takes("kwargs");
    return make_expression(std::move(macro));
  }

  /// The target names its type: GCC 12 destroys a bare `{name}` twice if the body throws.
  Node parse_macro() {
    const std::string& name = tokens_.expect_name();
    return syntax::Assignment{syntax::Target{name},
                              parse_macro_body({name, parse_parameters()}, "endmacro")};
  }

  /// The block's body becomes the call's argument `caller`.
  Node parse_call() {
    syntax::MacroLiteral caller{"caller"};
    if (tokens_.at("(")) caller.parameters = parse_parameters();
    syntax::ExpressionPtr call = expressions_.parse_expression();
    auto* chain = std::get_if<syntax::Chain>(&call->node);
    auto* invocation = chain ? std::get_if<syntax::Invocation>(&chain->suffixes.back()) : nullptr;
    if (invocation == nullptr) tokens_.fail_expected("a call");
    invocation->arguments.push_back({syntax::Argument::Kind::keyword, "caller",
                                     parse_macro_body(std::move(caller), "endcall")});
    return syntax::Print{std::move(call)};
  }

  TokenStream tokens_;
  ExpressionParser expressions_;
  bool in_loop_ = false;
};

}  // namespace

syntax::Body parse(std::string_view source, int max_nesting) {
  return Parser(source, max_nesting).run();
}

}  // namespace troupe::jinja
