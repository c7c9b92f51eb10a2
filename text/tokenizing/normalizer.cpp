#include "text/tokenizing/normalizer.hpp"

#include "text/tokenizing/bert_text.hpp"
#include "text/tokenizing/character_map.hpp"
#include "text/tokenizing/growth.hpp"
#include "text/tokenizing/pattern.hpp"
#include "text/tokenizing/unicode.hpp"

namespace troupe::tokenizing {
namespace {

Normalizer::Step trimming_step(const Spec& spec) {
  return [left = spec["strip_left"].flag(true),
          right = spec["strip_right"].flag(true)](std::string_view text) {
    if (left) text = without_leading_space(text);
    return std::string(right ? without_final_space(text) : text);
  };
}

Normalizer::Step read_normalizer_step(const Spec& spec, Growth& growth) {
  const std::string_view type = spec["type"].string();
  if (type == "NFC") return to_nfc;
  if (type == "Lowercase") return to_lowercase;
  if (type == "Strip") return trimming_step(spec);
  if (type == "BertNormalizer") return BertNormalizer(spec);
  if (type == "Precompiled") {
    CharacterMap map(spec["precompiled_charsmap"]);
    growth.add(spec, static_cast<double>(map.max_replacement_bytes()));
    return map;
  }
  if (type == "Prepend") {
    const std::string prefix(spec["prepend"].string());
    growth.add(spec, 1 + prefix.size());
    return [prefix](std::string_view text) {
      return text.empty() ? std::string() : std::string(prefix).append(text);
    };
  }
  if (type == "Replace") {
    const Pattern pattern = Pattern::read(spec["pattern"]);
    const std::string content(spec["content"].string());
    growth.add_replacement(spec, pattern, content);
    return [pattern, content](std::string_view text) { return pattern.replace(text, content); };
  }
  spec["type"].refuse(
      "BertNormalizer, Lowercase, NFC, Precompiled, Prepend, Replace, Sequence, Strip");
}

}  // namespace

Normalizer::Normalizer(const Spec& spec) {
  Growth growth;
  for (const Spec& component : spec.components("normalizers"))
    steps_.push_back(read_normalizer_step(component, growth));
}

std::string Normalizer::apply(std::string_view text) const {
  std::string result(text);
  for (const Step& step : steps_) result = step(result);
  return result;
}

}  // namespace troupe::tokenizing
