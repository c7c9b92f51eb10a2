// The fuzz targets on their seeds and on mutants of them, the same ones in every run.
#include "tests/fuzz/target.hpp"
#include "tests/fuzz/tool_call_target.hpp"
#include "tests/support/catch.hpp"

namespace troupe::fuzz {
namespace {

void check_mutants(std::string_view name, int num_mutants) {
  const Target target = make_target(name);
  std::vector<std::string> accepted;
  const auto check = [&](const std::string& input) {
    CAPTURE(input);
    bool is_accepted = false;
    REQUIRE_NOTHROW(is_accepted = target.check(input));
    if (is_accepted) accepted.push_back(input);
  };
  for (const std::string& seed : target.seeds) check(seed);
  const std::size_t num_seeds = accepted.size();
  REQUIRE(num_seeds >= target.seeds.size() / 2);

  // What is accepted is changed again, so the inputs drift from the seeds.
  for (int i = 0; i < num_mutants; ++i) check(target.mutate(accepted[i / 3 % accepted.size()], i));
  // Or the mutants would say little about one side of the parser.
  const auto num_accepted = static_cast<int>(accepted.size() - num_seeds);
  CHECK(num_accepted > num_mutants / 10);
  CHECK(num_accepted < num_mutants * 9 / 10);
}

TEST_CASE("a request's body is refused, or becomes a request within the limits") {
  check_mutants("request", 2000);
}

TEST_CASE("the body of a response or a message is refused, or becomes one chat within the limits") {
  check_mutants(GENERATE("responses", "messages"), 1000);
}

TEST_CASE("the body of a pooling route is refused, or becomes prompts within the limits") {
  check_mutants("pooling", 1500);
}

TEST_CASE("a line of a batch gets an answer of one line, whatever it holds") {
  check_mutants("batch", 1500);
}

TEST_CASE("an adapter's folder is refused, or its tensors fit the model") {
  check_mutants("adapter", 1000);
}

TEST_CASE("a pooler's files and flag are refused, or describe a head that can be run") {
  check_mutants("pooler", 300);
}

TEST_CASE("a request in tokens is refused, or reads the same once rendered") {
  check_mutants("tokens", 2000);
}

TEST_CASE("a flag's JSON is refused, or gives each replica an endpoint of its own") {
  check_mutants("flag_json", 2000);
}

TEST_CASE("a GGUF file is refused, or gives a folder's files and tensors that can be read") {
  check_mutants("gguf", 1000);
}

TEST_CASE("a safetensors header is refused, or its tensors lie apart inside the file") {
  check_mutants("safetensors", 2000);
}

TEST_CASE("a schema or a pattern is refused, or every text under its masks satisfies it") {
  check_mutants("schema", 600);
}

TEST_CASE("a template is refused with a line, or renders bounded text") {
  check_mutants("template", 5000);
}

TEST_CASE("a tokenizer's files are refused, or it encodes and decodes any text") {
  check_mutants("tokenizer", 400);
}

TEST_CASE("reasoning and tool calls are the same streamed and whole") {
  check_mutants("tool_call", 1000);
}

TEST_CASE("in every syntax, what the constraint allows is read as calls that satisfy their tools") {
  constexpr int num_walks = 60;
  Random random(1);
  for (const CallSyntax& syntax : call_syntaxes()) {
    CAPTURE(syntax.names.front());
    int num_ended = 0;
    for (int walk = 0; walk < num_walks; ++walk) num_ended += check_writing(syntax, random) ? 1 : 0;
    CHECK(num_ended > num_walks / 2);
  }
}

TEST_CASE("in every syntax, a reply cut at any byte is accepted as history") {
  Random random(1);
  for (const auto& [parser, text] : test::call_samples()) {
    const ReplyFormat format = test::format_of(*find_call_syntax(parser));
    for (std::size_t size = 0; size < text.size(); ++size)
      check_reading(format, to_valid_utf8(text.substr(0, size)), random);
    CHECK(check_reading(format, text, random));
  }
}

}  // namespace
}  // namespace troupe::fuzz
