// The flags for which model is served, and how it is read.
#include "tools/cli/serve_sections.hpp"

namespace troupe {

void add_model_flags(Section section, ServeOptions& options) {
  EngineOptions& engine = options.engine;
  section
      .value("MODEL,--model", engine.model,
             "A checkpoint's folder, a GGUF file, or a name on huggingface.co: REPO, or "
             "REPO:Q4_K_M for GGUF.")
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw)
      ->required();
  section
      .value("--served-model-name", options.api.model_names,
             "The names that clients use. Default: MODEL.")
      ->default_str("");
  section.value("--revision", engine.revision, "The branch, tag or commit to download.");
  section.value("--download-dir", engine.download_dir,
                "Where downloads go. Default: the Hugging Face cache.");
  section.value("--tokenizer", engine.tokenizer,
                "A folder or hub name to take the tokenizer from. Default: MODEL.");
  section.value("--chat-template", engine.chat_template,
                "A Jinja file, or the template itself. Default: the tokenizer's.");
  section.value("--generation-config", engine.generation_config,
                "Where default sampling settings come from: auto (the model), vllm (neutral "
                "values) or a folder.");
  section.object("--override-generation-config", engine.override_generation_config,
                 R"(Sampling defaults that replace those, such as {"temperature": 0.5}.)");
  section.object("--hf-overrides", engine.hf_overrides,
                 "Keys that replace those of the model's config.json.");
  section.value("--hf-token", engine.hf_token,
                "The token for downloads. Other users of the machine can read a command line, so "
                "prefer HF_TOKEN.");
  section.value("--runner", engine.runner,
                "generate, pooling for embeddings and class scores, or auto, which goes by the "
                "model's files.");
  section.value("--convert", engine.convert,
                "embed or classify serves a generating model for that task. Or auto, or none.");
  section.object("--pooler-config,--override-pooler-config", engine.pooler_config,
                 R"(How a prompt becomes one vector, such as {"pooling_type": "MEAN"}.)");
  section.value("--load-format", engine.load_format,
                "auto, safetensors, gguf, or dummy for random weights.");
  section.value("--dtype", engine.dtype,
                "The weights' type: auto (the checkpoint's), float32, float16 or bfloat16.");
  section.value("-q,--quantization", engine.quantization,
                "int4, or on the CPU int8: stores a checkpoint's float matrices in that many bits "
                "as it loads. A quantized checkpoint's method, such as awq, is accepted too.");
  section
      .value("--max-model-len", engine.max_model_len,
             "The most tokens in a prompt and its output. Default, or with auto or -1: the model's "
             "context, or what the KV cache holds if that is less.")
      ->transform(with_suffix())
      ->transform([](const std::string& text) { return text == "auto" ? "-1" : text; });
  section.value("--seed", engine.seed, "Seeds the requests that bring no seed. Default: random.");
}

}  // namespace troupe
