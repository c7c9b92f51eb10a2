#include "api/dialect/reply_size.hpp"

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "api/http/lanes.hpp"
#include "api/openai/dialect.hpp"
#include "api/openai/request_parsing.hpp"
#include "core/support/json.hpp"
#include "metrics/record.hpp"
#include "tests/support/catch.hpp"
#include "tests/text/tokenizer_fixtures.hpp"

namespace troupe {
namespace {

const Tokenizer& tokenizer() {
  static const Tokenizer tokenizer = test::load_tokenizer("smollm2");
  return tokenizer;
}

ReplySize size_of(const std::string& fields) {
  const auto body = parse_json("{" + fields + "}");
  const auto endpoint = Field(body)["prompt"] ? Endpoint::completions : Endpoint::chat;
  const auto [request, reply] = parse_generation_request(endpoint, Field(body), "", {}, {});
  return {request, extras_of(reply), tokenizer()};
}

TEST_CASE("a byte counts as long as JSON writes it") {
  for (int byte = 0; byte < 256; ++byte) {
    const std::string text(1, static_cast<char>(byte));
    CHECK(escaped_size(text) ==
          std::ssize(boost::json::serialize(boost::json::string_view(text))) - 2);
  }
}

TEST_CASE("an echo counts for each choice, at the length of its text in JSON") {
  const std::string echo = R"("echo": true, "n": 10, )";
  CHECK(size_of(echo + R"("prompt": ["a\u0001", "\n"])").of_repeats() == 10 * (1 + 6 + 2));
  CHECK(
      size_of(echo + R"("messages": [{"role": "assistant", "content": "a\u0001"}])").of_repeats() ==
      10 * (1 + 6));
  const std::string id = std::to_string(tokenizer().find("<|turn|>").value());
  const std::string tokens = echo + R"("prompt": [)" + id + "," + id + "," + id + "]";
  CHECK(size_of(tokens).of_repeats() == 10 * 3 * 8);
  CHECK(size_of(tokens + R"(, "truncate_prompt_tokens": 2)").of_repeats() == 10 * 2 * 8);
}

TEST_CASE("a prompt's tokens are listed for each choice of a completion, and once in a chat") {
  const std::string fields = R"("return_token_ids": true, "n": 10, )";
  RequestRecord record;
  record.prompt_tokens = 7;
  CHECK(size_of(fields + R"("prompt": "a")").of_whole(record) == 10 * 7 * bytes_per_value);
  CHECK(size_of(fields + R"("messages": [{"role": "user", "content": "a"}])").of_whole(record) ==
        7 * bytes_per_value);
  CHECK_FALSE(size_of(R"("prompt": "a", "logprobs": 5)").repeats_request());
}

TEST_CASE("a chat's long echo is not written on the server's lane, though its prompt is cut") {
  const ReplySize size = size_of(R"("echo": true, "n": 100, "truncate_prompt_tokens": 1,
                 "messages": [{"role": "assistant", "content": ")" +
                                 std::string(10'000, 'a') + "\"}]");
  CHECK(size.repeats_request());
  CHECK(lane_for(size.of_whole({})) == Lane::background);
}

}  // namespace
}  // namespace troupe
