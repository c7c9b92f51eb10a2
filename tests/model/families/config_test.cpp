#include "model/config.hpp"

#include <set>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "model/checkpoint/generation_config.hpp"
#include "model/families/families.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"

namespace troupe::test {
namespace {

constexpr const char* llama = R"({"model_type": "llama", "vocab_size": 100, "hidden_size": 64,
    "intermediate_size": 96, "num_hidden_layers": 3, "num_attention_heads": 16})";
constexpr const char* gpt2 =
    R"({"model_type": "gpt2", "vocab_size": 100, "n_embd": 64, "n_layer": 3, "n_head": 4})";
constexpr const char* opt = R"({"model_type": "opt", "vocab_size": 100, "hidden_size": 64,
    "ffn_dim": 96, "num_hidden_layers": 3, "num_attention_heads": 4})";
constexpr const char* gemma3 = R"({"model_type": "gemma3"})";

ModelConfig parse_with(const char* base, const std::string& fields) {
  boost::json::value config = parse_json(base);
  const boost::json::value changes = parse_json("{" + fields + "}");
  for (const auto& field : changes.as_object()) config.as_object()[field.key()] = field.value();
  return parse_model_config(to_json_text(config));
}

const AttentionSpec& attention_of(const ModelConfig& config, int layer = 0) {
  return std::get<AttentionSpec>(config.sublayers.at(2 * layer).spec);
}

}  // namespace

TEST_CASE("a config with only its type means what transformers spells out for that type") {
  const boost::json::value spelled = parse_json(read_file(fixture("models/defaults.json")));
  std::set<std::string> seen{"kimi_k2"};  // It is only another name for deepseek_v3.
  for (const boost::json::value& config : spelled.as_array()) {
    const std::string type(config.at("model_type").as_string());
    CAPTURE(type);
    seen.insert(type);
    if (const auto* text = config.as_object().if_contains("text_config"))
      seen.emplace(text->at("model_type").as_string());
    if (type == "idefics3" || type == "kimi_k25" || type == "mistral3")
      continue;  // Need a text_config.
    CHECK(parse_model_config(R"({"model_type": ")" + type + "\"}") ==
          parse_model_config(to_json_text(config)));
  }
  CHECK(std::ranges::equal(seen, supported_model_types()));
}

TEST_CASE("a Llama config takes the defaults of transformers") {
  const ModelConfig config = parse_with(llama, R"("sliding_window": 7, "rope_scaling": null)");
  CHECK(config.family == "llama");
  CHECK(attention_of(config).num_kv_heads == 16);
  CHECK(attention_of(config).head_size == 4);
  CHECK(config.max_positions == 2048);
  CHECK(config.norm_epsilon == 1e-6F);
  CHECK(config.ropes.at(0).frequencies == std::vector{1.0F, 0.01F});
  CHECK(attention_of(config).scale == 0.5F);
  CHECK(attention_of(config).window == 0);
  CHECK_FALSE(config.tied_embeddings);
}

TEST_CASE("Mistral's window and KV heads have defaults, which null turns off") {
  const ModelConfig absent = parse_with(llama, R"("model_type": "mistral")");
  CHECK(attention_of(absent).window == 4096);
  CHECK(attention_of(absent).num_kv_heads == 8);
  const ModelConfig null = parse_with(
      llama, R"("model_type": "mistral", "sliding_window": null, "num_key_value_heads": null)");
  CHECK(attention_of(null).window == 0);
  CHECK(attention_of(null).num_kv_heads == 16);
}

TEST_CASE("a GPT-2 config takes the defaults of transformers") {
  const ModelConfig config = parse_with(gpt2, R"("n_inner": null)");
  CHECK(std::get<MlpSpec>(config.sublayers.at(1).spec).size == 256);
  CHECK(config.max_positions == 1024);
  CHECK(attention_of(config).scale == 0.25F);
  CHECK(config.ropes.empty());
  CHECK(config.tied_embeddings);
  CHECK(attention_of(parse_with(gpt2, R"("scale_attn_weights": false)")).scale == 1);
  CHECK(attention_of(parse_with(gpt2, R"("num_attention_heads": 2)")).head_size == 32);
}

TEST_CASE("Qwen's window counts only when it is turned on, and then from max_window_layers") {
  const std::string qwen =
      R"("model_type": "qwen2", "num_key_value_heads": 2, "max_window_layers": 1)";
  CHECK(attention_of(parse_with(llama, qwen), 2).window == 0);
  const ModelConfig config = parse_with(llama, qwen + R"(, "use_sliding_window": true)");
  CHECK(attention_of(config, 0).window == 0);
  CHECK(attention_of(config, 1).window == 4096);
  CHECK(attention_of(config, 2).window == 4096);
}

