#include "model/pooling/classifier.hpp"

#include <string>
#include <vector>

#include <fmt/core.h>

#include "core/support/json.hpp"
#include "model/pooling/embedder.hpp"

namespace troupe {
namespace {

constexpr int max_labels = 1 << 20;

std::vector<std::string> numbered_labels(int count) {
  std::vector<std::string> labels(count);
  for (int label = 0; label < count; ++label) labels[label] = fmt::format("LABEL_{}", label);
  return labels;
}

/// `transformers` leaves both keys out for its default of two labels.
std::vector<std::string> read_labels(const JsonFields& fields) {
  const JsonFields names = fields.object_or_empty("id2label");
  const auto named = static_cast<int>(names.members().size());
  const int count = fields.integer("num_labels", 1, max_labels).value_or(named > 0 ? named : 2);
  std::vector<std::string> labels = numbered_labels(count);
  if (count != named) return labels;
  for (int label = 0; label < count; ++label) {
    const std::string key = std::to_string(label);
    const boost::json::value* name = names.find(key);
    if (name == nullptr) names.refuse(key, "each number from 0 on must have a label");
    labels[label] = name->is_string() ? std::string(name->get_string()) : to_json_text(*name);
  }
  return labels;
}

/// sentence-transformers has kept a cross-encoder's activation in three places.
std::optional<Finish> read_cross_encoder_finish(const JsonFields& fields,
                                                const ModelFolder& folder) {
  const auto read = [](const JsonFields& from, const char* key) -> std::optional<Finish> {
    const std::optional<std::string> name = from.text(key);
    if (!name) return std::nullopt;
    if (name->ends_with(".Identity")) return Finish::none;
    if (name->ends_with(".Sigmoid")) return Finish::sigmoid;
    if (name->ends_with(".Softmax")) return Finish::softmax;
    from.refuse(key, "only Identity, Sigmoid and Softmax are supported");
  };
  auto finish = read(read_optional_fields(folder, sentence_settings_file), "activation_fn");
  if (!finish) finish = read(fields.object_or_empty("sentence_transformers"), "activation_fn");
  return finish ? finish : read(fields, "sbert_ce_default_activation_function");
}

Finish read_finish(const JsonFields& fields, const ModelFolder& folder, int num_labels) {
  if (const auto finish = read_cross_encoder_finish(fields, folder)) return *finish;
  const std::string problem = fields.text("problem_type").value_or("");
  if (problem == "regression") return Finish::none;
  return num_labels == 1 || problem == "multi_label_classification" ? Finish::sigmoid
                                                                    : Finish::softmax;
}

std::vector<TokenId> find_label_tokens(const JsonFields& fields, const ModelFolder& folder,
                                       int vocab_size) {
  constexpr const char* key = "classifier_from_token";
  const JsonFields vocabulary = JsonFields(folder.read("tokenizer.json"), "tokenizer.json")
                                    .object_or_empty("model")
                                    .object_or_empty("vocab");
  std::vector<TokenId> tokens;
  for (const std::string& text : fields.texts(key)) {
    const std::optional<int> token = vocabulary.integer(text, 0, vocab_size - 1);
    if (!token) fields.refuse(key, fmt::format("{} is not in the vocabulary", quote(text)));
    tokens.push_back(*token);
  }
  return tokens;
}

/// A model that was trained to answer "yes" or "no", as Qwen3-Reranker was, is scored by the
/// logits of those tokens.
void use_label_tokens(const ModelConfig& config, const JsonFields& fields,
                      const ModelFolder& folder, PoolerSpec& spec) {
  const std::string method = fields.flag("is_original_qwen3_reranker").value_or(false)
                                 ? "from_2_way_softmax"
                                 : fields.text("method").value_or("");
  spec.takes_difference = method == "from_2_way_softmax";
  if (!spec.takes_difference && method != "no_post_processing")
    fields.refuse("method", "classifier_from_token needs from_2_way_softmax or no_post_processing");
  const std::vector<TokenId> tokens = find_label_tokens(fields, folder, config.vocab_size);
  const auto count = static_cast<int>(tokens.size());
  if (spec.takes_difference && count != 2)
    fields.refuse("classifier_from_token", "it must list the token for no, and then that for yes");
  spec.head = {{.place = HeadLayer::Place::tokens, .outputs = count, .tokens = tokens}};
  spec.labels = numbered_labels(spec.takes_difference ? 1 : count);
}

void use_stored_head(const ModelConfig& config, const JsonFields& fields, bool has_token_head,
                     PoolerSpec& spec) {
  using enum HeadLayer::Place;
  const WeightNames& names = config.names;
  spec.labels = read_labels(fields);
  const auto count = static_cast<int>(spec.labels.size());
  if (has_token_head) {
    spec.head = {{top, std::string(names.token_classifier), count,
                  fields.flag("token_classification_bias").value_or(true)}};
    return;
  }
  if (!names.classifier_input.empty()) {
    spec.head = {{names.roots_classifier_input ? root : top, std::string(names.classifier_input),
                  config.hidden_size, true, Activation::soft_cap}};
  }
  spec.head.push_back({top, std::string(names.classifier), count, config.is_encoder});
}

}  // namespace

PoolerSpec read_classifier(const ModelConfig& config, const JsonFields& fields,
                           const ModelFolder& folder, bool has_token_head) {
  PoolerSpec spec{.summary = config.is_encoder ? Summary::first : Summary::last};
  if (fields.texts("classifier_from_token").empty()) {
    use_stored_head(config, fields, has_token_head, spec);
  } else {
    use_label_tokens(config, fields, folder, spec);
  }
  spec.width = static_cast<int>(spec.labels.size());
  spec.finish = read_finish(fields, folder, spec.width);
  return spec;
}

}  // namespace troupe
