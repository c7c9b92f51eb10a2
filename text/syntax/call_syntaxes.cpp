// Every syntax of tool calls that Troupe knows. A new one is a function and a place in the list.
#include "text/syntax/syntax.hpp"

namespace troupe {
namespace {

constexpr std::string_view object_head = R"({ "name": "$name", "arguments": )";
constexpr CallForm object_form{.head = object_head, .tail = " }"};
constexpr CallForm list_form{
    .start = "[ ", .head = object_head, .tail = " }", .separator = ", ", .end = " ]"};

constexpr ArgumentSyntax python_arguments{.kind = ArgumentSyntax::Kind::literal,
                                          .open = "(",
                                          .after_key = "=",
                                          .separator = ", ",
                                          .close = ")",
                                          .has_python_words = true};

CallSyntax hermes_calls() {
  return {.names = {"hermes", "qwen3_json"},
          .signs = {"<tool_call>", "\"arguments"},
          .opener = "<tool_call>",
          .forms = {{.start = "\n", .head = object_head, .tail = " }", .end = "\n"}},
          .closer = "</tool_call>"};
}

CallSyntax llama3_calls() {
  return {
      .names = {"llama3_json", "llama4_json"},
      .signs = {"\"parameters\": dictionary of argument name"},
      .opener = "<|python_tag|>",
      .forms = {{.head = R"({ "name": "$name", "parameters": )", .tail = " }", .separator = "; "}},
      .place = CallPlace::bare};
}

CallSyntax phi4_calls() {
  return {.names = {"phi4_mini_json"},
          .signs = {"functools["},
          .opener = "functools[",
          .forms = {{.head = object_head, .tail = " }", .separator = ", "}},
          .closer = "]"};
}

CallSyntax xlam_calls() {
  return {.names = {"xlam"},
          .signs = {"make calls in a single JSON array"},
          .opener = "<tool_call>",
          .forms = {list_form},
          .closer = "</tool_call>",
          .place = CallPlace::bare};
}

/// Its tokenizers up to version 7 write the lists, and the later ones the others.
CallSyntax mistral_calls() {
  CallForm list = list_form;
  list.start = " [ ";
  CallForm list_with_ids = list;
  list_with_ids.tail = R"(, "id": "$id" })";
  return {.names = {"mistral"},
          .signs = {"[TOOL_CALLS]"},
          .opener = "[TOOL_CALLS]",
          .forms = {{.head = "$name[ARGS]"},
                    {.head = "$name[CALL_ID]$id[ARGS]"},
                    {.head = "$name"},
                    list,
                    list_with_ids}};
}

CallSyntax qwen3_coder_calls() {
  return {.names = {"qwen3_coder", "qwen3_xml"},
          .signs = {"<tool_call>", "<function=", "<parameter="},
          .opener = "<tool_call>",
          .forms = {{.head = "\n<function=$name>\n", .tail = "\n"}},
          .closer = "</tool_call>",
          .arguments = {.kind = ArgumentSyntax::Kind::tagged,
                        .open = "",
                        .before_key = "<parameter=",
                        .after_key = ">",
                        .after_value = "</parameter>\n",
                        .separator = "",
                        .close = "</function>",
                        .padding = "\n",
                        .has_python_words = true},
          .inner_opener = "<function="};
}

CallSyntax glm_calls() {
  return {.names = {"glm47", "glm45"},
          .signs = {"<tool_call>", "<arg_key>"},
          .opener = "<tool_call>",
          .forms = {{.head = "$name\n"}},
          .arguments = {.kind = ArgumentSyntax::Kind::tagged,
                        .open = "",
                        .before_key = "<arg_key>",
                        .after_key = "</arg_key>\n<arg_value>",
                        .after_value = "</arg_value>\n",
                        .separator = "",
                        .close = "</tool_call>"}};
}

CallSyntax gemma4_calls() {
  return {.names = {"gemma4"},
          .signs = {"<|tool_call>", "<tool_call|>"},
          .opener = "<|tool_call>",
          .forms = {{.head = "call:$name"}, {.head = ":$name", .is_slip = true}},
          .closer = "<tool_call|>",
          .arguments = {.kind = ArgumentSyntax::Kind::literal, .quote = "<|\"|>"}};
}

CallSyntax functiongemma_calls() {
  return {.names = {"functiongemma"},
          .signs = {"<start_function_call>"},
          .opener = "<start_function_call>",
          .forms = {{.head = "call:$name"}},
          .closer = "<end_function_call>",
          .arguments = {.kind = ArgumentSyntax::Kind::literal, .quote = "<escape>"}};
}

/// The `<|call|>` after the arguments is an end token.
CallSyntax harmony_calls() {
  constexpr std::string_view channel_first = "<|channel|>commentary ";
  return {
      .names = {"openai"},
      .signs = {"<|channel|>", "<|message|>"},
      .opener = "to=functions.",
      .forms = {{.lead = channel_first, .head = "$name<|message|>"},
                {.lead = channel_first, .head = "$name <|constrain|>json<|message|>"},
                {.lead = " ", .head = "$name<|channel|>commentary json<|message|>"},
                {.lead = " ", .head = "$name<|channel|>commentary <|constrain|>json<|message|>"}},
      .is_last = true,
      .needs_reasoning = "openai_gptoss"};
}

CallSyntax deepseek_v3_calls() {
  return {.names = {"deepseek_v3"},
          .signs = {"<｜tool▁calls▁begin｜>", "```json"},
          .opener = "<｜tool▁calls▁begin｜>",
          .forms = {{.head = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>$name\n```json\n",
                     .tail = "\n```<｜tool▁call▁end｜>",
                     .separator = "\n"}},
          .closer = "<｜tool▁calls▁end｜>"};
}

CallSyntax deepseek_v31_calls() {
  return {.names = {"deepseek_v31"},
          .signs = {"<｜tool▁calls▁begin｜>"},
          .opener = "<｜tool▁calls▁begin｜>",
          .forms = {{.head = "<｜tool▁call▁begin｜>$name<｜tool▁sep｜>",
                     .tail = "<｜tool▁call▁end｜>",
                     .separator = ""}},
          .closer = "<｜tool▁calls▁end｜>"};
}

CallSyntax kimi_k2_calls() {
  return {
      .names = {"kimi_k2"},
      .signs = {"<|tool_calls_section_begin|>"},
      .opener = "<|tool_calls_section_begin|>",
      .forms = {{.head = "<|tool_call_begin|>functions.$name:$number<|tool_call_argument_begin|>",
                 .tail = "<|tool_call_end|>",
                 .separator = ""},
                {.head = "<|tool_call_begin|>$name:$number<|tool_call_argument_begin|>",
                 .is_slip = true}},
      .closer = "<|tool_calls_section_end|>",
      .id = "functions.$name:$number"};
}

/// Most of its templates have no code for calls, and show only how they list the tools.
CallSyntax lfm2_calls() {
  return {.names = {"lfm2"},
          .signs = {"List of tools: ", "<|im_start|>"},
          .opener = "<|tool_call_start|>",
          .forms = {{.start = "[", .head = "$name", .separator = ", ", .end = "]"}},
          .closer = "<|tool_call_end|>",
          .arguments = python_arguments};
}

CallSyntax pythonic_calls() {
  return {.names = {"pythonic"},
          .signs = {"[func_name1("},
          .opener = "[",
          .forms = {{.head = "$name", .separator = ", "}},
          .closer = "]",
          .arguments = python_arguments,
          .place = CallPlace::start};
}

}  // namespace

std::span<const CallSyntax> call_syntaxes() {
  static const std::vector<CallSyntax> all{
      qwen3_coder_calls(), glm_calls(),     gemma4_calls(),      functiongemma_calls(),
      harmony_calls(),     kimi_k2_calls(), deepseek_v3_calls(), deepseek_v31_calls(),
      mistral_calls(),     hermes_calls(),  lfm2_calls(),        pythonic_calls(),
      llama3_calls(),      phi4_calls(),    xlam_calls()};
  return all;
}

const CallSyntax& plain_call_syntax(bool is_list) {
  static const CallSyntax one{.forms = {object_form}, .place = CallPlace::bare, .is_last = true};
  static const CallSyntax list{.forms = {list_form}, .place = CallPlace::bare};
  return is_list ? list : one;
}

}  // namespace troupe
