#include "text/tokenizer.hpp"

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json_file.hpp"
#include "core/support/utf8.hpp"
#include "text/tokenizing/added_tokens.hpp"
#include "text/tokenizing/decoder.hpp"
#include "text/tokenizing/normalizer.hpp"
#include "text/tokenizing/post_processor.hpp"
#include "text/tokenizing/pre_tokenizer.hpp"
#include "text/tokenizing/word_model.hpp"

namespace troupe {

using namespace tokenizing;

namespace {

std::vector<TokenId> concatenated(std::initializer_list<std::span<const TokenId>> parts) {
  std::size_t size = 0;
  for (const std::span<const TokenId> part : parts) size += part.size();
  std::vector<TokenId> tokens;
  tokens.reserve(size);
  for (const std::span<const TokenId> part : parts)
    tokens.insert(tokens.end(), part.begin(), part.end());
  return tokens;
}

}  // namespace

struct Tokenizer::Pipeline {
  explicit Pipeline(const Spec& file)
      : model(read_word_model(file["model"])),
        is_bpe(word_model_kind(file["model"]) == WordModelKind::bpe),
        normalizer(file["normalizer"]),
        pre_tokenizer(file["pre_tokenizer"]),
        frame(read_post_processor(file["post_processor"])),
        decoder(file["decoder"]),
        added(read_added_tokens(file["added_tokens"], model->vocabulary(), normalizer)),
        in_raw_text(added, /*normalized=*/false, file["encode_special_tokens"].flag(false)),
        in_normalized_text(added, /*normalized=*/true, file["encode_special_tokens"].flag(false)),
        added_by_id(model->vocabulary().spellings().size()) {
    for (const AddedToken& token : added) {
      added_by_id.resize(std::max<std::size_t>(added_by_id.size(), token.id + 1));
      added_by_id[token.id] = &token;
    }
    for (TokenId id = 0; id < std::ssize(added_by_id); ++id) {
      bytes.push_back(compute_bytes(id));
      max_bytes = std::max(max_bytes, static_cast<int>(bytes[id].size()));
    }
    check_frame(file["post_processor"]);
  }

  const AddedToken* added_token(TokenId id) const {
    return id >= 0 && id < std::ssize(added_by_id) ? added_by_id[id] : nullptr;
  }

  /// Empty for an id with no token.
  std::string_view spelling(TokenId id) const {
    const AddedToken* token = added_token(id);
    return token ? token->spelling : model->vocabulary().spellings()[id];
  }

  std::string compute_bytes(TokenId id) const {
    if (const AddedToken* token = added_token(id); token && token->special) return token->content;
    return spelling(id).empty() ? "" : decoder.bytes_in_mid_text(spelling(id));
  }

  void check_frame(const Spec& spec) const {
    const PairFrame pair = frame.pair.value_or(PairFrame{});
    for (const auto* side :
         {&frame.before, &frame.after, &pair.before, &pair.between, &pair.after}) {
      for (const TokenId id : *side) {
        if (spelling(id).empty()) spec.fail(fmt::format("adds id {}, which has no token", id));
      }
    }
  }

  void encode(std::string_view text, std::vector<TokenId>& tokens) const {
    const OnPiece on_plain_text =
        pre_tokenizer.feeding([&](Piece word) { model->encode(word.text, tokens); });
    in_raw_text.split({text, true}, tokens, [&](Piece raw) {
      in_normalized_text.split({normalizer.apply(raw.text), raw.starts_prompt}, tokens,
                               on_plain_text);
    });
  }

  std::unique_ptr<const WordModel> model;
  bool is_bpe;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  Frame frame;
  Decoder decoder;
  std::vector<AddedToken> added;
  AddedTokenFinder in_raw_text;
  AddedTokenFinder in_normalized_text;
  std::vector<const AddedToken*> added_by_id;
  StringTable bytes;
  int max_bytes = 0;
};

Tokenizer::Tokenizer(std::string_view tokenizer_json) {
  const boost::json::value file(parse_json_file(tokenizer_json, "tokenizer.json"));
  try {
    pipeline_ = std::make_unique<const Pipeline>(Spec(&file, ""));
  } catch (const RequestError&) {
    throw SetupError("tokenizer.json: a regular expression gives up on one of the file's tokens");
  }
}

Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<TokenId> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  if (const std::size_t valid = valid_utf8_prefix(text); valid != text.size()) {
    throw RequestError("prompt", fmt::format("the prompt is not valid UTF-8 at byte {}", valid));
  }
  const Frame& frame = pipeline_->frame;
  std::vector<TokenId> tokens;
  if (options.add_special_tokens) tokens = frame.before;
  pipeline_->encode(text, tokens);
  if (options.add_special_tokens)
    tokens.insert(tokens.end(), frame.after.begin(), frame.after.end());
  tokens.shrink_to_fit();  // Merging works in place, and a request keeps its prompt for long.
  return tokens;
}

std::string Tokenizer::decode(std::span<const TokenId> tokens) const {
  Decoder::Parts spellings;
  spellings.reserve(tokens.size());
  for (const TokenId token : tokens) {
    const std::string_view spelling = pipeline_->spelling(token);
    if (!spelling.empty()) spellings.emplace_back(spelling);
  }
  return pipeline_->decoder.decode(std::move(spellings));
}

std::string_view Tokenizer::token_bytes(TokenId token) const {
  return pipeline_->bytes[token];
}

bool Tokenizer::is_special(TokenId token) const {
  const AddedToken* added = pipeline_->added_token(token);
  return added != nullptr && added->special;
}

std::optional<TokenId> Tokenizer::find(std::string_view token) const {
  const std::vector<AddedToken>& added = pipeline_->added;
  const auto found = std::ranges::lower_bound(added, token, std::less{}, &AddedToken::content);
  if (found != added.end() && found->content == token) return found->id;
  return pipeline_->model->vocabulary().find(token);
}

std::string_view Tokenizer::spelling(TokenId token) const {
  return pipeline_->spelling(token);
}

int Tokenizer::size() const {
  return pipeline_->bytes.size();
}

int Tokenizer::max_token_bytes() const {
  return pipeline_->max_bytes;
}

std::vector<TokenId> Tokenizer::framed(std::span<const TokenId> text) const {
  return concatenated({pipeline_->frame.before, text, pipeline_->frame.after});
}

TokenPair Tokenizer::framed(std::span<const TokenId> first, std::span<const TokenId> second) const {
  const std::optional<PairFrame>& frame = pipeline_->frame.pair;
  if (!frame)
    throw RequestError("prompt", "the tokenizer's template for a pair of texts is not supported");
  TokenPair pair{concatenated({frame->before, first, frame->between, second, frame->after})};
  if (frame->num_of_first_type) {
    const std::size_t start = frame->before.size() + first.size() + *frame->num_of_first_type;
    if (start < pair.tokens.size()) pair.second_start = static_cast<int>(start);
  }
  return pair;
}

bool Tokenizer::spells_all_text() const {
  return pipeline_->is_bpe;
}

}  // namespace troupe
