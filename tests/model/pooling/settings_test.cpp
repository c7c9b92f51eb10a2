// How the files and the flags decide what a model is served as.
#include <filesystem>
#include <map>

#include <fmt/core.h>

#include "model/checkpoint/sentence_modules.hpp"
#include "tests/model/tiny_pooler.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

using Files = std::map<std::string, std::string>;
using Tasks = std::vector<PoolingTask>;

constexpr const char* bert_config = R"({"model_type": "bert"})";

std::string llama_saved_as(const std::string& architecture) {
  return R"({"model_type": "llama", "architectures": [")" + architecture + "\"]}";
}

std::string listing(const std::vector<std::string>& types) {
  std::string list = R"([{"path": "", "type": "sentence_transformers.models.Transformer"})";
  for (const std::string& type : types)
    list += fmt::format(R"(, {{"path": "{0}", "type": "sentence_transformers.models.{0}"}})", type);
  return list + "]";
}

Files with_pooling(const std::string& settings, Files more = {}) {
  more.insert({{"modules.json", listing({"Pooling"})}, {"Pooling/config.json", settings}});
  return more;
}

Files with_dense(const std::string& settings) {
  return with_pooling(
      "{}", {{"modules.json", listing({"Pooling", "Dense"})}, {"Dense/config.json", settings}});
}

ModelConfig served(const std::string& config, const Files& files = {},
                   const PoolerFlags& flags = {}) {
  const ScratchFolder scratch;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((scratch.path() / name).parent_path());
    write_file(scratch.path() / name, text);
  }
  return read_served_config(ModelFolder(scratch.path()), config, flags);
}

PoolerSpec classifier_with(const std::string& fields, const Files& files = {}) {
  return served(R"({"model_type": "bert", "architectures": ["BertForSequenceClassification"], )" +
                    fields + "}",
                files)
      .pooler.value();
}

}  // namespace

TEST_CASE("a checkpoint's class and modules say what it is for") {
  using enum PoolingTask;
  CHECK_FALSE(served(llama_saved_as("LlamaForCausalLM")).pooler);
  CHECK_FALSE(served(llama_saved_as("GPT2LMHeadModel")).pooler);
  CHECK_FALSE(
      served(llama_saved_as("LlamaForCausalLM"), {{"modules.json", listing({"LogitScore"})}})
          .pooler);
  CHECK(served(llama_saved_as("LlamaModel")).pooler->tasks == Tasks{embed});
  CHECK(served(llama_saved_as("LlamaForCausalLM"), with_pooling("{}")).pooler->tasks ==
        Tasks{embed, token_embed});
  CHECK(served(llama_saved_as("LlamaForSequenceClassification")).pooler->tasks == Tasks{classify});
  CHECK(served(llama_saved_as("LlamaForTokenClassification")).pooler->tasks ==
        Tasks{token_classify});
  CHECK(served(bert_config).pooler->tasks == Tasks{embed, token_embed});
  CHECK(classifier_with(R"("num_labels": 1)").tasks == Tasks{classify});
}

TEST_CASE("an embedder with a class of its own is refused, unless its plain layers are asked for") {
  const std::string colbert = R"({"model_type": "bert", "architectures": ["HF_ColBERT"]})";
  CHECK_THROWS_WITH(served(colbert), contains("HF_ColBERT") && contains("--convert embed"));
  CHECK(served(colbert, {}, parse_pooler_flags("auto", "embed", "")).pooler);
  CHECK(served(colbert, with_pooling("{}")).pooler);
  CHECK_THROWS_WITH(served(llama_saved_as("LlamaBiModel"), with_pooling("{}")),
                    contains("LlamaBiModel"));
  CHECK(served(R"({"model_type": "xlm-roberta", "architectures": ["XLMRobertaModel"]})").pooler);
  CHECK_THROWS_WITH(
      served(R"({"model_type": "llama", "use_bidirectional_attention": true})", with_pooling("{}")),
      contains("use_bidirectional_attention"));
}

