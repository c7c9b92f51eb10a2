#include "text/jinja/interpreter.hpp"

#include <algorithm>
#include <utility>

#include "core/support/json.hpp"
#include "text/jinja/access.hpp"
#include "text/jinja/builtins.hpp"
#include "text/jinja/compare.hpp"
#include "text/jinja/error.hpp"
#include "text/jinja/loop.hpp"
#include "text/jinja/print.hpp"
#include "text/jinja/scope.hpp"

namespace troupe::jinja {
namespace {

using syntax::Jump;

std::optional<Value> take_keyword(Heap& heap, std::vector<Entry>& keywords, std::string_view name) {
  const Entry* entry = find_entry(heap, keywords, name);
  if (entry == nullptr) return std::nullopt;
  const Value value = entry->value;
  keywords.erase(keywords.begin() + (entry - keywords.data()));
  return value;
}

/// An error ends the whole rendering, so no state is restored when one is thrown.
class Interpreter {
 public:
  Interpreter(Heap& heap, std::span<const Entry> variables) : heap_(heap), variables_(variables) {}

  int line() const { return line_; }

  void execute(const syntax::Body& body, Scope& scope, TextBuilder& out) {
    const Heap::Descent descent(heap_);
    for (const syntax::Statement& statement : body) {
      line_ = statement.line;
      std::visit([&](const auto& node) { this->run(node, scope, out); }, statement.node);
      if (jump_ != Jump::none) return;
    }
  }

 private:
  void run(const syntax::Print& print, Scope& scope, TextBuilder& out) {
    const Value value = evaluate(print.value, scope);
    if (jump_ == Jump::none) out << to_text(heap_, value);  // A jump abandons a captured block.
  }

  void run(const syntax::Assignment& assignment, Scope& scope, TextBuilder&) {
    const Value value = evaluate(assignment.value, scope);
    if (jump_ == Jump::none) assign(assignment.target, value, scope);
  }

  void run(const syntax::If& node, Scope& scope, TextBuilder& out) {
    for (const syntax::Branch& branch : node.branches) {
      line_ = branch.line;
      if (evaluate(branch.condition, scope).truthy()) return execute(branch.body, scope, out);
    }
    execute(node.otherwise, scope, out);
  }

  void run(const syntax::For& node, Scope& scope, TextBuilder& out) {
    const Loop::Condition condition = [&](const Value& item) {
      Scope candidate(&scope);
      assign(node.target, item, candidate);
      return evaluate(node.condition, candidate).truthy();
    };
    const Sequence items = iterate(heap_, evaluate(node.items, scope));
    Loop* loop = heap_.make(Loop(items, node.condition ? &condition : nullptr));
    Scope inner(&scope);
    // Jinja runs `else` unless some pass reached the end of the body.
    bool completed_a_pass = false;
    while (const std::optional<Value> item = loop->advance(heap_)) {
      inner.set("loop", loop);
      assign(node.target, *item, inner);
      execute(node.body, inner, out);
      inner.clear();
      completed_a_pass |= jump_ == Jump::none;
      if (std::exchange(jump_, Jump::none) == Jump::out_of_loop) break;
    }
    loop->close();
    if (!completed_a_pass) execute(node.otherwise, inner, out);
  }

  void run(const syntax::With& node, Scope& scope, TextBuilder& out) {
    Scope inner(&scope);
    for (const auto& [target, value] : node.assignments) {
      assign(target, evaluate(value, scope), inner);
    }
    execute(node.body, inner, out);
  }

  void run(Jump jump, Scope&, TextBuilder&) { jump_ = jump; }

  void assign(const syntax::Target& target, const Value& value, Scope& scope) {
    const Heap::Descent descent(heap_);
    if (!target.attribute.empty()) {
      return set_attribute(heap_, look_up(target.name, scope), target.attribute, value);
    }
    if (target.parts.empty()) return scope.set(target.name, value);
    const Sequence items = iterate(heap_, value);
    if (items.size() != std::ssize(target.parts)) {
      fail("cannot unpack {} values into {} names", items.size(), target.parts.size());
    }
    for (std::int64_t i = 0; i < items.size(); ++i) assign(target.parts[i], items[i], scope);
  }

  Value look_up(std::string_view name, const Scope& scope) {
    if (const Value* value = scope.find(name)) return *value;
    if (const Entry* entry = find_entry(heap_, variables_, name)) return entry->value;
    if (const Builtin* function = find_global(name)) return Function{function};
    return Undefined{name};
  }

