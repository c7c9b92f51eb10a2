// The stages that the tokenizer classes of BERT, RoBERTa and XLM-RoBERTa put in a tokenizer.json.
#pragma once

#include <string_view>

#include <boost/json/fwd.hpp>

#include "text/read_file.hpp"
#include "text/tokenizing/settings.hpp"
#include "text/tokenizing/token_list.hpp"

namespace troupe::tokenizing {

/// The "model" that stands for a vocab.txt.
boost::json::object word_piece_model(std::string_view lines, const Settings& settings);

/// Each leaves alone a file whose model is not of the class's kind.
void use_bert_stages(const Settings& settings, boost::json::object& file);
void use_xlm_roberta_stages(const Settings& settings, boost::json::object& file);

/// Gives a file that has no post-processor that of its class, if that is one of the three.
void add_encoder_frame(const Settings& settings, const TokenList& tokens,
                       boost::json::object& file);

/// Applies `clean_up_tokenization_spaces`, which a BPE model ignores.
void close_up_spaces(const Settings& settings, boost::json::object& file);

/// Applies `do_lower_case` of sentence-transformers' sentence_bert_config.json.
void lower_sentences(const ReadFile& read, boost::json::object& file);

}  // namespace troupe::tokenizing
