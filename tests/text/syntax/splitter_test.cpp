// Reasoning and tool calls, each text cut into chunks in many ways.
#include <random>

#include "tests/support/catch.hpp"
#include "text/syntax/call_splitter.hpp"
#include "text/syntax/reasoning_splitter.hpp"
#include "text/syntax/trailing_calls.hpp"

namespace troupe {
namespace {

using Strings = std::vector<std::string>;
using Chunks = std::vector<std::string_view>;

const CallSyntax& hermes_syntax = *find_call_syntax("hermes");
const CallSyntax& llama3_syntax = *find_call_syntax("llama3_json");
const CallSyntax& forced_syntax = plain_call_syntax(/*is_list=*/true);

ReplyFormat thinking(ReasoningStart start, const CallSyntax* calls = nullptr) {
  return {.calls = calls, .reasoning = find_reasoning_syntax("qwen3"), .start = start};
}

Chunks bytes_of(std::string_view text) {
  Chunks chunks;
  for (std::size_t i = 0; i < text.size(); ++i) chunks.push_back(text.substr(i, 1));
  chunks.emplace_back();
  return chunks;
}

/// What `split` makes of the whole text, which must be what it makes of it in chunks.
template <class Split>
Strings however_cut(std::string_view text, Split split) {
  CAPTURE(text);
  Strings whole = split(Chunks{text});
  REQUIRE(split(bytes_of(text)) == whole);
  for (std::size_t cut = 0; cut <= text.size(); ++cut)
    REQUIRE(split(Chunks{text.substr(0, cut), text.substr(cut)}) == whole);
  return whole;
}

Strings join_reasoning(ReasoningStart start, const Chunks& chunks,
                       const CallSyntax* calls = nullptr) {
  const ReplyFormat format = thinking(start, calls);
  ReasoningSplitter splitter(format);
  Strings joined(2);
  for (const std::string_view& chunk : chunks) {
    const auto [reasoning, rest] = splitter.push(chunk, &chunk == &chunks.back());
    joined[0] += reasoning;
    joined[1] += rest;
  }
  return joined;
}

/// The reasoning and the rest.
Strings reasoning_of(ReasoningStart start, std::string_view text) {
  return however_cut(text, [&](const Chunks& chunks) { return join_reasoning(start, chunks); });
}

Strings join_calls(const CallSyntax& syntax, bool parallel, const Chunks& chunks) {
  const ReplyFormat format{.calls = &syntax, .parallel_calls = parallel};
  CallSplitter splitter(format);
  Strings joined(1);
  for (const std::string_view& chunk : chunks) {
    const auto [content, calls] = splitter.push(chunk, &chunk == &chunks.back());
    joined[0] += content;
    for (const CallDelta& call : calls) {
      if (call.name) joined.push_back(*call.name + ' ');
      if (call.index != std::ssize(joined) - 2) FAIL("a call's deltas are out of order");
      joined.back() += call.arguments;
    }
  }
  if (joined.size() > 1 && !splitter.has_whole_calls()) joined.emplace_back("cut short");
  return joined;
}

/// The content, then each call's name and arguments.
Strings calls_of(const CallSyntax& syntax, std::string_view text, bool parallel = true) {
  return however_cut(text,
                     [&](const Chunks& chunks) { return join_calls(syntax, parallel, chunks); });
}

Strings hermes(const std::string& call) {
  return calls_of(hermes_syntax, "<tool_call>\n" + call + "\n</tool_call>");
}

/// The reasoning and the rest, where Hermes calls are looked for.
Strings reasoning_before_calls(std::string_view text) {
  return however_cut(text, [](const Chunks& chunks) {
    return join_reasoning(ReasoningStart::reasoning, chunks, &hermes_syntax);
  });
}

/// The content, then each call, where the tools `a` and `b` are offered.
Strings trailing_calls_of(std::string_view text) {
  return however_cut(text, [](const Chunks& chunks) {
    const ReplyFormat format{.tools = {{"a", {}}, {"b", {}}}};
    TrailingCalls finder(format);
    Strings joined(1);
    for (const std::string_view chunk : chunks) joined[0] += finder.push(chunk);
    const auto [content, calls] = finder.finish();
    joined[0] += content;
    for (const CallDelta& call : calls) joined.push_back(*call.name + ' ' + call.arguments);
    return joined;
  });
}

TEST_CASE("reasoning ends at the first closer, and the newlines next to a tag go with it") {
  const auto start = GENERATE(ReasoningStart::if_opened, ReasoningStart::reasoning);
  CHECK(reasoning_of(start, "<think>\na\n\nb\n</think>\n\nc\n") == Strings{"a\n\nb", "c\n"});
  CHECK(reasoning_of(start, "\n <think></think> c") == Strings{"", " c"});
  CHECK(reasoning_of(start, "<think>é <</thin\n<</think></think>") ==
        Strings{"é <</thin\n<", "</think>"});
  CHECK(reasoning_of(start, "<think>cut\n</thi") == Strings{"cut\n</thi", ""});
  CHECK(reasoning_of(start, "") == Strings{"", ""});
}

TEST_CASE("text that the model did not open is reasoning or content, as the start says") {
  CHECK(reasoning_of(ReasoningStart::reasoning, "\na</think>b") == Strings{"a", "b"});
  CHECK(reasoning_of(ReasoningStart::reasoning, "</think>b") == Strings{"", "b"});
  CHECK(reasoning_of(ReasoningStart::reasoning, "<thi") == Strings{"<thi", ""});
  CHECK(reasoning_of(ReasoningStart::continued, "\na</think>b") == Strings{"\na", "b"});
  for (const char* text : {"\na<think>b</think>", " <thi", "<thin>"})
    CHECK(reasoning_of(ReasoningStart::if_opened, text) == Strings{"", text});
  CHECK(make_reasoning_reader(thinking(ReasoningStart::content)) == nullptr);
}

TEST_CASE("a call ends reasoning that has no closer") {
  const std::string call =
      R"(<tool_call>{"name": "a", "arguments": {"x": "</think>y"}}</tool_call>)";
  CHECK(reasoning_before_calls("<think>\nHm.\n\n" + call) == Strings{"Hm.", call});
  CHECK(reasoning_before_calls(call + call + "Done") == Strings{"", call + call + "Done"});
  CHECK(reasoning_before_calls("Hm." + call + "\n</think>\n") == Strings{"Hm.", call + "\n"});
  CHECK(reasoning_before_calls("<tool_call>? <" + call) == Strings{"<tool_call>? <", call});
  const std::string cut = R"(<tool_call>{"name": "a", "arguments": {"x)";
  CHECK(reasoning_before_calls("Hm." + cut) == Strings{"Hm.", cut});
}

TEST_CASE("a call that is only drafted or mentioned stays reasoning") {
  const std::string call = R"(<tool_call>{"name": "a", "arguments": {}}</tool_call>)";
  CHECK(reasoning_before_calls(call + "? No.\n</think>\n\nFour.") ==
        Strings{call + "? No.", "Four."});
  CHECK(reasoning_before_calls(call + "</think>" + call) == Strings{call, call});
  for (const std::string draft : {"\n\na\n<tool_call>", R"(<tool_call>{"name": "a)",
                                  R"(<tool_call>{"name": "a", "arguments": {"x)"}) {
    CHECK(reasoning_before_calls("a" + draft + "</think>b") == Strings{"a" + draft, "b"});
  }
  CHECK(reasoning_before_calls("a <tool_call>{") == Strings{"a <tool_call>{", ""});
}