  Value evaluate(const syntax::ExpressionPtr& expression, Scope& scope) {
    const Heap::Descent descent(heap_);
    return std::visit([&](const auto& node) { return this->value_of(node, scope); },
                      expression->node);
  }

  Value value_of(const syntax::Constant& node, Scope&) { return node.value; }
  Value value_of(const syntax::Text& node, Scope&) { return std::string_view(node.text); }
  Value value_of(const syntax::Name& node, Scope& scope) { return look_up(node.name, scope); }
  Value value_of(const syntax::MacroLiteral& node, Scope& scope) {
    return scope.define(heap_, node);
  }

  Value value_of(const syntax::SequenceLiteral& node, Scope& scope) {
    SequenceBuilder items(heap_);
    for (const auto& item : node.items) items.add(evaluate(item, scope));
    return items.finish(node.kind);
  }

  Value value_of(const syntax::DictLiteral& node, Scope& scope) {
    std::vector<Entry> entries;
    for (const auto& [key, value] : node.entries) {
      const Entry entry{evaluate(key, scope), evaluate(value, scope)};
      set_entry(heap_, entries, entry.key, entry.value);
    }
    return make_dict(heap_, entries);
  }

  Value value_of(const syntax::Negation& node, Scope& scope) {
    return !evaluate(node.operand, scope).truthy();
  }

  Value value_of(const syntax::Signed& node, Scope& scope) {
    return apply_sign(node.sign, evaluate(node.operand, scope));
  }

  Value value_of(const syntax::Logical& node, Scope& scope) {
    Value value;
    for (const auto& operand : node.operands) {
      value = evaluate(operand, scope);
      if (value.truthy() == node.stops_at) break;
    }
    return value;
  }

  Value value_of(const syntax::Operation& node, Scope& scope) {
    Value left = evaluate(node.first, scope);
    for (const auto& [op, operand] : node.rest) {
      const Value right = evaluate(operand, scope);
      const Value result = apply(heap_, op, left, right);
      if (node.compares && !result.truthy()) return false;
      left = node.compares ? right : result;
    }
    return node.compares ? Value(true) : left;
  }

  Value value_of(const syntax::Conditional& node, Scope& scope) {
    const bool holds = evaluate(node.condition, scope).truthy();
    return evaluate(holds ? node.when_true : node.when_false, scope);
  }

  Value value_of(const syntax::Chain& node, Scope& scope) {
    Value value = evaluate(node.subject, scope);
    for (const syntax::Suffix& suffix : node.suffixes) {
      if (jump_ != Jump::none) break;
      heap_.charge_steps(1);
      value =
          std::visit([&](const auto& step) { return this->follow(value, step, scope); }, suffix);
    }
    return value;
  }

  Value value_of(const syntax::Capture& node, Scope& scope) {
    Scope inner(&scope);
    return capture(node.body, inner);
  }

  std::string_view capture(const syntax::Body& body, Scope& scope) {
    const int line = line_;
    TextBuilder out(heap_);
    execute(body, scope, out);
    line_ = line;
    return out.finish();
  }

  Value follow(const Value& object, const syntax::Attribute& attribute, Scope&) {
    return get_attribute(heap_, object, attribute.name);
  }

  Value follow(const Value& object, const syntax::Subscript& subscript, Scope& scope) {
    return get_item(heap_, object, evaluate(subscript.key, scope));
  }

  Value follow(const Value& object, const syntax::Slice& slice, Scope& scope) {
    const std::array bounds{evaluate(slice.start, scope), evaluate(slice.stop, scope),
                            evaluate(slice.step, scope)};
    return get_slice(heap_, object, bounds[0], bounds[1], bounds[2]);
  }

  Value follow(const Value& subject, const syntax::Application& node, Scope& scope) {
    if (node.builtin == nullptr) fail("{} is not supported", node.description);
    const Value result = (*node.builtin)(heap_, subject, evaluate(node.arguments, scope));
    return node.negated ? Value(!result.truthy()) : result;
  }

  Value follow(const Value& callee, const syntax::Invocation& invocation, Scope& scope) {
    Arguments arguments = evaluate(invocation.arguments, scope);
    callee.check_defined();
    if (const auto* macro = callee.get<const Macro*>()) return call(**macro, std::move(arguments));
    const auto* function = callee.get<Function>();
    if (function == nullptr) fail("{} cannot be called", callee.type_name());
    return (*function->builtin)(heap_, function->self ? *function->self : Value(), arguments);
  }

