// The global functions: Jinja's own, and the two that transformers adds.
#include <ctime>
#include <string>

#include "core/support/utf8.hpp"
#include "text/jinja/access.hpp"
#include "text/jinja/builtins.hpp"
#include "text/jinja/compare.hpp"
#include "text/jinja/error.hpp"
#include "text/jinja/print.hpp"

namespace troupe::jinja {
namespace {

Value range(const Call& call) {
  constexpr std::int64_t max_size = 100'000;  // As in Jinja's sandbox.
  const auto [first, second, third] = call.bind("start", "stop", "step");
  const std::int64_t start = second.passed ? first.integer() : 0;
  const std::int64_t stop = second.passed ? second.integer() : first.integer();
  const std::int64_t step = third.integer_or(1);
  for (const std::int64_t bound : {start, stop, step}) {
    if (!std::in_range<std::int32_t>(bound)) fail("a range passed the limit of 32 bits");
  }
  if (step == 0) fail("the step of a range cannot be zero");
  const std::int64_t distance = step > 0 ? stop - start : start - stop;
  const std::int64_t size = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
  if (size > max_size) fail("a range of {} passes the limit of {} items", size, max_size);
  return Sequence::range(static_cast<std::int32_t>(start), static_cast<std::int32_t>(step),
                         static_cast<std::int32_t>(size));
}

/// From a dict, or from pairs.
std::vector<Entry> entries_of(Heap& heap, const Value& source) {
  source.check_defined();
  if (const auto* dict = source.get<Dict>()) return {dict->first, dict->first + dict->size};
  std::vector<Entry> entries;
  for (const Value& item : iterate(heap, source)) {
    const Sequence pair = iterate(heap, item);
    if (pair.size() != 2) fail("a dict is made of pairs, not of {} items", pair.size());
    set_entry(heap, entries, pair[0], pair[1]);
  }
  return entries;
}

std::vector<Entry> collect_entries(const Call& call) {
  const auto& [positional, keywords] = call.arguments;
  if (positional.size() > 1) fail("{} takes at most one argument without a name", call.name);
  std::vector<Entry> entries;
  if (!positional.empty()) entries = entries_of(call.heap, positional[0]);
  for (const auto& [key, value] : keywords) set_entry(call.heap, entries, key, value);
  return entries;
}

Value new_dict(const Call& call) {
  return make_dict(call.heap, collect_entries(call));
}

Value new_namespace(const Call& call) {
  const std::span<Entry> entries = call.heap.copy<Entry>(collect_entries(call));
  for (const Entry& entry : entries) {
    if (to_text(call.heap, entry.key).starts_with('_')) {
      fail("an attribute of a namespace starts with an underscore");
    }
  }
  return call.heap.make(Namespace{entries.data(), entries.size()});
}

Value raise_exception(const Call& call) {
  const auto [message] = call.bind("message");
  throw Refusal(std::string(to_text(call.heap, message.required())));
}

Value strftime_now(const Call& call) {
  const auto [format] = call.bind("format");
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  // The added space tells an empty result from one that did not fit.
  const std::string pattern = std::string(format.text()) + ' ';
  call.heap.charge_scan(pattern.size());
  std::array<char, 1024> buffer{};
  const std::size_t size = std::strftime(buffer.data(), buffer.size(), pattern.c_str(), &local);
  if (size == 0) fail("the time passed the limit of {} bytes", buffer.size());
  return call.heap.store(to_valid_utf8({buffer.data(), size - 1}));
}

constexpr auto globals = std::to_array<Builtin>({
    {"dict", new_dict},
    {"namespace", new_namespace},
    {"raise_exception", raise_exception},
    {"range", range},
    {"strftime_now", strftime_now},
});

}  // namespace

const Builtin* find_global(std::string_view name) {
  return find_builtin(globals, name);
}

}  // namespace troupe::jinja
