#include "model/gguf/token_table.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include <fmt/core.h>

namespace troupe::gguf {
namespace {

/// The conversion keeps one of a model's end tokens, so the others are known only by name.
constexpr auto end_spellings = std::to_array<std::string_view>(
    {"</s>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|endoftext|>", "<|im_end|>",
     "<|end|>", "<|return|>", "<|call|>", "<eos>", "<end_of_turn>", "<turn|>", "<|tool_response>",
     "<end_of_utterance>", "<｜end▁of▁sentence｜>"});

bool ends_by_name(const TokenTable& tokens, int id) {
  const std::string& spelling = tokens.spellings[id];
  const TokenKind kind = tokens.kinds[id];
  // Some conversions leave the end of a turn as plain text.
  if (spelling == "<end_of_turn>" || spelling == "<|im_end|>" || spelling == "<|eot_id|>")
    return true;
  if (kind != TokenKind::control && kind != TokenKind::user_defined) return false;
  if (spelling == "</s>") return kind == TokenKind::control;  // Gemma has it as a tag of HTML.
  // In gpt-oss it ends one message of several.
  if (spelling == "<|end|>") return std::ranges::count(tokens.spellings, "<|return|>") == 0;
  return std::ranges::count(end_spellings, spelling) > 0;
}

std::vector<TokenKind> read_kinds(const JsonFields& metadata, std::size_t count) {
  constexpr const char* key = "tokenizer.ggml.token_type";
  if (metadata.find(key) == nullptr) return {count, TokenKind::normal};
  std::vector<TokenKind> kinds;
  for (const int kind : metadata.integers(key, 1, static_cast<int>(TokenKind::byte)))
    kinds.push_back(static_cast<TokenKind>(kind));
  if (kinds.size() != count) metadata.refuse(key, fmt::format("it must list {} tokens", count));
  return kinds;
}

}  // namespace

TokenTable::TokenTable(const JsonFields& metadata)
    : spellings(metadata.texts("tokenizer.ggml.tokens")),
      kinds(read_kinds(metadata, spellings.size())) {
  while (!kinds.empty() && kinds.back() == TokenKind::unused) kinds.pop_back();
  spellings.resize(kinds.size());

  const bool has_pieces = metadata.text("tokenizer.ggml.model") == "llama";
  // Converters write -1, signed or not, for none.
  const auto read_id = [&](std::string_view role, int usual = -1) -> std::optional<int> {
    const double id = metadata
                          .number(fmt::format("tokenizer.ggml.{}_token_id", role), -1,
                                  std::numeric_limits<std::uint32_t>::max())
                          .value_or(has_pieces ? usual : -1);
    return id >= 0 && id < size() ? std::optional(static_cast<int>(id)) : std::nullopt;
  };
  unknown = read_id("unknown", 0);
  bos = read_id("bos", 1);
  eos = read_id("eos", 2);
  padding = read_id("padding");
  const std::array named_ends{eos, read_id("eot"), read_id("eom")};
  for (int id = 0; id < size(); ++id) {
    if (std::ranges::count(named_ends, id) > 0 || ends_by_name(*this, id)) ends.push_back(id);
  }
}

}  // namespace troupe::gguf
