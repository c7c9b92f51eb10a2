// The files and the flag that set up an embedder or a classifier: what is accepted can be run.
#pragma once

#include <filesystem>

#include "core/error.hpp"
#include "model/pooling/classifier.hpp"
#include "model/pooling/embedder.hpp"
#include "model/pooling/pooler_flags.hpp"
#include "tests/fuzz/support.hpp"
#include "tests/fuzz/target.hpp"

namespace troupe::fuzz {

/// The input stands for every file at once, but its member `modules` is modules.json, and `flag` is
/// --pooler-config. Without modules it is a classifier.
inline bool check_pooler(std::string_view input) try {
  static const test::ScratchFolder scratch;
  static const ModelConfig config{.vocab_size = 10, .hidden_size = 8};
  std::filesystem::create_directory(scratch.path() / "1");
  for (const char* name :
       {"1/config.json", "tokenizer.json", sentence_limits_file, sentence_settings_file}) {
    test::write_file(scratch.path() / name, input);
  }
  const ModelFolder folder(scratch.path());
  const JsonFields fields(input, "config.json");
  const json::value* flag = fields.find("flag");
  const json::value* listed = fields.find("modules");
  const PoolerFlags flags = parse_pooler_flags("auto", "auto", flag ? to_json_text(*flag) : "");
  const SentenceModules modules = parse_sentence_modules(listed ? to_json_text(*listed) : "[]");
  for (const std::filesystem::path file : list_module_files(modules, true))
    require(file.is_relative() && *file.begin() != "..", "a file is outside", file.string());

  const PoolerSpec spec = listed ? read_embedder(config, fields, folder, modules, flags.summary)
                                 : read_classifier(config, fields, folder, false);
  const int outputs = spec.head.empty() ? config.hidden_size : spec.head.back().outputs;
  TROUPE_CHECK(spec.width >= 1 && outputs == (spec.takes_difference ? 2 : spec.width));
  TROUPE_CHECK(spec.dimensions.value_or(1) <= spec.width && flags.logit_sigma != 0.0F);
  TROUPE_CHECK(std::ssize(spec.labels) == (listed ? 0 : spec.width));
  for (const HeadLayer& layer : spec.head) {
    for (const TokenId token : layer.tokens) TROUPE_CHECK(token >= 0 && token < config.vocab_size);
  }
  TROUPE_CHECK(read_sentence_length(folder).value_or(1) >= 1);
  return true;
} catch (const SetupError& error) {
  return check_refusal(error);
}

inline Target pooler_target() {
  return {.check = check_pooler,
          .seeds = {R"({"modules": [{"path": "", "type": "sentence_transformers.Transformer"},
                          {"path": "1", "type": "sentence_transformers.Pooling"},
                          {"path": "1", "type": "sentence_transformers.Dense"},
                          {"path": "2", "type": "sentence_transformers.Normalize"}],
                        "pooling_mode_mean_tokens": true, "in_features": 8, "out_features": 4,
                        "activation_function": "torch.nn.Tanh", "max_seq_length": 128,
                        "truncate_dim": 2, "matryoshka_dimensions": [2, 4],
                        "flag": {"use_activation": false, "dimensions": 3}})",
                    R"({"id2label": {"0": "bad", "1": "good"}, "problem_type": "regression",
                        "sentence_transformers": {"activation_fn": "torch.nn.Sigmoid"},
                        "flag": {"pooling_type": "MEAN", "task": "classify", "logit_sigma": 2}})",
                    R"({"classifier_from_token": ["no", "yes"], "method": "from_2_way_softmax",
                        "model": {"vocab": {"no": 3, "yes": 9}}})"},
          .words = split_words("pooling_mode cls lasttoken max num_labels no_post_processing .. / "
                               "Dropout use_residual bias ALL tok_pooling_type logit_mean")};
}

}  // namespace troupe::fuzz
