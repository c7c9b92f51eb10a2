// A tokenizer's files: one that loads can encode, decode and stream any text.
#pragma once

#include "core/error.hpp"
#include "tests/fuzz/support.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/text/tokenizer_fixtures.hpp"
#include "text/stream_decoder.hpp"
#include "text/tokenizer_config.hpp"
#include "text/tokenizer_files.hpp"

namespace troupe::fuzz {

/// An input that has "tokenizer_config.json" holds files by name, and any other is tokenizer.json.
inline Tokenizer tokenizer_from(std::string_view input) {
  static const std::string vocabulary = test::read_tokenizer_fixture("vocab");
  static const std::string merges = test::read_file(test::fixture("tokenizers/merges.txt"));
  const bool has_files = input.find("tokenizer_config.json") != input.npos;
  const std::optional<json::value> files = has_files ? try_json(input) : std::nullopt;
  if (!files || !files->is_object()) return Tokenizer(input);
  const ReadFile read = [&](std::string_view name) -> std::optional<std::string> {
    if (const json::value* file = files->get_object().if_contains(name))
      return file->is_string() ? std::string(file->get_string()) : to_json_text(*file);
    if (name == "vocab.json") return vocabulary;
    return name == "merges.txt" ? std::optional(merges) : std::nullopt;
  };
  read_tokenizer_config(read);
  return read_tokenizer("folder", read);
}

inline void check_decoding(const Tokenizer& tokenizer, const std::vector<TokenId>& tokens) {
  StreamDecoder stream(tokenizer, /*skip_special_tokens=*/false);
  std::string streamed;
  std::string bytes;
  for (const TokenId token : tokens) {
    const std::string text = stream.push(token);
    TROUPE_CHECK(is_valid_utf8(text));
    streamed += text;
    bytes += tokenizer.token_bytes(token);
    TROUPE_CHECK(std::ssize(tokenizer.token_bytes(token)) <= tokenizer.max_token_bytes());
  }
  TROUPE_CHECK(streamed + stream.finish() == to_valid_utf8(bytes));
  TROUPE_CHECK(is_valid_utf8(tokenizer.decode(tokens)));
}

inline void check_frames(const Tokenizer& tokenizer, std::string_view text,
                         const std::vector<TokenId>& tokens) {
  const std::vector<TokenId> bare = tokenizer.encode(text, {.add_special_tokens = false});
  TROUPE_CHECK(tokenizer.framed(bare) == tokens);
  const TokenPair pair = tokenizer.framed(bare, bare);
  TROUPE_CHECK(pair.tokens.size() == 2 * bare.size() + tokenizer.framed({}, {}).tokens.size());
  TROUPE_CHECK(pair.second_start == 0 || (pair.second_start >= std::ssize(bare) &&
                                          pair.second_start < std::ssize(pair.tokens)));
  for (const TokenId token : pair.tokens) TROUPE_CHECK(token >= 0 && token < tokenizer.size());
}

inline void check_texts(const Tokenizer& tokenizer, Random& random) try {
  std::string text = " The cat's 1234\r\n\n  e\u0323\u0301 한 😀\U000105C0 ";
  std::vector<TokenId> drawn{-1, tokenizer.size()};
  for (int count = 0; count < 12; ++count) {
    // The added tokens are at the two ends.
    const auto near_end = static_cast<TokenId>(random.below(random.one_in(2) ? 8 : 512));
    drawn.push_back(random.one_in(2) ? near_end : tokenizer.size() - near_end);
    text.append(tokenizer.spelling(drawn.back())).append(random.below(3), ' ');
  }
  if (random.one_in(4)) text.append(150, 'e');  // A long word is merged in another way.
  const std::vector<TokenId> tokens = tokenizer.encode(text);
  for (const TokenId token : tokens) TROUPE_CHECK(token >= 0 && token < tokenizer.size());
  check_decoding(tokenizer, tokens);
  check_decoding(tokenizer, drawn);
  check_frames(tokenizer, text, tokens);
} catch (const RequestError& error) {
  require(std::string_view(error.what()).starts_with("the tokenizer"), "blames the text",
          error.what());
}

inline bool check_tokenizer(std::string_view input) {
  std::optional<Tokenizer> tokenizer;
  try {
    tokenizer = tokenizer_from(input);
  } catch (const SetupError& error) {
    return check_refusal(error);
  }
  Random random(input);
  check_texts(*tokenizer, random);
  return true;
}

inline Target tokenizer_target() {
  Target target{
      .check = check_tokenizer,
      .seeds =
          {R"({"model": {"vocab": {"e": 0, "ee": 1, "<unk>": 2, "<0x20>": 3}, "merges": ["e e"],
                      "unk_token": "<unk>", "byte_fallback": true}, "added_tokens": [{"content": "t"}],
                    "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"},
                      {"type": "Replace", "pattern": {"Regex": "\\s+"}, "content": " "}]}})"},
      .words =
          split_words(R"(type Sequence NFC Prepend Replace Split ByteLevel Digits Metaspace Fuse
          ByteFallback Strip TemplateProcessing String Regex Removed Isolated Contiguous first never
          MergedWithNext MergedWithPrevious invert lstrip rstrip single_word normalized special split
          ignore_merges fuse_unk start stop chat_template merges.txt vocab.json Qwen2Tokenizer
          GemmaTokenizer NaN -Infinity \ud800 add_prefix_space model_type auto_map
          WordPiece Unigram BertNormalizer BertPreTokenizer WhitespaceSplit Precompiled Lowercase
          BertProcessing RobertaProcessing type_id unk_id vocab.txt BertTokenizer XLMRobertaTokenizer
          extra_special_tokens <0xC3> ▁ Ġ \p{Han} \K (?=.) (?<=.) (*ACCEPT) * + | ( ) [ ] \X)")};
  for (const char* name :
       {"gemma", "llama2", "llama3", "metaspace", "phi3", "qwen2", "smollm2", "splits",
        "gpt2_extended.files", "opt.files", "qwen2_listed.files", "bert", "xlmr"}) {
    target.seeds.push_back(test::read_tokenizer_fixture(name));
  }
  target.seeds.emplace_back(R"({"config.json": {"model_type": "llama", "vocab_size": 9},
      "tokenizer.json": {"model": {"vocab": {"e": 0, "▁": 1, "▁e": 2}, "merges": ["▁ e"]},
                         "added_tokens": [{"id": 3, "content": "<s>", "special": true}]},
      "tokenizer_config.json": {"tokenizer_class": "LlamaTokenizer", "legacy": true,
        "added_tokens_decoder": {"4": {"content": "t", "rstrip": true}}, "pad_token": "p",
        "split_special_tokens": false, "chat_template": {"default": "a"}}})");
  target.seeds.emplace_back(R"({"config.json": {"model_type": "bert"},
      "vocab.txt": "[UNK]\n[CLS]\n[SEP]\nthe\ne\n##e", "tokenizer_config.json": {"strip_accents": false},
      "sentence_bert_config.json": {"do_lower_case": true}})");
  return target;
}

}  // namespace troupe::fuzz
