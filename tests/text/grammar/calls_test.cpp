// What each syntax's description makes its constraint allow.
#include "tests/support/catch.hpp"
#include "tests/text/grammar/speller.hpp"
#include "tests/text/syntax/samples.hpp"

namespace troupe::test {
namespace {

using OutputKind = StructuredOutput::Kind;

StructuredOutput calls_to(std::string_view schema, bool is_strict, OutputKind kind) {
  return {.kind = kind,
          .source = kind == OutputKind::json_schema ? R"({"type": "integer"})" : "",
          .tools = std::string(R"([{"name": "a", "strict": )") + (is_strict ? "true" : "false") +
                   R"(, "parameters": )" + std::string(schema) +
                   R"(}, {"name": "b", "parameters": null}])"};
}

struct CallSpeller {
  /// Each marker is written as its special token.
  bool accepts(const StructuredOutput& output, const ReplyFormat& format, std::string_view text) {
    return speller.accepts(*speller.compiler.compile(output, &format), text);
  }

  Speller speller{marker_tokenizer()};
};

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.rfind(from), from.size(), to);
}

std::string hermes_call(const std::string& arguments) {
  return R"(<tool_call>{"name": "a", "arguments": )" + arguments + "}</tool_call>";
}

TEST_CASE("a forced call is in the model's own syntax, and satisfies its tool") {
  CallSpeller model;
  const StructuredOutput forced = calls_to(sample_schema, false, OutputKind::no_text);
  for (const auto& [parser, text] : call_samples()) {
    CAPTURE(text);
    ReplyFormat format = format_of(*find_call_syntax(parser));
    CHECK(model.accepts(forced, format, text));
    CHECK_FALSE(model.accepts(forced, format, replaced(text, "7", "7.5")));
    CHECK_FALSE(model.accepts(forced, format, "So " + text));
    CHECK_FALSE(model.accepts(forced, format, ""));
    format.parallel_calls = false;
    CHECK(model.accepts(forced, format, text) == format.calls->is_last);
  }
}

TEST_CASE("with auto, the text is free and only a strict tool's arguments are not") {
  CallSpeller model;
  for (const auto& [parser, text] : call_samples()) {
    CAPTURE(text);
    const ReplyFormat format = format_of(*find_call_syntax(parser));
    for (const bool is_strict : {false, true}) {
      const StructuredOutput output = calls_to(sample_schema, is_strict, OutputKind::any_text);
      CHECK(model.accepts(output, format, "1 < 2 <|turn|>"));
      CHECK(model.accepts(output, format, text));
      CHECK(model.accepts(output, format, replaced(text, "7", "7.5")) == !is_strict);
    }
  }
}

TEST_CASE("a call that leaves out a part of its opening does not escape a strict tool") {
  CallSpeller model;
  const StructuredOutput strict = calls_to(sample_schema, true, OutputKind::any_text);
  ReplyFormat qwen = format_of(*find_call_syntax("qwen3_coder"));
  qwen.parallel_calls = GENERATE(false, true);
  const std::string call =
      "So.\n<function=a>\n<parameter=s>\nx\n</parameter>\n<parameter=n>\n7\n</parameter>\n"
      "</function>\n</tool_call>";
  CHECK(model.accepts(strict, qwen, call));
  CHECK_FALSE(model.accepts(strict, qwen, replaced(call, "7", "7.5")));
  const ReplyFormat gemma = format_of(*find_call_syntax("gemma4"));
  CHECK(model.accepts(strict, gemma, "<|tool_call>call:b{}<tool_call|>"));
  CHECK_FALSE(model.accepts(strict, gemma, "<|tool_call>:b{}<tool_call|>"));
}

TEST_CASE("Mistral's list of calls may follow a space, as in its first templates") {
  CHECK(CallSpeller().accepts(calls_to("null", true, OutputKind::no_text),
                              format_of(*find_call_syntax("mistral")),
                              R"([TOOL_CALLS] [{"name": "b", "arguments": {}}])"));
}

