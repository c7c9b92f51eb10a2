#include "model/gguf/word_patterns.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include <fmt/format.h>

namespace troupe::gguf {
namespace {

// Each is what the model's own tokenizer.json has.
constexpr std::string_view gpt2_regex =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

constexpr std::string_view llama3_regex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view qwen2_regex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view qwen3_5_regex =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view tekken_regex =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view o200k_regex =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr auto word_patterns = std::to_array<WordPattern>({
    {.name = "dbrx", .regex = llama3_regex},
    {.name = "deepseek-r1-qwen", .regex = qwen2_regex, .composes = true},
    {.name = "gpt-2", .regex = gpt2_regex},
    {.name = "gpt-4o", .regex = o200k_regex, .takes_whole_words = true},
    {.name = "llama-bpe", .regex = llama3_regex, .takes_whole_words = true, .adds_bos = true},
    {.name = "llama-v3", .regex = llama3_regex, .takes_whole_words = true, .adds_bos = true},
    {.name = "llama3", .regex = llama3_regex, .takes_whole_words = true, .adds_bos = true},
    {.name = "qwen2", .regex = qwen2_regex, .composes = true},
    {.name = "qwen35", .regex = qwen3_5_regex, .composes = true},
    {.name = "refact", .regex = gpt2_regex, .isolates_digits = true},
    {.name = "smaug-bpe", .regex = llama3_regex},
    {.name = "smollm", .regex = gpt2_regex, .isolates_digits = true},
    {.name = "starcoder", .regex = gpt2_regex, .isolates_digits = true},
    {.name = "tekken", .regex = tekken_regex, .takes_whole_words = true, .adds_bos = true},
});

}  // namespace

const WordPattern& find_word_pattern(const JsonFields& metadata) {
  constexpr const char* key = "tokenizer.ggml.pre";
  const auto* found =
      std::ranges::find(word_patterns, metadata.text(key).value_or(""), &WordPattern::name);
  if (found != word_patterns.end()) return *found;
  std::vector<std::string_view> names;
  names.reserve(word_patterns.size());
  for (const WordPattern& pattern : word_patterns) names.push_back(pattern.name);
  metadata.refuse(key,
                  fmt::format("the supported ones are {}; --tokenizer can name the original model",
                              fmt::join(names, ", ")));
}

}  // namespace troupe::gguf