TEST_CASE("Gemma 3 scales the rope of its full layers only, and its context is already scaled") {
  const ModelConfig config =
      parse_with(gemma3, R"("architectures": ["Gemma3ForConditionalGeneration"],
      "text_config": {"hidden_size": 2560, "rope_scaling": {"rope_type": "linear", "factor": 8}})");
  CHECK(config.max_positions == 131'072);
  CHECK(config.ropes.at(attention_of(config, 5).rope.value()).frequencies.front() == 1.0F / 8);
  CHECK(config.ropes.at(attention_of(config, 4).rope.value()).frequencies.front() == 1);
}

TEST_CASE("YaRN's context is the original one times the factor") {
  const ModelConfig config = parse_with(llama, R"("max_position_embeddings": 40960, "rope_scaling":
      {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 32768, "attention_factor": 2})");
  CHECK(config.max_positions == 131'072);
  CHECK(config.default_positions() == 131'072);
  CHECK(config.ropes.at(0).scale == 2);
}

TEST_CASE("both generations of config.json mean the same") {
  const ModelConfig config = parse_with(
      llama,
      GENERATE(
          as<std::string>(),
          R"("torch_dtype": "bfloat16", "rope_theta": 64, "rope_scaling": {"type": "linear", "factor": 4})",
          R"("dtype": "bfloat16", "rope_parameters": {"rope_type": "linear", "rope_theta": 64.0, "factor": 4.0})"));
  CHECK(config.dtype == DType::bf16);
  CHECK(config.ropes.at(0).frequencies == std::vector{1.0F / 4, 1.0F / 8 / 4});
  CHECK(config.max_positions == 4 * 2048);
}

TEST_CASE("a refusal names the field, its value and what would do") {
  const auto row = GENERATE(table<const char*, std::string, std::string>({
      {llama, R"("model_type": "t5")",
       R"("t5", but the supported types are bert, deepseek_v3, gemma3, gemma3_text, gemma4)"},
      {llama, R"("hidden_size": null)", "config.json: hidden_size is null"},
      {llama, R"("hidden_size": "64")", R"(hidden_size is "64", but it must be a whole number)"},
      {llama, R"("num_hidden_layers": 0)", "is 0, but it must be a whole number from 1 to 4096"},
      {llama, R"("vocab_size": 1.5)", "vocab_size is 1.5"},
      {llama, R"("vocab_size": 18446744073709551615)", "vocab_size is 18446744073709551615"},
      {llama, R"("rms_norm_eps": -1)", "rms_norm_eps is -1"},
      {llama, R"("mlp_bias": 1)", "true or false"},
      {llama, R"("num_key_value_heads": 5)", "must divide num_attention_heads, 16"},
      {llama, R"("num_attention_heads": 5)", "must divide the width, 64"},
      {llama, R"("head_dim": 7)", "even size"},
      {llama, R"("hidden_act": "mish")", R"("mish", but only silu)"},
      {llama, R"("dtype": "float8_e4m3fn")", "only bfloat16, float16 and float32"},
      {llama, R"("architectures": ["LlamaForQuestionAnswering"])", "causal language models"},
      {llama, R"("architectures": ["Qwen2ForProcessRewardModel"])", "causal language models"},
      {llama, R"("architectures": ["LlamaRewardModel"])", "causal language models"},
      {llama, R"("partial_rotary_factor": 0.5)", "only 1 is supported"},
      {llama, R"("rope_parameters": {"partial_rotary_factor": 0.5})", "only 1 is supported"},
      {llama, R"("rope_parameters": {"rope_type": "novel"})", "llama3, yarn and longrope"},
      {llama, R"("rope_scaling": {"type": "dynamic", "factor": 1, "alpha": 9})", "alpha is 9"},
      {llama, R"("transformers_weights": "b.safetensors")", R"(weights is "b.safetensors")"},
      {llama, R"("rope_parameters": {"full_attention": {}})", "differ between layers"},
      {llama, R"("rope_scaling": {"type": "llama3"})", "rope_scaling.factor is missing"},
      {llama, R"("rope_scaling": {"factor": 4})", "rope_scaling.rope_type is missing"},
      {llama, R"("rope_parameters": {"long_factor": [1, 2]})", "rope_type is missing"},
      {llama, R"("model_type": "mistral", "layer_types": ["full_attention"])", "all 3 layers"},
      {llama, R"("model_type": "mistral", "layer_types": ["chunked_attention"])",
       "only full_attention"},
      {llama,
       R"("model_type": "qwen3", "num_key_value_heads": 2, "layer_types": ["sliding_attention"])",
       "no sliding_window is in use"},
      {llama, R"("model_type": "qwen2", "dual_chunk_attention_config": {})",
       "dual_chunk_attention"},
      {llama, R"("model_type": "phi3", "partial_rotary_factor": 0.75)", "even part of a head of 4"},
      {llama, R"("model_type": "phi3", "rope_scaling": {"type": "yarn", "short_factor": [1]})",
       "short_factor is [1], but it must be a list of 2 numbers"},
      {llama, R"("rope_scaling": {"type": "longrope", "long_mscale": 1.2})", "long_mscale is 1.2"},
      {llama, R"("per_layer_config": {"1": {"head_dim": 8}})", "per_layer_config is {"},
      {gemma3, R"("text_config": [])", "text_config is [], but it must be an object"},
      {gemma3, R"("text_config": {"is_causal": false})", "text_config.is_causal is false"},
      {gemma3, R"("text_config": {"hidden_activation": null})", "hidden_activation is null"},
      {gemma3, R"("text_config": {"final_logit_softcapping": 30})",
       "text_config.final_logit_softcapping is 30"},
      {gemma3, R"("text_config": {"attn_logit_softcapping": 50})", "attn_logit_softcapping is 50"},
      {gemma3, R"("text_config": {"use_bidirectional_attention": true})", "use_bidirectional"},
      {gemma3, R"("text_config": {"rope_parameters": {"rope_theta": 9}})", "its keys must be"},
      {opt, R"("do_layer_norm_before": false)", "do_layer_norm_before is false, but only true"},
      {opt, R"("word_embed_proj_dim": 32)", "is 32, but only the hidden_size, 64"},
      {opt, R"("_remove_final_layer_norm": true)", "_remove_final_layer_norm"},
      {opt, R"("layer_norm_elementwise_affine": false)", "layer_norm_elementwise_affine"},
      {gpt2, R"("scale_attn_by_inverse_layer_idx": true)", "only false is supported"},
  }));
  CHECK_THROWS_WITH(parse_with(std::get<0>(row), std::get<1>(row)), contains(std::get<2>(row)));
}

TEST_CASE("a setting of a newer family that is not implemented, or cannot be, is refused by name") {
  const auto [type, fields, message] = GENERATE(table<std::string, std::string, std::string>({
      {"mistral3", R"("text_config": {"model_type": "bert"})",
       R"(text_config.model_type is "bert")"},
      {"bert", R"("position_embedding_type": "relative_key")", "only absolute"},
      {"bert", R"("is_decoder": true)", "is_decoder is true"},
      {"roberta", R"("max_position_embeddings": 2)", "more than pad_token_id + 1, 2"},
      {"idefics3", R"("text_config": null)", "must describe the text model"},
      {"mistral", R"("rope_parameters": {"llama_4_scaling_beta": 0.1})", "llama_4_scaling_beta is"},
      {"qwen3_moe", R"("num_experts_per_tok": 129)",
       "is 129, but it must be a whole number from 1 to 128"},
      {"qwen3_moe", R"("mlp_only_layers": ["1"])", "list of whole numbers"},
      {"qwen3_5_text", R"("attn_output_gate": false)", "attn_output_gate is false"},
      {"qwen3_5_text", R"("output_gate_type": "sigmoid")", "only silu or swish"},
      {"qwen3_5_text", R"("linear_num_key_heads": 5)", "must divide linear_num_value_heads, 32"},
      {"qwen3_5_text", R"("linear_conv_kernel_dim": 9)", "from 2 to 8"},
      {"qwen3_next", R"("layer_types": ["sliding_attention"])",
       "full_attention and linear_attention"},
      {"nemotron_h", R"("hybrid_override_pattern": "MX")",
       R"(pattern is "MX", but only layers of)"},
      {"nemotron_h", R"("time_step_limit": [0.001, 100])", "only 0 to infinity"},
      {"nemotron_h", R"("time_step_limit": [0, 100.0])", "only 0 to infinity"},
      {"nemotron_h", R"("mamba_hidden_act": "gelu")", "mamba_hidden_act"},
      {"gemma4_text", R"("use_bidirectional_attention": "all")", R"(attention is "all")"},
      {"gemma4_text", R"("per_layer_config": {"5": {"sliding_window": 8}})", "sliding_window is 8"},
      {"gemma4_text", R"("per_layer_config": {"30": {}})", "numbers of layers"},
      {"gemma4_text", R"("num_kv_shared_layers": 27)", "layer 5 has no earlier one like it"},
      {"gemma4_text", R"("vocab_size_per_layer_input": 9)", "vocab_size_per_layer_input is 9"},
      {"deepseek_v3", R"("scoring_func": "softmax")", "only sigmoid"},
      {"deepseek_v3", R"("topk_method": "greedy")", "only noaux_tc"},
      {"deepseek_v3", R"("n_group": 7)", "must divide the 256 experts"},
      {"deepseek_v3", R"("n_group": 128, "topk_group": 3)", "from 4 to 128"},
      {"deepseek_v3", R"("index_topk": 2048)", "index_topk is 2048"},
  }));
  CHECK_THROWS_WITH(parse_model_config(R"({"model_type": ")" + type + "\", " + fields + "}"),
                    contains(message));
}

TEST_CASE("Nemotron's time step may end at infinity, however that is written") {
  const std::string end =
      GENERATE("Infinity", R"("Infinity")", R"({"__float__": "Infinity"})", "1e20", "1e30");
  constexpr const char* nemotron = R"({"model_type": "nemotron_h")";
  CHECK(parse_model_config(nemotron + (R"(, "time_step_limit": [0.0, )" + end + "]}")) ==
        parse_model_config(nemotron + std::string("}")));
}

TEST_CASE("a class with a head for text, or a family's bare one, is accepted") {
  const std::string name = GENERATE(as<std::string>(), "LlamaForCausalLM", "LlamaModel",
                                    "GPT2LMHeadModel", "Gemma3ForConditionalGeneration");
  CHECK(parse_with(llama, R"("architectures": [")" + name + "\"]").num_layers == 3);
}

TEST_CASE("NaN and Infinity are harmless in a field that is not used, and named in one that is") {
  const std::string number = GENERATE("NaN", "Infinity", "-Infinity");
  const auto parse = [&](const std::string& key) {
    return parse_model_config(R"({"model_type": "llama", ")" + key + "\": " + number + "}");
  };
  CHECK(parse("best_loss").num_layers == 32);
  CHECK_THROWS_WITH(parse("rope_theta"), contains("rope_theta is NaN or infinite"));
}