TEST_CASE("under a $schema, one unlisted scalar may follow the last parameter in every syntax") {
  CallSpeller model;
  const std::string schema = R"({"$schema": "http://json-schema.org/draft-07/schema#",
      "properties": {"n": {"type": "integer"}}})";
  const auto [parser, start, entry, end] =
      GENERATE(table<std::string, std::string, std::string, std::string>({
          {"pythonic", "[a(n=7", ", x=1", ")]"},
          {"gemma4", "<|tool_call>call:a{n:7", ",x:1", "}<tool_call|>"},
          {"glm47", "<tool_call>a<arg_key>n</arg_key><arg_value>7</arg_value>",
           "<arg_key>x</arg_key><arg_value>1</arg_value>", "</tool_call>"},
          {"qwen3_coder", "<tool_call><function=a><parameter=n>\n7\n</parameter>",
           "<parameter=x>\n1\n</parameter>", "</function></tool_call>"},
      }));
  const StructuredOutput forced = calls_to(schema, true, OutputKind::no_text);
  const ReplyFormat format = format_of(*find_call_syntax(parser), schema);
  CHECK(model.accepts(forced, format, start + end));
  CHECK(model.accepts(forced, format, start + entry + end));
  CHECK_FALSE(model.accepts(forced, format, start + entry + replaced(entry, "x", "y") + end));
  CHECK_FALSE(model.accepts(forced, format, start + replaced(entry, "x", "n") + end));
}

TEST_CASE("beside a schema for the content, the model may call or answer") {
  CallSpeller model;
  const StructuredOutput either = calls_to(sample_schema, true, OutputKind::json_schema);
  for (const auto& [parser, text] : call_samples()) {
    CAPTURE(text);
    const ReplyFormat format = format_of(*find_call_syntax(parser));
    CHECK(model.accepts(either, format, text));
    CHECK(model.accepts(either, format, "12"));
    CHECK_FALSE(model.accepts(either, format, "twelve"));
  }
}

TEST_CASE("a tool whose schema cannot be enforced is free, unless it is strict") {
  CallSpeller model;
  const ReplyFormat format = format_of(*find_call_syntax("hermes"));
  const std::string schema = GENERATE(
      R"({"properties": {"x": {"contains": {}}}, "required": ["x"]})",
      R"({"properties": {"x": {"pattern": "[b-a]"}}})", R"({"type": "integer"})",
      R"({"properties": {"x": {"$ref": "#/nowhere"}}})",
      R"({"properties": {"x": {"type": "string", "pattern": "a.{40}b"}}, "required": ["x"]})");
  const StructuredOutput loose = calls_to(schema, false, OutputKind::no_text);
  CHECK(model.accepts(loose, format, hermes_call(R"({"x": [1]})")));
  CHECK_FALSE(model.accepts(loose, format, hermes_call("[1]")));
  CHECK_FALSE(model.accepts(loose, format, replaced(hermes_call(R"({"x": 1})"), "\"a\"", "\"b\"")));
  CHECK_THROWS_AS(model.accepts(calls_to(schema, true, OutputKind::no_text), format, ""),
                  RequestError);
}

TEST_CASE("the last of many tools is still enforced, after some that are too costly", "[long]") {
  std::string tools = "[";
  for (int index = 0; index < 128; ++index) {
    const std::string_view costly = R"({"properties": {"x": {"pattern": "a.{40}b"}}})";
    tools.append(R"({"name": "t)" + std::to_string(index) + R"(", "parameters": )")
        .append(index % 50 == 5 ? costly : sample_schema)
        .append("}, ");
  }
  StructuredOutput forced = calls_to(sample_schema, false, OutputKind::no_text);
  forced.tools.replace(0, 1, tools);
  CallSpeller model;
  for (const auto& [parser, text] : call_samples()) {
    if (parser != "hermes" && parser != "qwen3_coder") continue;
    const ReplyFormat format = format_of(*find_call_syntax(parser));
    CHECK(model.accepts(forced, format, text));
    CHECK_FALSE(model.accepts(forced, format, replaced(text, "7", "7.5")));
  }
}