TEST_CASE("a model that leaves its prompt out of the pooling is refused, if it has a prompt") {
  const std::string mean = R"({"pooling_mode": "mean", "include_prompt": false})";
  const std::string last = R"({"pooling_mode": "lasttoken", "include_prompt": false})";
  const Files prompted{{sentence_settings_file, R"({"prompts": {"a": "", "query": "query: "}})"}};
  const Files unprompted{{sentence_settings_file, R"({"prompts": {"a": "", "query": null}})"}};
  CHECK_THROWS_WITH(served(bert_config, with_pooling(mean, prompted)), contains("include_prompt"));
  CHECK(served(bert_config, with_pooling(mean, unprompted)).pooler);
  CHECK(served(bert_config, with_pooling(last, prompted)).pooler);
  CHECK(served(bert_config, with_pooling(mean, prompted), {.summary = Summary::mean}).pooler);
}

TEST_CASE("the flags overrule the files") {
  const std::string causal = llama_saved_as("LlamaForCausalLM");
  const PoolerFlags generate = parse_pooler_flags("generate", "auto", "");
  CHECK_FALSE(served(llama_saved_as("LlamaModel"), {}, generate).pooler);
  CHECK_FALSE(served(causal, with_pooling("{}"), generate).pooler);
  const PoolerSpec spec =
      served(causal, {}, parse_pooler_flags("pooling", "auto", "")).pooler.value();
  CHECK(spec.summary == Summary::last);
  CHECK(spec.finishes);
  CHECK(served(causal, {}, parse_pooler_flags("auto", "embed", "")).pooler == spec);
  CHECK(served(bert_config, with_pooling(R"({"pooling_mode": "max"})"),
               parse_pooler_flags("auto", "auto", R"({"seq_pooling_type": "MEAN"})"))
            .pooler->summary == Summary::mean);
}

TEST_CASE("both generations of a Pooling module's settings mean the same") {
  const auto [settings, summary] = GENERATE(table<std::string, Summary>({
      {R"({"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false})", Summary::first},
      {"\xEF\xBB\xBF{\r\n\"pooling_mode_mean_tokens\": true}", Summary::mean},
      {R"({"pooling_mode_lasttoken": true, "include_prompt": true})", Summary::last},
      {R"({"pooling_mode": ["cls"]})", Summary::first},
      {R"({"pooling_mode": "lasttoken"})", Summary::last},
  }));
  const PoolerSpec spec = served(bert_config, with_pooling(settings)).pooler.value();
  CHECK(spec.summary == summary);
  CHECK_FALSE(spec.finishes);
}

TEST_CASE("the default context is the length that sentence-transformers cuts to") {
  const auto length = [](const Files& files) {
    return served(bert_config, with_pooling("{}", files)).default_positions();
  };
  const Files::value_type tokenizer{"tokenizer_config.json", R"({"model_max_length": 200})"};
  CHECK(length({{"sentence_bert_config.json", R"({"max_seq_length": 128})"}, tokenizer}) == 128);
  CHECK(length({{"sentence_bert_config.json", R"({"max_seq_length": 999})"}}) == 512);
  CHECK(length({tokenizer}) == 200);
  CHECK(length({{"tokenizer_config.json",
                 R"({"model_max_length": 1000000000000000019884624838656})"}}) == 512);
  CHECK(served(R"({"model_type": "roberta", "max_position_embeddings": 514})").max_positions ==
        512);
}

TEST_CASE("a classifier's labels and activation come from its files") {
  CHECK(classifier_with(R"("id2label": {"1": "b", "0": "a"})").labels ==
        std::vector<std::string>{"a", "b"});
  CHECK(classifier_with(R"("id2label": null)").labels ==
        std::vector<std::string>{"LABEL_0", "LABEL_1"});
  CHECK(classifier_with(R"("num_labels": 3)").finish == Finish::softmax);
  CHECK(classifier_with(R"("num_labels": 1)").finish == Finish::sigmoid);
  CHECK(classifier_with(R"("problem_type": "regression")").finish == Finish::none);
  const std::string identity = R"("torch.nn.modules.linear.Identity")";
  CHECK(classifier_with(R"("sbert_ce_default_activation_function": )" + identity).finish ==
        Finish::none);
  const std::string newer = R"({"activation_fn": )" + identity + "}";
  CHECK(classifier_with(R"("sentence_transformers": )" + newer).finish == Finish::none);
  CHECK(classifier_with(R"("num_labels": 1)", {{"config_sentence_transformers.json", newer}})
            .finish == Finish::none);
}

