#include "text/prompt_tail.hpp"

#include <algorithm>
#include <memory>
#include <span>
#include <string>

#include "core/request.hpp"
#include "text/syntax/reply_format.hpp"
#include "text/tokenizer.hpp"

namespace troupe {
namespace {

/// White space after the marker does not count.
bool ends_with_marker(const Tokenizer& tokenizer, std::span<const TokenId> prompt,
                      std::string_view marker) {
  std::string tail;
  for (auto token = prompt.rbegin(); token != prompt.rend() && tail.size() < marker.size();
       ++token) {
    tail.insert(0, tokenizer.token_bytes(*token));
    tail.resize(tail.find_last_not_of(" \t\r\n") + 1);
  }
  return tail.ends_with(marker);
}

bool all_end_with(const Request& request, const Tokenizer& tokenizer, std::string_view marker) {
  return std::ranges::all_of(request.prompts, [&](const Prompt& prompt) {
    return ends_with_marker(tokenizer, std::get<std::vector<TokenId>>(prompt.content), marker);
  });
}

ReasoningStart reasoning_start(const Request& request, const Tokenizer& tokenizer) {
  const ReplyFormat& format = *request.reply_format;
  if (format.continues_reasoning == false) return ReasoningStart::content;
  if (all_end_with(request, tokenizer, format.reasoning->opener)) return ReasoningStart::reasoning;
  if (format.continues_reasoning) return ReasoningStart::continued;
  if (format.reasoning->channels) return ReasoningStart::if_opened;
  if (all_end_with(request, tokenizer, format.reasoning->closer)) return ReasoningStart::content;
  const std::optional<StructuredOutput>& output = request.structured_output;
  const bool is_constrained = output && output->kind != StructuredOutput::Kind::any_text;
  const bool reasons = format.unopened == Unopened::reasoning ||
                       (format.unopened == Unopened::reasoning_if_constrained && is_constrained);
  return reasons ? ReasoningStart::reasoning : ReasoningStart::if_opened;
}

}  // namespace

void settle_reasoning(Request& request, const Tokenizer& tokenizer) {
  std::optional<StructuredOutput>& output = request.structured_output;
  if (output && all_end_with(request, tokenizer, output->after)) output->after.clear();
  if (!request.reply_format || request.reply_format->reasoning == nullptr) return;
  const auto settled = std::make_shared<ReplyFormat>(*request.reply_format);
  settled->start = reasoning_start(request, tokenizer);
  request.reply_format = settled;
}

}  // namespace troupe
