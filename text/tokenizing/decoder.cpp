#include "text/tokenizing/decoder.hpp"

#include <array>
#include <cstddef>
#include <utility>

#include "core/support/utf8.hpp"
#include "text/tokenizing/byte_spelling.hpp"
#include "text/tokenizing/growth.hpp"
#include "text/tokenizing/metaspace.hpp"
#include "text/tokenizing/pattern.hpp"

namespace troupe::tokenizing {
namespace {

using Parts = Decoder::Parts;

std::string join(const Parts& parts) {
  std::string text;
  for (const std::string& part : parts) text += part;
  return text;
}

Decoder::Step for_each_part(const std::function<void(std::string&)>& change) {
  return {[change](Parts& parts) {
            for (std::string& part : parts) change(part);
          },
          change};
}

void unspell_alphabet(std::string& part) {
  if (auto bytes = from_byte_alphabet(part)) part = std::move(*bytes);
}

void decode_alphabet(Parts& parts) {
  for (std::string& part : parts) unspell_alphabet(part);
  parts = {to_valid_utf8(join(parts))};
}

void unspell_byte_token(std::string& part) {
  if (const auto byte = from_byte_token(part)) part.assign(1, *byte);
}

/// As in the reference, one fault in a run of byte tokens turns each of them into U+FFFD.
void decode_byte_tokens(Parts& parts) {
  Parts decoded;
  std::string run;
  const auto end_run = [&] {
    if (!is_valid_utf8(run)) {
      decoded.insert(decoded.end(), run.size(), std::string(replacement_character));
    } else if (!run.empty()) {
      decoded.push_back(run);
    }
    run.clear();
  };
  for (std::string& part : parts) {
    if (const auto byte = from_byte_token(part)) {
      run += *byte;
    } else {
      end_run();
      decoded.push_back(std::move(part));
    }
  }
  end_run();
  parts = std::move(decoded);
}

Decoder::Step replace_step(const Spec& spec, Growth& growth) {
  const Pattern pattern = Pattern::read(spec["pattern"]);
  const std::string content(spec["content"].string());
  growth.add_replacement(spec, pattern, content);
  return for_each_part([pattern, content](std::string& part) {
    if (is_valid_utf8(part)) part = pattern.replace(part, content);
  });
}

Decoder::Step strip_step(const Spec& spec, bool fused) {
  Decoder::Step step =
      for_each_part([mark = std::string(spec["content"].character()), start = spec["start"].index(),
                     stop = spec["stop"].index()](std::string& part) {
        for (int i = 0; i < start && part.starts_with(mark); ++i) part.erase(0, mark.size());
        for (int i = 0; i < stop && part.ends_with(mark); ++i)
          part.resize(part.size() - mark.size());
      });
  if (fused) step.mid_text = nullptr;  // Only the two ends of the whole text are stripped.
  return step;
}

Decoder::Step metaspace_step(const Spec& spec) {
  const Metaspace settings(spec);
  const Pattern mark = Pattern::literal(settings.mark);
  const bool prepended = settings.prepend != Metaspace::Prepend::never;
  return {[mark, prepended](Parts& parts) {
            for (std::size_t i = 0; i < parts.size(); ++i) {
              parts[i] = mark.replace(parts[i], i == 0 && prepended ? "" : " ");
            }
          },
          [mark](std::string& part) { part = mark.replace(part, " "); }};
}

Decoder::Step spaces_between_step() {
  return {[](Parts& parts) {
            for (std::size_t i = 1; i < parts.size(); ++i) parts[i].insert(0, " ");
          },
          [](std::string& part) { part.insert(0, " "); }};
}

/// Takes back the spaces that parting words from punctuation put in.
void close_up(std::string& part) {
  static constexpr auto changes =
      std::to_array<std::pair<std::string_view, std::string_view>>({{" .", "."},
                                                                    {" ?", "?"},
                                                                    {" !", "!"},
                                                                    {" ,", ","},
                                                                    {" ' ", "'"},
                                                                    {" n't", "n't"},
                                                                    {" 'm", "'m"},
                                                                    {" do not", " don't"},
                                                                    {" 's", "'s"},
                                                                    {" 've", "'ve"},
                                                                    {" 're", "'re"}});
  for (const auto& [from, to] : changes) {
    if (part.find(from) != part.npos) part = Pattern::literal(from).replace(part, to);
  }
}

Decoder::Step word_piece_step(const Spec& spec) {
  const bool closes_up = spec["cleanup"].flag(true);
  const auto follow = [prefix = std::string(spec["prefix"].string()),
                       closes_up](std::string& part) {
    part = part.starts_with(prefix) ? part.substr(prefix.size()) : ' ' + part;
    if (closes_up) close_up(part);
  };
  return {[follow, closes_up](Parts& parts) {
            if (closes_up && !parts.empty()) close_up(parts.front());
            for (std::size_t i = 1; i < parts.size(); ++i) follow(parts[i]);
          },
          follow};
}

Decoder::Step read_decoder_step(const Spec& spec, bool fused, Growth& growth) {
  const std::string_view type = spec["type"].string();
  if (type == "ByteLevel") return {decode_alphabet, unspell_alphabet, true};
  if (type == "ByteFallback") return {decode_byte_tokens, unspell_byte_token};
  if (type == "Fuse") return {[](Parts& parts) { parts = {join(parts)}; }, nullptr, true};
  if (type == "Metaspace") return metaspace_step(spec);
  if (type == "Replace") return replace_step(spec, growth);
  if (type == "Strip") return strip_step(spec, fused);
  if (type == "WordPiece") return word_piece_step(spec);
  spec["type"].refuse(
      "ByteFallback, ByteLevel, Fuse, Metaspace, Replace, Sequence, Strip, WordPiece");
}

}  // namespace

Decoder::Decoder(const Spec& spec) {
  if (!spec.present()) steps_.push_back(spaces_between_step());
  bool fused = false;
  Growth growth;
  for (const Spec& component : spec.components("decoders")) {
    steps_.push_back(read_decoder_step(component, fused, growth));
    fused = fused || steps_.back().fuses;
  }
}

std::string Decoder::decode(Parts spellings) const {
  for (const Step& step : steps_) step.whole_text(spellings);
  return join(spellings);
}

std::string Decoder::bytes_in_mid_text(std::string_view spelling) const {
  std::string bytes(spelling);
  for (const Step& step : steps_) {
    if (step.mid_text) step.mid_text(bytes);
  }
  return bytes;
}

}  // namespace troupe::tokenizing