TEST_CASE("calls to offered tools may end the text, bare or in a fence") {
  const std::string a = R"({"name": "a", "parameters": {"x": "```"}})";
  const std::string b = R"({"type": "function", "name": "b", "parameters": {}})";
  const Strings one{"Sure.", R"(a {"x": "```"})"};
  CHECK(trailing_calls_of("Sure.\n\n" + a + "\n") == one);
  CHECK(trailing_calls_of("Sure.\n```json\n" + a + "\n```\n") == one);
  CHECK(trailing_calls_of("Sure. ```" + a + "```") == one);
  CHECK(trailing_calls_of("Sure.\n```\n" + a) == one);
  CHECK(trailing_calls_of("```\n[" + b + ", " + b + "]\n```") == Strings{"", "b {}", "b {}"});
  CHECK(trailing_calls_of("é" + b + "; " + b) == Strings{"é", "b {}", "b {}"});
  CHECK(trailing_calls_of("Not " + a + " but " + b) == Strings{"Not " + a + " but", "b {}"});
  CHECK(trailing_calls_of("```\n1\n```\n" + b) == Strings{"```\n1\n```", "b {}"});
}

TEST_CASE("other JSON in prose stays content, to the byte") {
  const std::string a = R"({"name": "a", "parameters": {}})";
  for (const std::string& text :
       Strings{"Send " + a + " to it.", "```json\n" + a + "\n```\nLike so.",
               "```py\nx = " + a + "\n```", R"(So {"name": "c", "parameters": {}})",
               R"(So {"name": "a"})", R"(So {"k": )" + a + "}",
               R"(So {"name": "a", "parameters": {"x": y}})",
               R"(So {"name": "a", "parameters": {"x)", "So `" + a + "`", "So [ \n", "So ```"}) {
    CHECK(trailing_calls_of(text) == Strings{text});
  }
}

TEST_CASE("slips in arguments that have one meaning are mended") {
  const auto [written, mended] = GENERATE(table<std::string, std::string>({
      {"{\"x\": \"a\nb\t\x01\",\n\"y\": 1}", "{\"x\": \"a\\nb\\t\\u0001\",\n\"y\": 1}"},
      {R"({"x": "\d\'\users\u12", "y": "\u00e9\\\/"})",
       R"({"x": "\\d'\\users\\u12", "y": "\u00e9\\\/"})"},
      {R"({"x": [1e5, ], "y": ",]",})", R"({"x": [1e5 ], "y": ",]"})"},
      {R"({'x': 'it\'s "}"', "y": "'"})", R"({"x": "it's \"}\"", "y": "'"})"},
      {R"({"True": [True, False, None]})", R"({"True": [true, false, null]})"},
      {R"("{\"x\": \"a\nb\"}")", R"({"x": "a\nb"})"},
  }));
  CHECK(hermes(R"({"name": "a", "arguments": )" + written + "}") == Strings{"", "a " + mended});
}

TEST_CASE("arguments that do not parse are never whole, and are content if that is known in time") {
  for (const std::string arguments : {R"({"x": Oslo})", "{x: 1}", R"({"x": [1}})", R"({"x" 1})"}) {
    CHECK(hermes(R"({"name": "a", "arguments": )" + arguments + "}").back() == "cut short");
    const std::string name_last = R"(<tool_call>{"arguments": )" + arguments + R"(, "name": "a"})";
    CHECK(calls_of(hermes_syntax, name_last) == Strings{name_last});
  }
  const std::string in_string = R"(<tool_call>{"name": "a", "arguments": "Oslo"})";
  CHECK(calls_of(hermes_syntax, in_string) == Strings{in_string});
}

TEST_CASE("Hermes calls are found among content") {
  const std::string text = R"(1 < 2.
<tool_call>
{"name": "a", "arguments": {"x": [1, {"y": "é"}]}}
</tool_call>
<tool_call>{"name":"b","arguments":{}}</tool_call>
)";
  const std::string first = R"(a {"x": [1, {"y": "é"}]})";
  CHECK(calls_of(hermes_syntax, text) == Strings{"1 < 2.", first, "b {}"});
  CHECK(calls_of(hermes_syntax, text + "Done") == Strings{"1 < 2.\nDone", first, "b {}"});
  CHECK(calls_of(hermes_syntax, text, false) == Strings{"1 < 2.", first});
}

TEST_CASE("tags, brackets and quotes in an argument's string are text") {
  const std::string arguments = R"({"x": "</tool_call><tool_call>}]\"\\", "name": "b"})";
  CHECK(hermes(R"({"name": "a", "arguments": )" + arguments + "}") ==
        Strings{"", "a " + arguments});
}

TEST_CASE("the usual slips still make a call") {
  const Strings expected{"", R"(a {"x": 1})"};
  CHECK(hermes(R"({"arguments": {"x": 1}, "name": "\u0061"})") == expected);
  CHECK(hermes(R"({"type": "function", "id": 7, "name": "a", "parameters": {"x": 1}})") ==
        expected);
  CHECK(hermes(R"({"name": "a", "arguments": {"x": 1}, "why": ["}"]})") == expected);
  CHECK(hermes(R"({"name": "a", "arguments": "{\"x\": 1}"})") == expected);
  CHECK(hermes(R"({"name": "a", "arguments": {"x": 1}}})") == expected);
  CHECK(hermes(R"({"name": "a", "arguments": {"x": 1})") == expected);
  CHECK(hermes(R"([{"name": "a", "arguments": {"x": 1}}])") == expected);
  CHECK(hermes(R"({"name": "a"})") == Strings{"", "a {}"});
  CHECK(hermes(R"({"name": "a", "arguments": null})") == Strings{"", "a {}"});
  CHECK(hermes(R"({"name": "a", "arguments": {"x": [1)") ==
        Strings{"", "a {\"x\": [1\n", "cut short"});
}

TEST_CASE("what is no call stays content, to the byte") {
  for (const char* text :
       {"a <tool_call> tag </tool_call> ", "<tool_cal", "<<tool_call>", "<tool_call>{}</tool_call>",
        R"(<tool_call>{"name": 1, "arguments": {}})", R"(<tool_call>{"name" "a"})",
        R"(<tool_call>{"name": "a", "arguments": 5})", R"(<tool_call>{"name": "\q"})",
        R"({"name": "a", "arguments": {}})"}) {
    CHECK(calls_of(hermes_syntax, text) == Strings{text});
  }
  for (const char* text : {R"({"name": "Ada"})", R"( [{"name": "Ada", "age": 36}, 2])", "[1]\n",
                           R"(Say {"name": "a", "parameters": {}})", "<|python_tag|>print({})"}) {
    CHECK(calls_of(llama3_syntax, text) == Strings{text});
  }
}

TEST_CASE("Llama calls start the text or follow the tag") {
  const std::string a = R"({"name": "a", "parameters": {"x": 1}})";
  const std::string b = R"({"name": "b", "parameters": {}})";
  const Strings expected{"", R"(a {"x": 1})", "b {}"};
  CHECK(calls_of(llama3_syntax, a + "; " + b) == expected);
  CHECK(calls_of(llama3_syntax, "<|python_tag|>" + a + "\n" + b + "\n") == expected);
  CHECK(calls_of(llama3_syntax, "Wait.\n<|python_tag|>" + b) == Strings{"Wait.", "b {}"});
  CHECK(calls_of(forced_syntax, "[\n  " + a + ",\n  " + b + "\n]") == expected);
}

TEST_CASE("a call cut at any byte is content until its arguments begin, and never whole too soon") {
  const std::string head = R"(<tool_call>{"name": "a", "arguments": )";
  const std::string arguments = R"({"x": {"y": "}"}})";
  const std::string text = head + arguments + "}</tool_call>";
  for (std::size_t size = 0; size <= text.size(); ++size) {
    Strings expected{text.substr(0, size)};
    if (size > head.size()) expected = {"", "a " + arguments.substr(0, size - head.size())};
    if (size > head.size() && size < head.size() + arguments.size())
      expected.emplace_back("cut short");
    CHECK(join_calls(hermes_syntax, true, bytes_of(text.substr(0, size))) == expected);
  }
}

TEST_CASE("a later call that is cut before its arguments leaves the calls not whole") {
  const std::string first = R"({"name": "a", "parameters": {}})";
  for (const std::string cut : {"<tool_call>", "<tool_call>\n{", R"(<tool_call>{"name": "b", )"}) {
    std::string text = "<tool_call>" + first;
    text.append("</tool_call>").append(cut);
    CHECK(calls_of(hermes_syntax, text) == Strings{cut, "a {}", "cut short"});
    CHECK(calls_of(hermes_syntax, text, false) == Strings{cut, "a {}"});
  }
  CHECK(calls_of(forced_syntax, "[" + first + R"(,{"na)").back() == "cut short");
  CHECK(calls_of(llama3_syntax, first + R"({"name": "Ada"})") ==
        Strings{R"({"name": "Ada"})", "a {}"});
}

TEST_CASE("nothing is held once it is known what it is") {
  const ReplyFormat llama{.calls = &llama3_syntax};
  CHECK(CallSplitter(llama).push(R"({"city": "Os)", false).content == R"({"city": "Os)");
  const auto calls = CallSplitter(llama).push(R"({"name": "a", "parameters": {"x)", false).calls;
  CHECK(calls.at(0).arguments == R"({"x)");
  CHECK(
      ReasoningSplitter(thinking(ReasoningStart::if_opened)).push("<think>a b", false).reasoning ==
      "a b");
}

TEST_CASE(
    "random markup gives the same however it is cut, and loses nothing where it has no call") {
  const Strings pieces{"<tool_call>",
                       "</tool_call>",
                       "<|python_tag|>",
                       "<think>",
                       "</think>",
                       R"({"name":"a")",
                       R"(,"arguments":)",
                       R"({"name":"b","arguments":{)",
                       "{",
                       "}",
                       "[",
                       "]",
                       "\"",
                       "\\",
                       ",",
                       "<",
                       "\n",
                       " ",
                       "x"};
  std::mt19937 random(1);
  int num_with_calls = 0;
  for (int round = 0; round < 100; ++round) {
    std::string text;
    for (int i = 0; i < 10; ++i) text += pieces[random() % pieces.size()];
    reasoning_of(ReasoningStart::reasoning, text);
    reasoning_before_calls(text);
    for (const CallSyntax& syntax : {hermes_syntax, llama3_syntax}) {
      const std::string opened = std::string(syntax.opener) + text;
      const Strings parts = calls_of(syntax, opened);
      if (parts.size() == 1) CHECK(parts[0] == opened);
      if (parts.size() > 1) ++num_with_calls;
    }
  }
  CHECK(num_with_calls > 10);
}

TEST_CASE("a megabyte that is held back takes linear time") {
  // Reading what is held again for each byte would take 10^11 steps.
  const std::string filler(500'000, '\n');
  const std::string thought = filler + "<think>a" + filler + "b";
  CHECK(join_reasoning(ReasoningStart::if_opened, bytes_of(thought))[0].size() ==
        filler.size() + 2);
  const std::string call = filler + R"({"parameters": {)" + filler + R"(}, "name": "a"})";
  CHECK(join_calls(llama3_syntax, true, bytes_of(call)).at(1).size() == filler.size() + 4);
}

}  // namespace
}  // namespace troupe
