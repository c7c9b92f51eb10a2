// Every syntax of reasoning that Troupe knows.
#include "text/syntax/syntax.hpp"

namespace troupe {
namespace {

ReasoningSyntax harmony_reasoning() {
  return {.names = {"openai_gptoss"},
          .signs = {"<|channel|>", "<|message|>"},
          .opener = "<|channel|>analysis<|message|>",
          .closer = "<|end|>",
          .channels = ChannelSyntax{.start = "<|start|>assistant",
                                    .channel = "<|channel|>",
                                    .recipient = "to=functions.",
                                    .body = "<|message|>",
                                    .call_end = "<|call|>",
                                    .reasoning = "analysis",
                                    .preamble = "<|channel|>commentary<|message|>",
                                    .answers = {"<|channel|>final<|message|>",
                                                "<|channel|>final <|constrain|>json<|message|>"}}};
}

}  // namespace

std::span<const ReasoningSyntax> reasoning_syntaxes() {
  constexpr std::string_view opener = "<think>";
  constexpr std::string_view closer = "</think>";
  static const std::vector<ReasoningSyntax> all{
      harmony_reasoning(),
      {{"gemma4"}, {"<|channel>", "<channel|>"}, "<|channel>thought", "<channel|>"},
      {{"mistral"}, {"[THINK]"}, "[THINK]", "[/THINK]"},
      {{"qwen3"}, {closer}, opener, closer, Unopened::reasoning_if_constrained},
      {{"deepseek_v3"}, {opener}, opener, closer},
      {{"deepseek_r1", "step5", "glm45", "glm47", "kimi_k2", "nemotron_v3"},
       {},
       opener,
       closer,
       Unopened::reasoning}};
  return all;
}

}  // namespace troupe