TEST_CASE("a tool that is costly, but not too costly, is enforced") {
  CallSpeller model;
  const StructuredOutput forced =
      calls_to(R"({"properties": {"x": {"type": "string", "pattern": "^[ab]*a[ab]{10}$"}}})", false,
               OutputKind::no_text);
  const ReplyFormat format = format_of(*find_call_syntax("hermes"));
  CHECK(model.accepts(forced, format, hermes_call(R"({"x": "abbbbbbbbbb"})")));
  CHECK_FALSE(model.accepts(forced, format, hermes_call(R"({"x": "bbbbbbbbbbb"})")));
}

TEST_CASE("a tagged string cannot be what would be read as another type, or end its entry") {
  CallSpeller model;
  const std::string schema = R"({"properties": {"x": {"type": ["string", "integer"],
                                                      "minimum": 10, "maxLength": 20}}})";
  const ReplyFormat format = format_of(*find_call_syntax("glm47"), schema);
  const auto accepts = [&](const std::string& value) {
    return model.accepts(
        calls_to(schema, true, OutputKind::no_text), format,
        "<tool_call>a<arg_key>x</arg_key><arg_value>" + value + "</arg_value></tool_call>");
  };
  for (const char* value : {"12", "5 <b>", "", "null"}) CHECK(accepts(value));
  for (const char* value : {"5", "1.5", "a</arg_value>b", "twenty-one characters"})
    CHECK_FALSE(accepts(value));
}

TEST_CASE("a constraint waits for reasoning that is open, or that its own token opens") {
  CallSpeller model;
  const StructuredOutput forced = calls_to("null", true, OutputKind::no_text);
  ReplyFormat format = format_of(*find_call_syntax("hermes"));
  format.reasoning = find_reasoning_syntax("qwen3");
  format.start = ReasoningStart::if_opened;
  const std::string call = hermes_call("{}");
  for (const std::string start : {"", "<think>Hm.</think>\n\n", "<think>Hm."})
    CHECK(model.accepts(forced, format, start + call));
  CHECK_FALSE(model.accepts(forced, format, "Hm.</think>" + call));
  CHECK_FALSE(model.accepts(forced, format, "<think>Hm.</think>"));
  const auto state = model.speller.compiler.compile(forced, &format)->start();
  CHECK(model.speller.feed(*state, "<"));
  CHECK_FALSE(model.speller.feed(*state, "think>"));
  format.start = ReasoningStart::reasoning;
  CHECK(model.accepts(forced, format, "Hm.</think>" + call));
}

TEST_CASE("Harmony's constraint applies to the final channel, or to a call") {
  CallSpeller model;
  const StructuredOutput either = calls_to("null", true, OutputKind::json_schema);
  ReplyFormat format = format_of(*find_call_syntax("openai"));
  format.reasoning = find_reasoning_syntax("openai_gptoss");
  format.start = ReasoningStart::if_opened;
  const std::string thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant";
  for (const char* last : {"<|channel|>final<|message|>12",
                           "<|channel|>commentary to=functions.a <|constrain|>json<|message|>{}",
                           " to=functions.a<|channel|>commentary json<|message|>{}"}) {
    CHECK(model.accepts(either, format, last));
    CHECK(model.accepts(either, format, thought + last));
  }
  CHECK_FALSE(model.accepts(either, format, "12"));
  CHECK_FALSE(model.accepts(either, format, thought + "<|channel|>final<|message|>twelve"));
}

TEST_CASE("a marker's special token cannot be written in a JSON string") {
  CallSpeller model;
  const ReplyFormat format = format_of(*find_call_syntax("hermes"));
  const StructuredOutput forced = calls_to(R"({"required": ["x"]})", true, OutputKind::no_text);
  CHECK(model.accepts(forced, format, hermes_call(R"({"x": "<tool>"})")));
  CHECK_FALSE(model.accepts(forced, format, hermes_call(R"({"x": "<tool_call>"})")));
}

}  // namespace
}  // namespace troupe::test
