#include "text/jinja/operators.hpp"

#include <cmath>
#include <utility>

#include "text/jinja/access.hpp"
#include "text/jinja/compare.hpp"
#include "text/jinja/error.hpp"
#include "text/jinja/format.hpp"
#include "text/jinja/print.hpp"
#include "text/jinja/strings.hpp"

namespace troupe::jinja {
namespace {

[[noreturn]] void fail_overflow() {
  fail("an integer passed the limit of 64 bits");
}

std::int64_t checked(Operator op, std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  const bool overflow = op == Operator::add        ? __builtin_add_overflow(left, right, &result)
                        : op == Operator::subtract ? __builtin_sub_overflow(left, right, &result)
                                                   : __builtin_mul_overflow(left, right, &result);
  if (overflow) fail_overflow();
  return result;
}

std::int64_t integer_power(std::int64_t base, std::int64_t exponent) {
  std::int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = checked(Operator::multiply, result, base);
    if (exponent > 1) base = checked(Operator::multiply, base, base);
  }
  return result;
}

/// The quotient rounds down, and the remainder takes the divisor's sign.
std::int64_t integer_division(Operator op, std::int64_t left, std::int64_t right) {
  // Dividing the lowest integer by -1 would trap.
  if (right == -1) return op == Operator::modulo ? 0 : checked(Operator::subtract, 0, left);
  const std::int64_t remainder = left % right;
  const bool adjust = remainder != 0 && (remainder < 0) != (right < 0);
  if (op == Operator::modulo) return adjust ? remainder + right : remainder;
  return left / right - (adjust ? 1 : 0);
}

double real_modulo(double left, double right) {
  const double remainder = std::fmod(left, right);
  if (remainder == 0) return std::copysign(0.0, right);
  return (remainder < 0) != (right < 0) ? remainder + right : remainder;
}

double real_arithmetic(Operator op, double left, double right) {
  if (op == Operator::add) return left + right;
  if (op == Operator::subtract) return left - right;
  if (op == Operator::multiply) return left * right;
  if (op == Operator::divide) return left / right;
  if (op == Operator::modulo) return real_modulo(left, right);
  if (op == Operator::floor_divide) return std::round((left - real_modulo(left, right)) / right);
  const double power = std::pow(left, right);
  if (!std::isfinite(power)) fail("{} ** {} is not a finite real number", left, right);
  return power;
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  const bool floors = op == Operator::floor_divide || op == Operator::modulo;
  if ((floors || op == Operator::divide) && !right.truthy()) fail("division by zero");
  const auto first = left.integer();
  const auto second = right.integer();
  if (!first || !second || op == Operator::divide || (op == Operator::power && *second < 0)) {
    return real_arithmetic(op, *left.number(), *right.number());
  }
  if (floors) return integer_division(op, *first, *second);
  return op == Operator::power ? integer_power(*first, *second) : checked(op, *first, *second);
}

/// Null unless `value` is a list or a tuple.
const Sequence* addable(const Value& value) {
  const auto* sequence = value.get<Sequence>();
  return sequence != nullptr && sequence->is_list_or_tuple() ? sequence : nullptr;
}

std::optional<Value> concatenate(Heap& heap, const Value& left, const Value& right) {
  if (left.is<String>() && right.is<String>()) {
    const String& head = *left.get<String>();
    const String& tail = *right.get<String>();
    if (!head.markup && !tail.markup) return heap.concatenate(head.text, tail.text);
    return String{heap.concatenate(escape(heap, head).text, escape(heap, tail).text), true};
  }
  const Sequence* head = addable(left);
  const Sequence* tail = addable(right);
  if (head == nullptr || tail == nullptr || head->kind() != tail->kind()) return std::nullopt;
  return Sequence(heap.concatenate(head->contiguous(heap), tail->contiguous(heap)), head->kind());
}

std::optional<Value> repeat_value(Heap& heap, const Value& value, std::int64_t count) {
  if (const auto* string = value.get<String>()) {
    return String{repeat(heap, string->text, count), string->markup};
  }
  const Sequence* sequence = addable(value);
  if (sequence == nullptr) return std::nullopt;
  SequenceBuilder copies(heap);
  for (std::int64_t i = 0; i < count && !sequence->empty(); ++i) {
    for (const Value& item : *sequence) copies.add(item);
  }
  return copies.finish(sequence->kind());
}

Value calculate(Heap& heap, Operator op, const Value& left, const Value& right) {
  if (op == Operator::modulo && left.is<String>()) {
    return format_percent(heap, left.get<String>()->text, right);
  }
  left.check_defined();
  right.check_defined();
  if (left.number() && right.number()) return arithmetic(op, left, right);
  std::optional<Value> result;
  if (op == Operator::add) {
    result = concatenate(heap, left, right);
  } else if (op == Operator::multiply && right.integer()) {
    result = repeat_value(heap, left, *right.integer());
  } else if (op == Operator::multiply && left.integer()) {
    result = repeat_value(heap, right, *left.integer());
  }
  if (!result)
    fail("cannot apply {} to {} and {}", symbol(op), left.type_name(), right.type_name());
  return *result;
}

}  // namespace

Value apply(Heap& heap, Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::concatenate:
      return heap.concatenate(to_text(heap, left), to_text(heap, right));
    case Operator::equal:
      return equal(heap, left, right);
    case Operator::not_equal:
      return !equal(heap, left, right);
    case Operator::less:
      return std::is_lt(order(heap, left, right));
    case Operator::less_equal:
      return std::is_lteq(order(heap, left, right));
    case Operator::greater:
      return std::is_gt(order(heap, left, right));
    case Operator::greater_equal:
      return std::is_gteq(order(heap, left, right));
    case Operator::in:
      return contains(heap, right, left);
    case Operator::not_in:
      return !contains(heap, right, left);
    default:
      return calculate(heap, op, left, right);
  }
}

Value apply_sign(Operator sign, const Value& operand) {
  operand.check_defined();
  if (const auto whole = operand.integer()) return checked(sign, 0, *whole);
  const auto real = operand.number();
  if (!real) fail("cannot apply unary {} to {}", symbol(sign), operand.type_name());
  return sign == Operator::subtract ? -*real : *real;
}

std::int64_t truncate_to_integer(double number) {
  if (!(number >= -0x1p63 && number < 0x1p63)) fail_overflow();
  return static_cast<std::int64_t>(number);
}

}  // namespace troupe::jinja
