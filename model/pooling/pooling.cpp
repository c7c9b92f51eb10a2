#include "model/pooling/pooling.hpp"

#include <algorithm>
#include <string>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <fmt/core.h>

#include "core/error.hpp"
#include "model/pooling/classifier.hpp"
#include "model/pooling/embedder.hpp"

namespace troupe {
namespace {

/// The head that a checkpoint was saved with, by the name of its class.
enum class SavedHead : std::uint8_t { text, none, classes, token_classes };

SavedHead find_saved_head(const JsonFields& fields) {
  for (const std::string& name : fields.texts("architectures")) {
    if (name.ends_with("ForSequenceClassification")) return SavedHead::classes;
    if (name.ends_with("ForTokenClassification")) return SavedHead::token_classes;
    if (name.ends_with("Model") && !name.ends_with("LMHeadModel") && !name.ends_with("HeadsModel"))
      return SavedHead::none;
  }
  return SavedHead::text;
}

bool has_classes(SavedHead head) {
  return head == SavedHead::classes || head == SavedHead::token_classes;
}

void require_generation(const ModelConfig& config, SavedHead head, const PoolerFlags& flags) {
  if (config.is_encoder || has_classes(head)) {
    throw SetupError(fmt::format("--runner is generate, but the model is {}; leave the flag out",
                                 config.is_encoder ? "an encoder" : "a classifier"));
  }
  if (flags.has_pooler_config)
    throw SetupError("--pooler-config is given, but the model generates; add --runner pooling");
}

/// "XLMRobertaModel" and "xlm-roberta" + "Model" come out the same.
std::string folded(std::string name) {
  std::erase_if(name, [](char letter) { return letter == '_' || letter == '-'; });
  return boost::to_lower_copy(name);
}

/// A class of its own, such as HF_ColBERT or Qwen3BidirectionalModel, shares its family's tensors.
/// So it would load, and then give other vectors than it was trained to.
void require_plain_embedder(const JsonFields& fields) {
  const std::string bare = folded(fields.text("model_type").value_or("") + "Model");
  for (const std::string& name : fields.texts("architectures")) {
    if (folded(name) == bare || boost::contains(name, "For") || boost::contains(name, "Head"))
      continue;
    fields.refuse("architectures",
                  "what that class adds to its family is not supported. To embed with the "
                  "family's layers alone, pass --convert embed");
  }
}

/// The task by token is offered beside the usual one wherever that costs nothing and means
/// something: an encoder's head for classes was trained on its first token alone.
std::vector<PoolingTask> list_tasks(const ModelConfig& config, Summary summary, bool classifies,
                                    bool is_by_token) {
  using enum PoolingTask;
  const PoolingTask of_prompt = classifies ? classify : embed;
  const PoolingTask of_tokens = classifies ? token_classify : token_embed;
  if (is_by_token) return {of_tokens};
  const bool has_both = config.is_encoder ? !classifies : summary != Summary::last;
  return has_both ? std::vector{of_prompt, of_tokens} : std::vector{of_prompt};
}

void apply_flags(const PoolerFlags& flags, bool classifies, PoolerSpec& spec) {
  if (classifies ? flags.dimensions.has_value() : flags.logit_mean || flags.logit_sigma) {
    throw SetupError(classifies ? "--pooler-config has dimensions, but the model gives classes"
                                : "--pooler-config has logit_mean or logit_sigma, but the model "
                                  "gives embeddings");
  }
  if (flags.dimensions > spec.width) {
    throw SetupError(fmt::format("--pooler-config: dimensions is {}, but an embedding has only {}",
                                 *flags.dimensions, spec.width));
  }
  if (flags.dimensions) spec.dimensions = flags.dimensions;
  spec.summary = flags.summary.value_or(spec.summary);
  spec.finishes = flags.use_activation.value_or(spec.finishes);
  spec.logit_mean = flags.logit_mean.value_or(0);
  spec.logit_sigma = flags.logit_sigma.value_or(1);
}

}  // namespace

ModelConfig read_served_config(const ModelFolder& folder, std::string_view config_json,
                               const PoolerFlags& flags) {
  ModelConfig config = parse_model_config(config_json);
  const JsonFields fields(config_json, "config.json");
  const SavedHead head = find_saved_head(fields);
  const SentenceModules modules = flags.pools.value_or(true) && folder.contains(modules_file)
                                      ? parse_sentence_modules(folder.read(modules_file))
                                      : SentenceModules();
  if (!flags.pools.value_or(config.is_encoder || head != SavedHead::text ||
                            has_pooling_module(modules))) {
    require_generation(config, head, flags);
    return config;
  }
  // sentence-transformers drops the head of a classifier that it has made an embedder of.
  const bool classifies =
      flags.classifies.value_or(has_classes(head) && !has_pooling_module(modules));
  // With an encoder, the modules say all that follows its layers.
  if (!classifies && !flags.classifies && !(config.is_encoder && has_pooling_module(modules)))
    require_plain_embedder(fields);
  if (const auto* both_ways = fields.find("use_bidirectional_attention");
      !config.is_encoder && both_ways != nullptr && *both_ways == true)
    fields.refuse("use_bidirectional_attention", "a decoder can attend only to earlier tokens");
  const bool has_token_head = classifies && head == SavedHead::token_classes;
  PoolerSpec spec = classifies ? read_classifier(config, fields, folder, has_token_head)
                               : read_embedder(config, fields, folder, modules, flags.summary);
  apply_flags(flags, classifies, spec);
  spec.tasks =
      list_tasks(config, spec.summary, classifies, flags.is_by_token.value_or(has_token_head));
  config.pooler = std::move(spec);
  if (!modules.empty()) config.usual_positions = read_sentence_length(folder);
  return config;
}

bool reads_prompts_whole(const ModelConfig& config) {
  return config.pooler && (config.is_encoder || config.pooler->summary != Summary::last ||
                           std::ranges::any_of(config.pooler->tasks, is_by_token));
}

}  // namespace troupe
