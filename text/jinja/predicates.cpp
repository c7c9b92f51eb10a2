// Jinja's tests: what may follow `is`.
#include "text/jinja/builtins.hpp"
#include "text/jinja/compare.hpp"
#include "text/jinja/operators.hpp"

namespace troupe::jinja {
namespace {

template <class... Types>
Value has_type(const Call& call) {
  call.bind();
  return (call.self.is<Types>() || ...);
}

Value is_defined(const Call& call) {
  return !has_type<Undefined>(call).truthy();
}

template <bool flag>
Value is_flag(const Call& call) {
  return has_type<bool>(call).truthy() && call.self.truthy() == flag;
}

Value is_sequence(const Call& call) {
  const auto* sequence = call.self.get<Sequence>();
  return has_type<Undefined, String, Dict>(call).truthy() ||
         (sequence != nullptr && !sequence->is_dict_view());
}

Value is_escaped(const Call& call) {
  return has_type<String>(call).truthy() && call.self.get<String>()->markup;
}

template <int remainder>
Value has_parity(const Call& call) {
  call.bind();
  return equal(call.heap, apply(call.heap, Operator::modulo, call.self, 2), remainder);
}

Value is_divisible(const Call& call) {
  const auto [divisor] = call.bind("num");
  return equal(call.heap, apply(call.heap, Operator::modulo, call.self, divisor.required()), 0);
}

template <Operator op>
Value compares(const Call& call) {
  const auto [other] = call.bind("other");
  return apply(call.heap, op, call.self, other.required());
}

/// Immutable values have no identity here, so equal ones of one type count as the same.
Value is_same(const Call& call) {
  const auto [other] = call.bind("other");
  return call.self.type_index() == other.required().type_index() &&
         equal(call.heap, call.self, other.required());
}

constexpr auto tests = std::to_array<Builtin>({
    {"!=", compares<Operator::not_equal>},
    {"<", compares<Operator::less>},
    {"<=", compares<Operator::less_equal>},
    {"==", compares<Operator::equal>},
    {">", compares<Operator::greater>},
    {">=", compares<Operator::greater_equal>},
    {"boolean", has_type<bool>},
    {"callable", has_type<Undefined, Loop*, const Macro*, Function>},
    {"defined", is_defined},
    {"divisibleby", is_divisible},
    {"eq", compares<Operator::equal>},
    {"equalto", compares<Operator::equal>},
    {"escaped", is_escaped},
    {"even", has_parity<0>},
    {"false", is_flag<false>},
    {"float", has_type<double>},
    {"ge", compares<Operator::greater_equal>},
    {"greaterthan", compares<Operator::greater>},
    {"gt", compares<Operator::greater>},
    {"in", compares<Operator::in>},
    {"integer", has_type<std::int64_t, LongInteger>},
    {"iterable", has_type<Undefined, String, Sequence, Dict, Generator*, Loop*>},
    {"le", compares<Operator::less_equal>},
    {"lessthan", compares<Operator::less>},
    {"lower", is_cased<Casing::lower>},
    {"lt", compares<Operator::less>},
    {"mapping", has_type<Dict>},
    {"ne", compares<Operator::not_equal>},
    {"none", has_type<None>},
    {"number", has_type<bool, std::int64_t, LongInteger, double>},
    {"odd", has_parity<1>},
    {"sameas", is_same},
    {"sequence", is_sequence},
    {"string", has_type<String>},
    {"true", is_flag<true>},
    {"undefined", has_type<Undefined>},
    {"upper", is_cased<Casing::upper>},
});

}  // namespace

const Builtin* find_test(std::string_view name) {
  return find_builtin(tests, name);
}

}  // namespace troupe::jinja