TEST_CASE("a config that is no JSON object is refused by name") {
  CHECK_THROWS_WITH(parse_model_config("{\n,"), contains("config.json is not valid JSON"));
  CHECK_THROWS_WITH(parse_model_config("[]"), contains("config.json does not hold a JSON object"));
}

TEST_CASE("end tokens are the union of both files") {
  CHECK(parse_end_tokens(R"({"eos_token_id": [9, 2]})", R"({"eos_token_id": 5})") ==
        std::vector{2, 5, 9});
  CHECK(parse_end_tokens("{}", R"({"text_config": {"eos_token_id": 3}})") == std::vector{3});
  CHECK(parse_end_tokens("{}", R"({"eos_token_id": [4, 4]})") == std::vector{4});
  CHECK(parse_end_tokens(R"({"eos_token_id": -1})", R"({"eos_token_id": null})").empty());
}

TEST_CASE("sampling defaults are neutral but where the checkpoint gives them") {
  const SamplingRules rules =
      parse_sampling_defaults(R"({"temperature": 0.5, "top_p": 0.25, "top_k": -1, "min_p": null})");
  CHECK(rules.temperature == 0.5F);
  CHECK(rules.top_p == 0.25F);
  CHECK(rules.top_k == 0);
  CHECK(rules.min_p == 0);
  CHECK(rules.repetition_penalty == 1);
}

TEST_CASE("a bad generation setting is refused by name, and only where it is used") {
  const std::string key =
      GENERATE(as<std::string>(), "temperature", "top_p", "top_k", "min_p", "repetition_penalty");
  const std::string file = R"({"eos_token_id": 2, ")" + key + "\": -2.5}";
  CHECK_THROWS_WITH(parse_sampling_defaults(file),
                    contains("generation_config.json: " + key + " is -2.5"));
  CHECK(parse_end_tokens(file, "{}") == std::vector{2});
}

TEST_CASE("a bad end token is refused by name") {
  CHECK_THROWS_WITH(parse_end_tokens(R"({"eos_token_id": -2.5})", "{}"),
                    contains("generation_config.json: eos_token_id is -2.5"));
}

}  // namespace troupe::test
