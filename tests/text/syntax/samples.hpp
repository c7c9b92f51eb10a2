// The same two calls in every syntax, laid out as each family's chat template lays them out.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "tests/support/files.hpp"
#include "text/syntax/reply_format.hpp"
#include "text/tokenizer.hpp"

namespace troupe::test {

/// Of the tool `a`. The tool `b` has none.
inline constexpr std::string_view sample_schema = R"({
    "$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "properties": {
    "s": {"type": "string"}, "z": {"type": "string"}, "n": {"type": "integer"},
    "t": {"type": "boolean"}, "o": {"$ref": "#/definitions/O"}}, "required": ["s", "n"],
    "definitions": {"O": {"type": "object", "properties": {"k": {"type": "array"}}}}})";
inline constexpr std::string_view sample_arguments =
    R"({"s": "é \"x\"\n<\\", "z": "007", "n": 7, "t": true, "o": {"k": [1.5, "y", null]}})";

struct Sample {
  std::string_view parser;
  std::string text;  ///< A call to `a` with those arguments, and one to `b` unless it `is_last`.
};

inline std::vector<Sample> call_samples() {
  const std::string json(sample_arguments);
  const std::string raw = "é \"x\"\n<\\";
  const auto object = [&](const std::string& key, const std::string& between) {
    return R"({"name": "a", ")" + key + "\": " + json + "}" + between + R"({"name": "b", ")" + key +
           "\": {}}";
  };
  const auto gemma = [&](const std::string& quote) {
    return "call:a{s:" + quote + raw + quote + ",z:" + quote + "007" + quote +
           ",n:7,t:true,o:{k:[1.5," + quote + "y" + quote + ",null]}}";
  };
  const std::string python =
      R"([a(s="é \"x\"\n<\\", z="007", n=7, t=True, o={"k": [1.5, "y", None]}), b()])";
  return {
      {"hermes",
       "<tool_call>\n" + object("arguments", "\n</tool_call>\n<tool_call>\n") + "\n</tool_call>"},
      {"llama3_json", object("parameters", "; ")},
      {"phi4_mini_json", "functools[" + object("arguments", ", ") + "]"},
      {"xlam", "[" + object("arguments", ", ") + "]"},
      {"mistral", "[TOOL_CALLS][" + object("arguments", ", ") + "]"},
      {"mistral", "[TOOL_CALLS]a[ARGS]" + json + "[TOOL_CALLS]b[ARGS]{}"},
      {"mistral",
       "[TOOL_CALLS]a[CALL_ID]abcDEF123[ARGS]" + json + "[TOOL_CALLS]b[CALL_ID]abcDEF456[ARGS]{}"},
      {"qwen3_coder",
       "<tool_call>\n<function=a>\n<parameter=s>\n" + raw +
           "\n</parameter>\n<parameter=z>\n007\n</parameter>\n<parameter=n>\n7\n</parameter>\n"
           "<parameter=t>\nTrue\n</parameter>\n<parameter=o>\n{\"k\": [1.5, \"y\", null]}\n"
           "</parameter>\n</function>\n</tool_call>\n<tool_call>\n<function=b>\n</function>\n"
           "</tool_call>"},
      {"glm47", "<tool_call>a<arg_key>s</arg_key><arg_value>" + raw +
                    "</arg_value><arg_key>z</arg_key><arg_value>007</arg_value>\n<arg_key>n"
                    "</arg_key>\n<arg_value>7</arg_value><arg_key>t</arg_key><arg_value>true"
                    "</arg_value><arg_key>o</arg_key><arg_value>{\"k\": [1.5, \"y\", null]}"
                    "</arg_value></tool_call>\n<tool_call>b\n</tool_call>"},
      {"gemma4", "<|tool_call>" + gemma("<|\"|>") + "<tool_call|><|tool_call>call:b{}<tool_call|>"},
      {"functiongemma", "<start_function_call>" + gemma("<escape>") +
                            "<end_function_call><start_function_call>call:b{}<end_function_call>"},
      {"openai", "to=functions.a <|constrain|>json<|message|>" + json},
      {"deepseek_v3",
       "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>a\n```json\n" + json +
           "\n```<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>b\n```json\n{}\n"
           "```<｜tool▁call▁end｜><｜tool▁calls▁end｜>"},
      {"deepseek_v31", "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>a<｜tool▁sep｜>" + json +
                           "<｜tool▁call▁end｜><｜tool▁call▁begin｜>b<｜tool▁sep｜>{}"
                           "<｜tool▁call▁end｜><｜tool▁calls▁end｜>"},
      {"kimi_k2",
       "<|tool_calls_section_begin|><|tool_call_begin|>functions.a:0<|tool_call_argument_begin|>" +
           json +
           "<|tool_call_end|><|tool_call_begin|>functions.b:1<|tool_call_argument_begin|>{}"
           "<|tool_call_end|><|tool_calls_section_end|>"},
      {"lfm2", "<|tool_call_start|>" + python + "<|tool_call_end|>"},
      {"pythonic", python}};
}

/// It offers the tools `a` and `b`.
inline ReplyFormat format_of(const CallSyntax& syntax, std::string_view schema = sample_schema) {
  return {.calls = &syntax, .tools = {{"a", ParameterTypes(parse_json(schema))}, {"b", {}}}};
}

/// Those that end a value come first.
inline const std::vector<std::string>& sample_markers() {
  static const std::vector<std::string> markers{"</parameter>",
                                                "</arg_value>",
                                                "<|\"|>",
                                                "<escape>",
                                                "</function>",
                                                "</tool_call>",
                                                "<tool_call|>",
                                                "<end_function_call>",
                                                "<｜tool▁call▁end｜>",
                                                "<｜tool▁calls▁end｜>",
                                                "<|tool_call_end|>",
                                                "<|tool_calls_section_end|>",
                                                "<|tool_call_argument_begin|>",
                                                "</arg_key>",
                                                "<|message|>",
                                                "[ARGS]",
                                                "</think>",
                                                "<|end|>",
                                                "<channel|>",
                                                "[/THINK]",
                                                "<tool_call>",
                                                "<|tool_call>",
                                                "[TOOL_CALLS]",
                                                "<think>",
                                                "<|channel>",
                                                "<|channel|>",
                                                "<|start|>",
                                                "<｜tool▁calls▁begin｜>",
                                                "<｜tool▁call▁begin｜>",
                                                "<｜tool▁sep｜>",
                                                "<|tool_calls_section_begin|>",
                                                "<|tool_call_begin|>",
                                                "<start_function_call>"};
  return markers;
}

/// A small one that has each of those markers as a special token.
inline std::shared_ptr<const Tokenizer> marker_tokenizer() {
  boost::json::value spec = parse_json(read_file(fixture("tokenizers/smollm2.json")));
  boost::json::array& added = spec.at("added_tokens").as_array();
  for (const std::string& marker : sample_markers()) {
    boost::json::object token = added.back().as_object();
    token["id"] = token["id"].to_number<int>() + 1;
    token["content"] = marker;
    added.push_back(std::move(token));
  }
  return std::make_shared<const Tokenizer>(to_json_text(spec));
}

}  // namespace troupe::test
