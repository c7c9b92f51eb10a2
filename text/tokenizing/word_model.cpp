#include "text/tokenizing/word_model.hpp"

#include <boost/json/value.hpp>

#include "text/tokenizing/bpe.hpp"
#include "text/tokenizing/unigram.hpp"
#include "text/tokenizing/word_piece.hpp"

namespace troupe::tokenizing {

WordModelKind word_model_kind(const Spec& model) {
  if (const Spec type = model["type"]; type.present()) {
    if (type.string() == "BPE") return WordModelKind::bpe;
    if (type.string() == "WordPiece") return WordModelKind::word_piece;
    if (type.string() == "Unigram") return WordModelKind::unigram;
    type.refuse("BPE, Unigram, WordPiece");
  }
  // The oldest files, those of GPT-2, BERT and XLM-RoBERTa among them, name no type.
  if (model["merges"].present()) return WordModelKind::bpe;
  if (model["max_input_chars_per_word"].present()) return WordModelKind::word_piece;
  if (model["vocab"].present() && model.object().at("vocab").is_array())
    return WordModelKind::unigram;
  model.fail("names no type, and is none of BPE, Unigram and WordPiece");
}

std::unique_ptr<const WordModel> read_word_model(const Spec& model) {
  const WordModelKind kind = word_model_kind(model);
  if (kind == WordModelKind::word_piece) return std::make_unique<const WordPiece>(model);
  if (kind == WordModelKind::unigram) return std::make_unique<const Unigram>(model);
  return std::make_unique<const Bpe>(model);
}

}  // namespace troupe::tokenizing
