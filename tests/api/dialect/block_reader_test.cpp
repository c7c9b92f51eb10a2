#include "api/dialect/block_reader.hpp"

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

/// Each block as its name or its kind, then its text in brackets.
std::string blocks_of(const std::string& reasoning, const std::string& rest,
                      std::size_t piece_bytes, bool include_reasoning = true) {
  const MessageFormat format{.reply = std::make_shared<const ReplyFormat>(
                                 ReplyFormat{.calls = find_call_syntax("hermes")}),
                             .include_reasoning = include_reasoning};
  BlockReader reader(format, true);
  std::string shown;
  const auto push = [&](const ChoiceOutput& output) {
    for (const BlockEvent& event : reader.push(output)) {
      if (event.step == BlockEvent::Step::open && event.kind != BlockKind::call)
        shown += event.kind == BlockKind::text ? "text" : "reasoning";
      shown += event.text;
      if (event.step != BlockEvent::Step::append)
        shown += event.step == BlockEvent::Step::open ? '[' : ']';
    }
  };
  push({.text = reasoning, .reasoning_bytes = static_cast<int>(reasoning.size())});
  for (std::size_t start = 0; start < rest.size(); start += piece_bytes)
    push({.text = rest.substr(start, piece_bytes)});
  push({.finish_reason = FinishReason::stop});
  return shown;
}

TEST_CASE("blocks come one at a time and in order, wherever short tokens cut the text") {
  const std::string text = R"(A<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>)"
                           R"(B<tool_call>{"name": "g", "arguments": {}}</tool_call>C)";
  CHECK(blocks_of("Hm", text, GENERATE(range(1, 12))) ==
        R"(reasoning[Hm]text[A]f[{"a": 1}]text[B]g[{}]text[C])");
}

TEST_CASE("a choice with nothing to show has one empty text") {
  CHECK(blocks_of("", "", 1) == "text[]");
  CHECK(blocks_of("Hm", "", 1) == "reasoning[Hm]");
  CHECK(blocks_of("Hm", "", 1, /*include_reasoning=*/false) == "text[]");
}

}  // namespace
}  // namespace troupe
