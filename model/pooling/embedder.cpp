#include "model/pooling/embedder.hpp"

#include <algorithm>
#include <limits>
#include <string>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

constexpr int max_dense_outputs = 1 << 20;

JsonFields read_module_fields(const ModelFolder& folder, const SentenceModule& module) {
  const std::string name = module.file("config.json");
  return {folder.read(name), name};
}

/// Older files have a flag for each mode, and newer ones name theirs.
std::vector<std::string> list_modes(const JsonFields& fields) {
  if (const auto* mode = fields.find("pooling_mode")) {
    return mode->is_array() ? fields.texts("pooling_mode")
                            : std::vector{fields.text("pooling_mode").value()};
  }
  constexpr std::string_view start = "pooling_mode_";
  std::vector<std::string> modes;
  for (const auto& member : fields.members()) {
    const std::string_view key = member.key();
    if (key.starts_with(start) && fields.flag(key).value_or(false))
      modes.emplace_back(key.substr(start.size()));
  }
  return modes.empty() ? std::vector<std::string>{"mean"} : modes;
}

bool has_saved_prompt(const ModelFolder& folder) {
  const JsonFields prompts =
      read_optional_fields(folder, sentence_settings_file).object_or_empty("prompts");
  return std::ranges::any_of(prompts.members(), [&](const auto& member) {
    return !prompts.text(member.key()).value_or("").empty();
  });
}

Summary read_summary(const ModelFolder& folder, const SentenceModule& module) {
  const JsonFields fields = read_module_fields(folder, module);
  const std::string mode = fmt::format("{}", fmt::join(list_modes(fields), " and "));
  if (mode == "lasttoken") return Summary::last;
  if (!fields.flag("include_prompt").value_or(true) && has_saved_prompt(folder)) {
    fields.refuse("include_prompt",
                  "a prompt's tokens cannot be left out. To pool them with the text's, which gives "
                  "other vectors, set pooling_type in --pooler-config");
  }
  if (mode == "cls" || mode == "cls_token") return Summary::first;
  if (mode == "mean" || mode == "mean_tokens") return Summary::mean;
  throw SetupError(
      fmt::format("{}: the pooling mode is {}, but only cls, mean or lasttoken is supported",
                  module.file("config.json"), quote(mode)));
}

Activation read_dense_activation(const JsonFields& fields) {
  constexpr const char* key = "activation_function";
  const std::string name = fields.text(key).value_or("torch.nn.Tanh");
  const auto is = [&](std::string_view ending) {
    return name.starts_with("torch.") && name.ends_with(ending);
  };
  if (is(".Identity")) return Activation::none;
  if (is(".Tanh")) return Activation::soft_cap;
  if (is(".GELU")) return Activation::gelu;
  if (is(".ReLU")) return Activation::relu;
  if (is(".SiLU")) return Activation::silu;
  if (is(".Sigmoid")) return Activation::sigmoid;
  fields.refuse(key, "only torch's Identity, Tanh, GELU, ReLU, SiLU and Sigmoid are supported");
}

HeadLayer read_dense(const ModelFolder& folder, const SentenceModule& module, int inputs) {
  const JsonFields fields = read_module_fields(folder, module);
  if (fields.integer("in_features", 1, max_dense_outputs) != inputs)
    fields.refuse("in_features", fmt::format("the module before it gives {}", inputs));
  if (fields.flag("use_residual").value_or(false))
    fields.refuse("use_residual", "only false is supported");
  for (const char* key : {"module_input_name", "module_output_name"}) {
    if (fields.text(key).value_or("sentence_embedding") != "sentence_embedding")
      fields.refuse(key, "only sentence_embedding is supported");
  }
  return {.place = HeadLayer::Place::folder,
          .name = folder.path() / module.folder,
          .outputs = fields.required_integer("out_features", 1, max_dense_outputs),
          .has_bias = fields.flag("bias").value_or(true),
          .activation = read_dense_activation(fields)};
}

void follow_modules(const ModelFolder& folder, SentenceModules modules,
                    std::optional<Summary> summary, PoolerSpec& spec) {
  std::erase_if(modules, [](const SentenceModule& module) { return module.type == "Dropout"; });
  auto next = modules.begin();
  const auto take = [&](std::string_view type) {
    return next != modules.end() && next->type == type ? &*next++ : nullptr;
  };
  const SentenceModule* transformer = take("Transformer");
  const SentenceModule* pooling = take("Pooling");
  while (const SentenceModule* dense = take("Dense")) {
    spec.head.push_back(read_dense(folder, *dense, spec.width));
    spec.width = spec.head.back().outputs;
  }
  spec.finishes = take("Normalize") != nullptr;
  if (transformer == nullptr || !transformer->folder.empty() || pooling == nullptr ||
      next != modules.end()) {
    std::vector<std::string> types;
    types.reserve(modules.size());
    for (const SentenceModule& module : modules) types.push_back(quote(module.type));
    throw SetupError(fmt::format(
        "{} lists {}, but only this is supported: a Transformer in the model's own folder, "
        "Pooling, any number of Dense, and perhaps Normalize",
        modules_file, fmt::join(types, ", ")));
  }
  if (!summary) spec.summary = read_summary(folder, *pooling);
  spec.dimensions =
      read_optional_fields(folder, sentence_settings_file).integer("truncate_dim", 1, spec.width);
}

}  // namespace

bool has_pooling_module(const SentenceModules& modules) {
  return std::ranges::count(modules, "Pooling", &SentenceModule::type) > 0;
}

PoolerSpec read_embedder(const ModelConfig& config, const JsonFields& fields,
                         const ModelFolder& folder, const SentenceModules& modules,
                         std::optional<Summary> summary) {
  PoolerSpec spec{.summary = summary.value_or(config.is_encoder ? Summary::first : Summary::last),
                  .width = config.hidden_size,
                  .finish = Finish::unit_length};
  // Even without Pooling, a module after the transformer would change the answers.
  if (modules.size() > 1 || has_pooling_module(modules))
    follow_modules(folder, modules, summary, spec);
  spec.matryoshka_dimensions = fields.integers("matryoshka_dimensions", 1, spec.width);
  spec.is_matryoshka = fields.flag("is_matryoshka").value_or(false) ||
                       !spec.matryoshka_dimensions.empty() || spec.dimensions.has_value();
  return spec;
}

std::optional<int> read_sentence_length(const ModelFolder& folder) {
  constexpr int most = std::numeric_limits<int>::max();
  if (const auto length =
          read_optional_fields(folder, sentence_limits_file).integer("max_seq_length", 1, most)) {
    return length;
  }
  // Newer versions leave it to the tokenizer, which writes 1e30 for no limit.
  const std::optional<double> length =
      read_optional_fields(folder, "tokenizer_config.json")
          .number("model_max_length", 1, std::numeric_limits<double>::infinity());
  return length && *length < most ? std::optional(static_cast<int>(*length)) : std::nullopt;
}

JsonFields read_optional_fields(const ModelFolder& folder, std::string_view name) {
  return {folder.read_if_present(name).value_or("{}"), name};
}

}  // namespace troupe