TEST_CASE("only a model that says so is a Matryoshka") {
  CHECK_FALSE(served(bert_config).pooler->is_matryoshka);
  const PoolerSpec spec =
      served(R"({"model_type": "bert", "matryoshka_dimensions": [64, 256]})").pooler.value();
  CHECK(spec.is_matryoshka);
  CHECK(spec.matryoshka_dimensions == std::vector{64, 256});
}

TEST_CASE("a module that is not implemented, or a file that is wrong, is refused by name") {
  const auto [files, message] = GENERATE(table<Files, std::string>({
      {{{"modules.json", "[{"}}, "modules.json is not valid JSON"},
      {{{"modules.json", "{}"}}, "modules.json does not hold a list"},
      {{{"modules.json", R"([{"type": "a", "path": "../b"}])"}}, R"([0].path is "../b", but)"},
      {{{"modules.json", listing({"Pooling"})}}, "has no Pooling/config.json"},
      {{{"modules.json", listing({"Pooling", "LayerNorm"})}}, R"("Pooling", "LayerNorm", but)"},
      {{{"modules.json", listing({"Pooling", "Normalize", "Dense"})}}, "but only this is"},
      {{{"modules.json", listing({"SpladePooling"})}}, R"("SpladePooling", but)"},
      {with_pooling(R"({"pooling_mode_max_tokens": true})"), R"(mode is "max_tokens")"},
      {with_pooling(R"({"pooling_mode": ["cls", "mean"]})"), R"(mode is "cls and mean")"},
      {with_dense(R"({"in_features": 5, "out_features": 3})"), "before it gives 768"},
      {with_dense(R"({"in_features": 768, "use_residual": true})"), "use_residual is true"},
      {with_dense(R"({"in_features": 768, "out_features": 3, "activation_function": "my.Tanh"})"),
       R"(activation_function is "my.Tanh")"},
  }));
  CHECK_THROWS_WITH(served(bert_config, files), contains(message));
}

TEST_CASE("a bad flag for pooling is refused by name") {
  using Text = std::string;
  const auto [runner, convert, settings, message] = GENERATE(table<Text, Text, Text, Text>({
      {"draft", "auto", "", R"(--runner is "draft", but it must be one of auto, generate)"},
      {"auto", "reward", "", R"(--convert is "reward")"},
      {"generate", "embed", "", "cannot go with --runner generate"},
      {"generate", "auto", "", "the model is an encoder"},
      {"auto", "auto", "MEAN", "--pooler-config is not valid JSON"},
      {"auto", "auto", R"({"pooling_type": "STEP"})", "one of CLS, LAST, MEAN, ALL"},
      {"auto", "auto", R"({"normalize": true})", "now called use_activation"},
      {"auto", "auto", R"({"enable_chunked_processing": true})", "the supported settings are"},
      {"auto", "auto", R"({"dimensions": 769})", "an embedding has only 768"},
      {"auto", "auto", R"({"logit_sigma": 0})", "divided by it"},
      {"auto", "auto", R"({"logit_mean": 1})", "the model gives embeddings"},
      {"auto", "embed", R"({"task": "classify"})", "--convert asks for another"},
  }));
  CHECK_THROWS_WITH(served(bert_config, {}, parse_pooler_flags(runner, convert, settings)),
                    contains(message));
}

TEST_CASE("settings for a pooler are not dropped in silence by a model that generates") {
  CHECK_THROWS_WITH(served(llama_saved_as("LlamaForCausalLM"), {},
                           parse_pooler_flags("auto", "auto", R"({"pooling_type": "MEAN"})")),
                    contains("add --runner pooling"));
}

}  // namespace troupe::test
