// BERT, RoBERTa and XLM-RoBERTa.
#include <fmt/core.h>

#include "model/families/config_fields.hpp"
#include "model/families/decoder.hpp"
#include "model/families/families.hpp"

namespace troupe {
namespace {

ModelConfig read_encoder(const JsonFields& given, std::string_view prefix) {
  const JsonFields fields = with_defaults(given, R"({
      "vocab_size": 30522, "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12,
      "num_attention_heads": 12, "max_position_embeddings": 512, "type_vocab_size": 2,
      "hidden_act": "gelu", "layer_norm_eps": 1e-12})");
  require_flag(fields, "is_decoder", false);
  require_flag(fields, "add_cross_attention", false);
  require_text(fields, "position_embedding_type", {"absolute"});
  Decoder stack = Decoder::read_learned(fields, {});
  ModelConfig& config = stack.config;
  config.is_encoder = true;
  config.tied_embeddings = false;  // Its head for masked words is never read.
  config.num_token_types = read_count(fields, "type_vocab_size");
  config.norm_epsilon = read_epsilon(fields, "layer_norm_eps");
  config.names = {.roots = {{prefix, "lm_head", "encoder.layer"}, {"", "lm_head", "encoder.layer"}},
                  .token_embedding = "embeddings.word_embeddings",
                  .position_embedding = "embeddings.position_embeddings",
                  .final_norm = "embeddings.LayerNorm",
                  .type_embedding = "embeddings.token_type_embeddings",
                  .token_classifier = "classifier",
                  .classifier = "classifier"};
  stack.norms = {"attention.output.LayerNorm", "output.LayerNorm"};
  stack.attention.names = {.query = "attention.self.query",
                           .key = "attention.self.key",
                           .value = "attention.self.value",
                           .out = "attention.output.dense"};
  stack.attention.qkv_bias = stack.attention.out_bias = stack.attention.is_bidirectional = true;
  MlpSpec mlp = read_mlp(fields);
  mlp.names = {"", "intermediate.dense", "output.dense"};
  mlp.has_bias = true;
  return stack.stack(mlp);
}

}  // namespace

ModelConfig read_bert(const JsonFields& given) {
  ModelConfig config = read_encoder(given, "bert.");
  config.names.classifier_input = "pooler.dense";
  config.names.roots_classifier_input = true;
  return config;
}

ModelConfig read_xlm_roberta(const JsonFields& given) {
  const JsonFields fields = with_defaults(given, R"({"pad_token_id": 1})");
  ModelConfig config = read_encoder(fields, "roberta.");
  config.names.classifier_input = "classifier.dense";
  config.names.classifier = "classifier.out_proj";
  // The table of positions starts after the row of the padding token.
  config.position_offset = fields.required_integer("pad_token_id", 0, max_context) + 1;
  config.max_positions -= config.position_offset;
  if (config.max_positions < 1) {
    fields.refuse("max_position_embeddings",
                  fmt::format("it must be more than pad_token_id + 1, {}", config.position_offset));
  }
  return config;
}

ModelConfig read_roberta(const JsonFields& given) {
  return read_xlm_roberta(with_defaults(given, R"({"vocab_size": 50265})"));
}

}  // namespace troupe
