#include <string>
#include <vector>

#include <fmt/core.h>

#include "tests/support/catch.hpp"
#include "tests/tools/bench/moments.hpp"
#include "tools/bench/reply_reader.hpp"

namespace troupe::bench {
namespace {

using test::contains;
using Texts = std::vector<std::string>;

std::string event(const std::string& fields) {
  return "data: {" + fields + "}\n\n";
}

std::string choice(int index, const std::string& fields, bool is_last = false) {
  return fmt::format(R"("choices": [{{"index": {}, {}, "finish_reason": {}}}])", index, fields,
                     is_last ? R"("length")" : "null");
}

std::string usage(int output, int cached) {
  return fmt::format(R"("usage": {{"prompt_tokens": 9, "completion_tokens": {},)"
                     R"( "prompt_tokens_details": {{"cached_tokens": {}}}}})",
                     output, cached);
}

const char* const word = R"("text": "a")";
const char* const nothing = R"("text": "")";

TEST_CASE("events are the same however their lines end and their bytes are cut") {
  const std::string end = GENERATE("\n", "\r\n", "\r");
  const std::string bytes = fmt::format(
      ": comment{0}{0}event: x{0}data: one{0}{0}data:two{0}data:  lines{0}{0}data:{0}{0}data: "
      "cut{0}",
      end);
  for (std::size_t size = 1; size <= bytes.size(); ++size) {
    EventStream stream;
    Texts events;
    for (std::size_t start = 0; start < bytes.size(); start += size)
      stream.feed(bytes.substr(start, size), [&](auto data) { events.emplace_back(data); });
    CHECK(events == Texts{"one", "two\n lines"});
  }
}

TEST_CASE("a line without end is refused at the limit") {
  EventStream stream;
  stream.feed(std::string(EventStream::max_event_bytes, 'x'), {});
  CHECK_THROWS_WITH(stream.feed("x", {}), contains("16 MiB"));
}

TEST_CASE("gaps are between the chunks of one choice") {
  ReplyReader reader(2, at(0));
  CHECK(reader.feed(event(choice(0, word)), at(100)) == 1);
  reader.feed(event(choice(1, nothing)), at(110));
  CHECK(reader.feed(event(choice(0, word, true)) + event(choice(1, word)), at(130)) == 2);
  reader.feed(event(choice(1, word, true)), at(170));
  reader.feed(event(R"("choices": [], )" + usage(5, 4)) + "data: [DONE]\n\n", at(900));
  const Outcome outcome = reader.finish();
  CHECK(outcome.error.empty());
  CHECK(outcome.first_token == at(100));
  CHECK(outcome.end == at(170));
  CHECK_THAT(outcome.gaps_ms, Catch::Matchers::Approx(std::vector<double>{30, 20, 40}));
  CHECK(outcome.output_tokens == 5);
  CHECK(outcome.prompt_tokens == 9);
  CHECK(outcome.cached_tokens == 4);
}

TEST_CASE("chunks that only open or close a choice are no tokens") {
  ReplyReader reader(1, at(0));
  reader.feed(event(choice(0, R"("delta": {"role": "assistant", "content": ""})")), at(1));
  reader.feed(event(choice(0, R"("delta": {"reasoning": "a"})")), at(50));
  reader.feed(event(choice(0, R"("delta": {"content": "b"})")), at(60));
  reader.feed(event(choice(0, R"("delta": {})", true)), at(61));
  const Outcome outcome = reader.finish();
  CHECK(outcome.first_token == at(50));
  CHECK(outcome.gaps_ms.size() == 1);
  CHECK(outcome.output_tokens == 2);  // With no usage, the chunks are counted.
  CHECK_FALSE(outcome.cached_tokens);
}

TEST_CASE("usage that comes for each choice is added up") {
  const std::string joint = GENERATE(", ", "}\n\ndata: {");  // In the last chunk, or after it.
  ReplyReader reader(2, at(0));
  reader.feed(event(choice(1, nothing, true) + joint + usage(7, 8)), at(1));
  reader.feed(event(choice(0, nothing, true) + joint + usage(6, 0)), at(2));
  const Outcome outcome = reader.finish();
  CHECK(outcome.output_tokens == 13);
  CHECK(outcome.prompt_tokens == 9);
  CHECK(outcome.cached_tokens == 0);
}

TEST_CASE("running usage is not added to the total") {
  ReplyReader reader(1, at(0));
  reader.feed(event(choice(0, word) + ", " + usage(1, 0)), at(1));
  reader.feed(event(choice(0, word, true) + ", " + usage(2, 0)) + event(usage(2, 0)), at(2));
  CHECK(reader.finish().output_tokens == 2);
}

TEST_CASE("a reply that cannot be used says why") {
  ReplyReader reader(2, at(0));
  const auto [bytes, cause] = GENERATE(table<std::string, std::string>({
      {"data: {\"cho\n\n", "not a JSON object"},
      {event(R"("error": {"message": "no\u001b[2J room"})"), R"("no\u001b[2J room")"},
      {event(choice(2, word)), "index 2, but n is 2"},
      {event(choice(-1, word)), R"(index of "-1")"},
      {event(R"("usage": {"completion_tokens": "many"})"), "many"},
  }));
  CHECK_THROWS_WITH(reader.feed(bytes, at(1)), contains(cause));
}

TEST_CASE("separate replies to one prompt merge into one request") {
  Outcome whole;
  merge(whole, {"", at(0), at(30), at(90), 1, 4, 9, 8, {1, 2}});
  merge(whole, {"", at(0), at(20), at(80), 1, 5, 9, 0, {3}});
  CHECK(whole.first_token == at(20));
  CHECK(whole.end == at(90));
  CHECK(whole.num_choices == 2);
  CHECK(whole.output_tokens == 9);
  CHECK(whole.prompt_tokens == 9);
  CHECK(whole.cached_tokens == 0);
  CHECK(whole.gaps_ms == std::vector<double>{1, 2, 3});
  merge(whole, {"broken"});
  merge(whole, {"", at(0), at(20), at(80), 1});
  CHECK(whole.error == "broken");
}

}  // namespace
}  // namespace troupe::bench
