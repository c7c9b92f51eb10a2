#include "tools/cli/serve_flags.hpp"

#include <cstdlib>

#include "actors/setup/option_checks.hpp"
#include "cpu/runtime/host_limits.hpp"
#include "tools/cli/config_flag.hpp"
#include "tools/cli/flag_section.hpp"
#include "tools/cli/memory_defaults.hpp"
#include "tools/cli/vllm_flags.hpp"

namespace troupe {
namespace {

/// Takes an element of a JSON list, which is how vLLM is given origins, or a plain one.
CLI::Validator as_origin() {
  const auto check = [](std::string& text) -> std::string {
    const char* padding = "\" \t\r\n";
    text.erase(text.find_last_not_of(padding) + 1).erase(0, text.find_first_not_of(padding));
    const std::size_t scheme_end = text.find("://");
    const bool is_origin = scheme_end != std::string::npos && scheme_end + 3 < text.size() &&
                           text.find('/', scheme_end + 3) == std::string::npos &&
                           text.find_first_of("*,' ") == std::string::npos;
    if (is_origin || text == "*" || text.empty()) return "";
    return "must be * or a scheme and a host with no path, such as https://example.com; got " +
           text;
  };
  return {check, ""};
}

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

void add_engine_flags(Section section, EngineOptions& engine) {
  section.value("--device", engine.device,
                "cpu, cuda, or auto, which takes CUDA if the driver sees a GPU.");
  section.value("--gpu-memory-utilization", engine.gpu_memory_utilization,
                "The share of each GPU's memory to fill; the KV cache gets what the model leaves.");
  section.flag("--enforce-eager", engine.enforce_eager, "Replay no CUDA graphs.");
  section.value("--threads", engine.threads,
                "Compute threads, shared among the ranks; 0 takes the cores that affinity and the "
                "cgroup allow.");
  section.value("--tensor-parallel-size", engine.tensor_parallel_size,
                "The ranks that share each layer's heads and MLP columns.");
  section.value("--data-parallel-size", engine.data_parallel_size,
                "Replicas of the model, each with its own scheduler and KV cache.");
  section.value("--max-num-seqs", engine.max_num_seqs,
                "The most choices that run at once on a replica.");
  section
      .value("--max-num-batched-tokens", engine.max_num_batched_tokens,
             "The most tokens in a step. A step takes fewer if they would stall streams. "
             "Default: 512 on the CPU, 2048 on a GPU.")
      ->transform(with_suffix());
  section.value("--long-prefill-token-threshold", engine.long_prefill_token_threshold,
                "The most tokens of one prompt in a step, unless it is alone; 0 is no limit.");
  section.value("--block-size", engine.block_size, "Tokens in a KV block; a multiple of 16.");
  section.value("--kv-cache-dtype", engine.kv_cache_dtype,
                "On the CPU, float16 or float32; auto is float16 unless --dtype is float32. On a "
                "GPU, the same as --dtype.");
  section
      .value("--kv-cache-memory-bytes", engine.kv_cache_memory_bytes,
             "The size of each rank's KV cache. Default on the CPU: 4G in all, or half of the free "
             "memory if that is less.")
      ->transform(with_suffix());
  section.value(
      "--num-gpu-blocks-override", engine.num_gpu_blocks_override,
      "The KV cache's size, in runs of --block-size tokens. Recurrent state comes out of it too.");
  section.flag("--enable-prefix-caching", engine.enable_prefix_caching,
               "Reuse the KV of earlier requests' prefixes.");
  section.value("--admission-policy", engine.admission_policy,
                "forecast admits a request once the KV cache is predicted to hold it to its end; "
                "optimistic admits whatever fits now, and preempts if that was too much.");
  section.value("--scheduling-policy", engine.scheduling_policy,
                "fcfs serves requests in order of arrival; priority, by their priority field, "
                "lowest first.");
  section.time<std::chrono::seconds>(
      "--step-timeout", engine.step_timeout,
      "Seconds after which a step counts as stalled and the server exits.");
}

void add_server_flags(Section section, ServeOptions& options) {
  section.value("--host", options.http.host,
                "The address to listen on; 0.0.0.0 serves other machines.");
  section.value("--port", options.http.port, "The port to listen on; 0 takes a free one.");
  section
      .value("--api-key", options.api.api_keys,
             "Keys, one of which a client must send as a bearer token. Default: VLLM_API_KEY, or "
             "none is needed.")
      ->default_str("");
  section
      .value("--ssl-certfile", options.http.ssl_certfile,
             "Serve HTTPS with this PEM certificate, which its chain may follow.")
      ->type_name("FILE");
  section
      .value("--ssl-keyfile", options.http.ssl_keyfile,
             "The certificate's PEM key. Default: in the certificate's file.")
      ->type_name("FILE");
  section
      .value_or_empty(
          "--allowed-origins", options.api.cors.allowed_origins,
          "Origins whose pages may call the API from a browser, such as https://example.com, or "
          "* for any. A JSON list works too. Default: none.")
      ->default_str("")
      ->transform(as_origin());
  section.flag("--allow-credentials", options.api.cors.allow_credentials,
               "Let those pages send cookies.");
  section.time<std::chrono::seconds>(
      "--sse-keep-alive-interval", options.http.sse_keep_alive_interval,
      "Seconds of silence after which a stream gets a comment, so that proxies keep it open; 0 "
      "sends none.");
  section.time<std::chrono::seconds>(
      "--shutdown-timeout", options.shutdown_timeout,
      "Seconds that requests in flight get after SIGTERM or SIGINT.");
  section.flag("--exit-on-stdin-close", options.exit_on_stdin_close,
               "Exit at once when standard input closes, as a pipe does when its parent dies.");
  section.value("--log-level", options.log_level, "The least severe lines to log.")
      ->transform(
          CLI::IsMember({"debug", "info", "warning", "error", "critical"}, CLI::ignore_case));
  section
      .one_of("--log-format", options.log_format,
              {{"text", LogFormat::text}, {"json", LogFormat::json}},
              "json writes each line as an object with time, level and message, and a request's "
              "figures as fields.")
      ->default_str("text");
}

/// The names are too many for one line of the help, so they go in its text.
template <class Syntax>
void add_parser_flag(Section section, const std::string& flag, std::optional<const Syntax*>& target,
                     std::span<const Syntax> syntaxes, std::string help) {
  std::map<std::string, std::optional<const Syntax*>> named{{"none", nullptr}};
  for (const Syntax& syntax : syntaxes) {
    for (const std::string_view name : syntax.names) {
      named.emplace(name, &syntax);
      help.append(" ").append(name).append(",");
    }
  }
  section.one_of(flag, target, named, help + " or none. Default: what the chat template shows.")
      ->get_validator(0)
      ->description("");
}

void add_chat_flags(Section section, ChatFlags& chat) {
  add_parser_flag(section, "--tool-call-parser", chat.calls, call_syntaxes(),
                  "How the model writes tool calls:");
  section.flag("--enable-auto-tool-choice", chat.enable_auto_tool_choice,
               "Let the model decide whether to call a tool (tool_choice auto). It is on anyway "
               "where the parser is picked from the chat template.");
  add_parser_flag(section, "--reasoning-parser", chat.reasoning, reasoning_syntaxes(),
                  "How the model marks its reasoning, which is given apart from the content:");
}

void add_metrics_flags(Section section, ServeOptions& options) {
  EngineOptions& engine = options.engine;
  section.flag("--enable-per-request-metrics", options.api.per_request_metrics,
               "Put a metrics object in each reply.");
  section.flag("--enable-prompt-tokens-details", options.api.prompt_tokens_details,
               "Tell clients how many of their prompt's tokens were cached.");
  section.flag("--legacy-metrics", engine.legacy_metrics,
               "Also export the names that vLLM has dropped.");
  section.value("--custom-histogram-buckets", engine.custom_histogram_buckets,
                R"(Other bounds for vLLM's histograms, such as {"request_latency": [1, 5, 30]}.)");
  section.flag("--kv-cache-metrics", engine.kv_cache_metrics,
               "Export how long KV blocks stay cached, and how soon they are used again.");
  section.value("--kv-cache-metrics-sample", engine.kv_cache_metrics_sample,
                "The share of the blocks that those metrics follow.");
  section.flag("--enable-mfu-metrics", engine.enable_mfu_metrics,
               "Estimate the arithmetic and the memory traffic of each step.");
  section.time<std::chrono::milliseconds>("--slo-ttft-ms", engine.slo_ttft,
                                          "The objective for arrival to first token.");
  section.time<std::chrono::milliseconds>("--slo-tpot-ms", engine.slo_tpot,
                                          "The objective for the mean time between tokens.");
  section
      .value("--stat-logger", engine.stat_loggers,
             "jsonl:PATH appends each step and request to a file as a line of JSON; exec:COMMAND "
             "pipes the lines to a command. May be repeated.")
      ->default_str("")
      ->allow_extra_args(false);
  section.value("--otlp-traces-endpoint", engine.otlp_traces_endpoint,
                "An OpenTelemetry collector's HTTP address, to get a trace of each request.");
  section.flag("--disable-log-stats", engine.disable_log_stats, "Log no summary line every 10 s.");
}

void add_limit_flags(Section section, ServeOptions& options) {
  RequestLimits& limits = options.engine.limits;
  section.value("--max-num-queued-reqs", options.engine.max_num_queued_reqs,
                "Queued choices; past it, 503.");
  section
      .value("--max-num-queued-tokens", options.engine.max_num_queued_tokens,
             "Prompt tokens in the queue; past it, 503.")
      ->transform(with_suffix());
  section.time<std::chrono::seconds>(
      "--max-queue-time", options.engine.max_queue_time,
      "Seconds that a request may wait to start; past it, 503. Default: no limit.");
  section.value("--max-choices", limits.max_choices, "Prompts times n in a request.");
  section.value("--max-nesting", limits.max_nesting,
                "Levels in a request's JSON, in a schema, in a pattern and in the chat template.");
  section.value("--max-logprobs", limits.max_logprobs,
                "Alternatives for each token; -1 allows all.");
  section
      .value("--max-prompt-logprobs", limits.max_prompt_logprobs,
             "Prompt tokens times n times (alternatives + 1) in a reply.")
      ->transform(with_suffix());
  section.value("--max-stop-strings", limits.max_stop_strings, "Stop strings in a request.");
  section
      .value("--max-stop-string-bytes", limits.max_stop_string_bytes,
             "The length of a stop string.")
      ->transform(with_suffix());
  section.value("--max-stop-token-ids", limits.max_stop_token_ids, "Stop tokens in a request.");
  section.value("--max-logit-biases", limits.max_logit_biases, "Tokens in a request's logit_bias.");
  section.value("--max-body-bytes", options.http.max_body_bytes, "A request's body; past it, 413.")
      ->transform(with_suffix())
      ->check(between(1));
  section
      .value("--max-header-bytes", options.http.max_header_bytes,
             "A request's headers; past it, 431.")
      ->transform(with_suffix())
      ->check(between(1));
  section
      .value("--max-buffered-bytes", options.http.max_buffered_bytes,
             "The bodies, replies and unread streams that requests in flight hold together; past "
             "it, those that hold the most get 503 or are cut off. The default is lower if under 8 "
             "GiB is free.")
      ->transform(with_suffix())
      ->check(between(1));
  section
      .value("--max-working-bytes", options.engine.max_working_bytes,
             "The memory to parse one request, and again to render, tokenize and compile it; past "
             "it, 400. The default is lower if under 16 GiB is free.")
      ->transform(with_suffix())
      ->check(between(1 << 20));
  section
      .value("--max-connections", options.http.max_connections,
             "Open connections; past it, 503. 0 allows as many as ulimit -Hn.")
      ->check(between(0));
  section
      .value("--max-unread-bytes", options.http.max_unread_bytes,
             "Stream output that a client may leave unread before it is cut off.")
      ->transform(with_suffix())
      ->check(between(1));
  section
      .time<std::chrono::seconds>("--client-timeout", options.http.client_timeout,
                                  "Seconds that a client has to send a request, or may stay idle.")
      ->check(between(0.001));
}

/// CLI11 takes whatever follows for a value, so `--api-key $UNSET --enforce-eager` would set a key.
void refuse_flags_as_values(const CLI::App& command) {
  for (const CLI::Option* option : command.parse_order()) {
    for (const std::string& value : option->results()) {
      const std::string name = value.substr(0, value.find('='));
      if (!name.starts_with("--") || command.get_option_no_throw(name) == nullptr) continue;
      throw CLI::ValidationError(
          fmt::format("--{} needs a value, but {} follows it", option->get_lnames().front(), name));
    }
  }
}

void fit_defaults_to_memory(const CLI::App& command, ServeOptions& options) {
  const std::optional<std::int64_t> free_bytes = cpu::available_memory_bytes();
  const auto fit = [&](const char* flag, std::int64_t& limit_bytes) {
    if (free_bytes && command.count(flag) == 0)
      limit_bytes = fit_to_memory(limit_bytes, *free_bytes);
  };
  fit("--max-buffered-bytes", options.http.max_buffered_bytes);
  fit("--max-working-bytes", options.engine.max_working_bytes);
}

/// What CLI11 cannot check flag by flag.
void finish_parsing(const CLI::App& command, ServeOptions& options) {
  refuse_flags_as_values(command);
  for (const std::string& extra : command.remaining()) {
    if (extra == "--") continue;
    throw CLI::ValidationError(fmt::format(
        "troupe serve does not take {}; it takes one model, and the flags that --help lists",
        extra.substr(0, extra.find('='))));
  }
  if (options.engine.max_model_len == -1) options.engine.max_model_len.reset();
  fit_defaults_to_memory(command, options);
  std::erase(options.api.cors.allowed_origins, std::string());
  const char* key = std::getenv("VLLM_API_KEY");
  if (options.api.api_keys.empty() && key != nullptr && *key != '\0') options.api.api_keys = {key};
  try {
    check_options(options.engine);
  } catch (const SetupError& error) {
    throw CLI::ValidationError(error.what());
  }
}

}  // namespace

void add_serve_flags(CLI::App& command, ServeOptions& options) {
  command.option_defaults()->take_last();
  command.allow_extras();
  command.footer(
      "Examples:\n"
      "  troupe serve HuggingFaceTB/SmolLM2-135M-Instruct\n"
      "  troupe serve ./my-model --host 0.0.0.0 --api-key KEY --max-model-len 8K\n\n"
      "Flags have vLLM's names, with dashes or underscores. Counts of tokens and bytes\n"
      "take a suffix: 4k is 4,000 and 4K is 4,096; likewise m, M, g and G.");
  command.callback([&command, &options, apply_config = add_config_flag(command)] {
    apply_config();
    finish_parsing(command, options);
  });
  add_model_flags({command, "Model"}, options);
  add_server_flags({command, "Server"}, options);
  add_chat_flags({command, "Tools and reasoning"}, options.api.chat_flags);
  add_engine_flags({command, "Engine"}, options.engine);
  add_metrics_flags({command, "Metrics"}, options);
  add_limit_flags({command, "Limits"}, options);
  add_vllm_flags(command, options.ignored_flags);
}

}  // namespace troupe