  Arguments evaluate(const std::vector<syntax::Argument>& nodes, Scope& scope) {
    using Kind = syntax::Argument::Kind;
    Arguments arguments;
    for (const syntax::Argument& node : nodes) {
      const Value value = evaluate(node.value, scope);
      if (node.kind == Kind::positional) {
        arguments.positional.push_back(value);
      } else if (node.kind == Kind::keyword) {
        arguments.keywords.push_back({std::string_view(node.name), value});
      } else if (node.kind == Kind::spread) {
        spread(value, arguments.positional);
      } else {
        spread_keywords(value, arguments.keywords);
      }
    }
    return arguments;
  }

  void spread(const Value& value, std::vector<Value>& positional) {
    const Sequence items = iterate(heap_, value);
    heap_.charge_growth(items.size() * sizeof(Value));
    for (const Value& item : items) positional.push_back(item);
  }

  void spread_keywords(const Value& value, std::vector<Entry>& keywords) {
    if (!value.is<Dict>()) fail("** takes a dict, not {}", value.type_name());
    for (const Entry& entry : value.get<Dict>()->entries()) {
      if (!entry.key.is<String>()) fail("** takes string keys, not {}", entry.key.type_name());
      heap_.charge_growth(sizeof(entry));
      keywords.push_back(entry);
    }
  }

  Value call(const Macro& macro, Arguments arguments) {
    const syntax::MacroLiteral& definition = *macro.definition;
    if (macro.closure == nullptr) fail("the macro {} outlived its block", quote(definition.name));
    if (++macro_depth_ > heap_.max_nesting()) {
      fail("macro calls nest deeper than the limit of {} (--max-nesting)", heap_.max_nesting());
    }
    Scope scope(macro.closure);
    bind_parameters(definition, arguments, scope);
    bind_extras(definition, arguments, scope);
    const std::string_view output = capture(definition.body, scope);
    --macro_depth_;
    return output;
  }

  /// Leaves in `arguments` those that no parameter takes.
  void bind_parameters(const syntax::MacroLiteral& macro, Arguments& arguments, Scope& scope) {
    auto& [positional, keywords] = arguments;
    auto next = positional.begin();
    std::vector<const syntax::Parameter*> defaulted;
    for (const syntax::Parameter& parameter : macro.parameters) {
      heap_.charge_steps(1);
      const std::optional<Value> passed =
          next != positional.end() ? *next++ : take_keyword(heap_, keywords, parameter.name);
      scope.set(parameter.name, passed.value_or(Undefined{parameter.name}));
      if (!passed && parameter.fallback) defaulted.push_back(&parameter);
    }
    positional.erase(positional.begin(), next);
    for (const syntax::Parameter* parameter : defaulted) {
      scope.set(parameter->name, evaluate(parameter->fallback, scope));
    }
  }

  void bind_extras(const syntax::MacroLiteral& macro, Arguments& arguments, Scope& scope) {
    auto& [positional, keywords] = arguments;
    if (macro.takes_caller) {
      scope.set("caller", take_keyword(heap_, keywords, "caller").value_or(Undefined{"caller"}));
    }
    if (macro.takes_kwargs) {
      scope.set("kwargs", make_dict(heap_, keywords));
    } else if (!keywords.empty()) {
      fail("the macro {} takes no argument {}", quote(macro.name),
           quote(to_text(heap_, keywords[0].key)));
    }
    if (macro.takes_varargs) {
      scope.set("varargs", Sequence(heap_.copy<Value>(positional), Sequence::Kind::tuple));
    } else if (!positional.empty()) {
      fail("the macro {} takes at most {} arguments", quote(macro.name), macro.parameters.size());
    }
  }

  Heap& heap_;
  std::span<const Entry> variables_;
  Jump jump_ = Jump::none;  ///< A `break` or `continue` on its way to the loop.
  int line_ = 1;
  int macro_depth_ = 0;
};

}  // namespace

std::string render(Heap& heap, const syntax::Body& body, std::span<const Entry> variables) {
  Interpreter interpreter(heap, variables);
  Scope scope(nullptr);
  TextBuilder out(heap);
  try {
    interpreter.execute(body, scope, out);
  } catch (const TemplateError& error) {
    fail_at(interpreter.line(), "{}", error.what());
  }
  return out.release();
}

}  // namespace troupe::jinja
