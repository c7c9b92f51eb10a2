// What each syntax's description makes its parser read.
#include "tests/support/catch.hpp"
#include "tests/text/syntax/samples.hpp"
#include "text/syntax/call_splitter.hpp"
#include "text/syntax/reasoning_reader.hpp"

namespace troupe {
namespace {

using Parts = std::vector<std::string>;

/// The content, then each call's name and its arguments in compact form. It goes byte by byte.
Parts read_calls(const ReplyFormat& format, std::string_view text) {
  CallSplitter splitter(format);
  Parts parts(1);
  for (std::size_t index = 0; index <= text.size(); ++index) {
    const auto [content, calls] = splitter.push(text.substr(index, 1), index == text.size());
    parts[0] += content;
    for (const CallDelta& call : calls) {
      if (call.name) parts.insert(parts.end(), {*call.name, ""});
      parts.back() += call.arguments;
    }
  }
  if (parts.size() > 1 && !splitter.has_whole_calls()) return {"not whole"};
  for (std::size_t index = 2; index < parts.size(); index += 2)
    parts[index] = to_json_text(parse_json(parts[index]));
  return parts;
}

Parts read_calls(std::string_view parser, std::string_view text) {
  return read_calls(test::format_of(*find_call_syntax(parser)), text);
}

Parts read_reasoning(std::string_view parser, std::string_view text) {
  const ReplyFormat format{.reasoning = find_reasoning_syntax(parser),
                           .start = ReasoningStart::if_opened};
  const auto [reasoning, rest] = make_reasoning_reader(format)->push(text, true);
  return {reasoning, rest};
}

TEST_CASE("every syntax gives the same calls") {
  const std::string arguments = to_json_text(parse_json(test::sample_arguments));
  for (const auto& [parser, text] : test::call_samples()) {
    CAPTURE(text);
    const CallSyntax& syntax = *find_call_syntax(parser);
    Parts expected{"", "a", arguments, "b", "{}"};
    if (syntax.is_last) expected.resize(3);
    CHECK(read_calls(parser, text) == expected);
    if (syntax.place != CallPlace::after_opener) continue;
    expected[0] = "1 < 2 [x].";
    CHECK(read_calls(parser, "1 < 2 [x].\n" + text + "\n") == expected);
  }
}

TEST_CASE("every syntax has a sample") {
  const auto samples = test::call_samples();
  for (const CallSyntax& syntax : call_syntaxes())
    CHECK(std::ranges::count(samples, syntax.names.front(), &test::Sample::parser) > 0);
}

TEST_CASE("a tagged value takes the type that the schema gives it, and is otherwise a string") {
  const auto [schema, written, expected] = GENERATE(table<std::string, std::string, std::string>({
      {R"({"type": "string"})", "5", R"("5")"},
      {R"({"type": "string"})", "\n a\n", R"("\n a\n")"},
      {R"({"type": "string"})", "", R"("")"},
      {R"({"type": "integer"})", "five", R"("five")"},
      {R"({"type": "integer"})", "5,", R"("5,")"},
      {R"({"type": "boolean"})", "False", "false"},
      {R"({"type": ["string", "null"]})", "null", "null"},
      {R"({"type": ["string", "null"]})", "5", R"("5")"},
      {R"({"anyOf": [{"type": "number"}, {"type": "string"}]})", "5", "5"},
      {R"({"enum": [1, 2]})", "2", "2"},
      {R"({"type": "array"})", R"(["</parameter>", 'b'])", R"(["</parameter>","b"])"},
      {"{}", "[1]", R"("[1]")"},
      {R"({"type": ["string", "array"]})", "[WIP] don't", R"("[WIP] don't")"},
      {R"({"type": "array"})", R"(["5" disk"])", R"("[\"5\" disk\"]")"},
      {R"({"type": ["string", "integer"]})", "3.10", R"("3.10")"},
      {R"({"type": ["string", "integer"]})", "07", R"("07")"},
      {R"({"type": ["string", "number"]})", "1.5", "1.5"},
      {R"({"type": "INTEGER"})", "5", "5"},
      {R"({"type": "double"})", "1.5", "1.5"},
      {R"({"type": "integer"})", "-07", "-7"},
      {R"({"type": "integer"})", "+00", "0"},
      {R"({"type": "boolean"})", "TRUE", "true"},
      {R"({"type": "boolean"})", "0", "false"},
      {R"({"type": ["boolean", "integer"]})", "1", "1"},
  }));
  const ReplyFormat format =
      test::format_of(*find_call_syntax("qwen3_xml"), R"({"properties": {"x": )" + schema + "}}");
  CHECK(read_calls(format, "<tool_call><function=a><parameter=x>\n" + written +
                               "\n</parameter></function></tool_call>") ==
        Parts{"", "a", R"({"x":)" + expected + "}"});
}

TEST_CASE("a value between Gemma's quotes gets its type back if it cannot be a string") {
  CHECK(read_calls("functiongemma",
                   "<start_function_call>call:a{n:<escape>7<escape>,z:<escape>7<escape>,"
                   "t:<escape>True<escape>,o:{k:<escape>7<escape>}}<end_function_call>") ==
        Parts{"", "a", R"({"n":7,"z":"7","t":true,"o":{"k":"7"}})"});
}

TEST_CASE("Python's single quotes, tuples and last commas are read") {
  CHECK(read_calls("pythonic", "[a(s='it\\'s )', o=(1, 2,),)]") ==
        Parts{"", "a", R"-({"s":"it's )","o":[1,2]})-"});
  CHECK(read_calls("pythonic", "[a(1)]") == Parts{"not whole"});
}

TEST_CASE("text that only starts like a call is content") {
  const auto [parser, text] = GENERATE(table<std::string, std::string>({
      {"pythonic", "[1, 2]"},
      {"pythonic", "[Note(x=1)] and [b()]"},
      {"pythonic", "See [b()]"},
      {"glm47", "<tool_call> tags <b>look</b> so"},
      {"mistral", "[TOOL_CALLS] is a [token]"},
      {"qwen3_coder", "<tool_call><function=a"},
      {"qwen3_coder", "See <function=c>\n</function>, <function=a> or <func"},
      {"gemma4", "<|tool_call>call me"},
  }));
  CHECK(read_calls(parser, text) == Parts{text});
}

TEST_CASE("a call is read where the model leaves out a part of its opening") {
  const std::string a = "<function=a>\n<parameter=n>\n7\n</parameter>\n</function>\n";
  const std::string b = "<function=b>\n</function>\n";
  CHECK(read_calls("qwen3_coder", "So.\n\n" + a + "</tool_call>") ==
        Parts{"So.", "a", R"({"n":7})"});
  CHECK(read_calls("qwen3_coder", "<tool_call>\n" + a + b + "</tool_call>") ==
        Parts{"", "a", R"({"n":7})", "b", "{}"});
  CHECK(read_calls("qwen3_coder", b + "<tool_call><function=c></function></tool_call>") ==
        Parts{"", "b", "{}", "c", "{}"});
  CHECK(read_calls("gemma4", "<|tool_call>:a{n:7}<tool_call|>") == Parts{"", "a", R"({"n":7})"});
  CHECK(read_calls("kimi_k2",
                   "<|tool_calls_section_begin|><|tool_call_begin|>b:0<|tool_call_argument_begin|>"
                   "{}<|tool_call_end|><|tool_calls_section_end|>") == Parts{"", "b", "{}"});
}

TEST_CASE("Harmony's recipient needs no namespace, if it is a tool on offer") {
  ReplyFormat format = test::format_of(*find_call_syntax("openai"));
  format.reasoning = find_reasoning_syntax("openai_gptoss");
  format.start = ReasoningStart::if_opened;
  const auto read = [&](const std::string& header) {
    const std::string text = "<|channel|>" + header + "<|message|>{}";
    return read_calls(format, make_reasoning_reader(format)->push(text, true).rest);
  };
  CHECK(read("commentary to=b <|constrain|>json") == Parts{"", "b", "{}"});
  CHECK(read("commentary to=assistant") == Parts{"{}"});
  CHECK(read("analysis to=b code") == Parts{""});
}

TEST_CASE("a call inside constrained content is content") {
  ReplyFormat format = test::format_of(*find_call_syntax("glm47"));
  format.has_fixed_content = true;
  const std::string text = R"({"x": "<tool_call>b</tool_call>"})";
  CHECK(read_calls(format, text) == Parts{text});
  CHECK(read_calls(format, "<tool_call>b</tool_call>") == Parts{"", "b", "{}"});
}

TEST_CASE("Gemma and Mistral have their own tags for reasoning") {
  CHECK(read_reasoning("gemma4", "<|channel>thought\nHm.\n<channel|>So.") == Parts{"Hm.", "So."});
  CHECK(read_reasoning("mistral", "[THINK]Hm [1].[/THINK]So.") == Parts{"Hm [1].", "So."});
  CHECK(read_reasoning("mistral", "[TOOL_CALLS]") == Parts{"", "[TOOL_CALLS]"});
}

TEST_CASE("Harmony's messages go where their channels say") {
  const auto read = [](const std::string& text) { return read_reasoning("openai_gptoss", text); };
  const std::string thought = "<|channel|>analysis<|message|>Hm <|.<|end|><|start|>assistant";
  CHECK(read(thought + "<|channel|>final<|message|>So.") == Parts{"Hm <|.", "So."});
  CHECK(read(thought + thought + "<|chan") == Parts{"Hm <|.\nHm <|.", ""});
  CHECK(read("No header.") == Parts{"", "No header."});
  const std::string arguments = R"({"s": "<|end|>"})";
  for (const char* header : {"<|channel|>commentary to=functions.a <|constrain|>json",
                             " to=functions.a<|channel|>analysis code"}) {
    std::string text = thought + "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant";
    const Parts parts = read(text.append(header).append("<|message|>" + arguments + "<|call|>"));
    CHECK(parts[0] == "Hm <|.");
    CHECK(read_calls("openai", parts[1]) == Parts{"Wait.", "a", R"({"s":"<|end|>"})"});
  }
}

TEST_CASE("vLLM's other names give the same syntax") {
  for (const auto& [alias, name] : {std::pair{"qwen3_json", "hermes"},
                                    {"llama4_json", "llama3_json"},
                                    {"qwen3_xml", "qwen3_coder"},
                                    {"glm45", "glm47"}}) {
    REQUIRE(find_call_syntax(name) != nullptr);
    CHECK(find_call_syntax(alias) == find_call_syntax(name));
  }
  CHECK(find_reasoning_syntax("step5")->unopened == Unopened::reasoning);
}

}  // namespace
}  // namespace troupe
