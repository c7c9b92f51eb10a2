#include "tools/serve_flags.hpp"

#include <CLI/CLI.hpp>
#include <fmt/core.h>

namespace troupe {
namespace {

/// Adds flags under one heading of the help text.
class Section {
 public:
  Section(CLI::App& command, std::string heading)
      : command_(command), heading_(std::move(heading)) {}

  template <class Value>
  CLI::Option* value(const std::string& name, Value& target, const std::string& help) {
    return command_.add_option(name, target, help)->capture_default_str()->group(heading_);
  }

  /// A switch that is on by default, with its --no- form.
  void toggle(const std::string& name, bool& target, const std::string& help) {
    command_.add_flag(fmt::format("--{0},!--no-{0}", name), target, help + " On by default.")
        ->group(heading_);
  }

  /// A switch that is off by default.
  CLI::Option* flag(const std::string& name, bool& target, const std::string& help) {
    return command_.add_flag(name, target, help)->group(heading_);
  }

  /// An enumeration, given by name.
  template <class Value>
  CLI::Option* one_of(const std::string& name, Value& target,
                      const std::map<std::string, Value>& values, const std::string& help) {
    const auto set = [&target, values](const std::string& given) { target = values.at(given); };
    return command_.add_option_function<std::string>(name, set, help)
        ->check(CLI::IsMember(values))
        ->group(heading_);
  }

  /// `Target` is a Duration or an optional one, and `Unit` is what the number counts.
  template <class Unit, class Target>
  CLI::Option* time(const std::string& name, Target& target, const std::string& help) {
    using Number = std::chrono::duration<double, typename Unit::period>;
    const auto set = [&target](double count) {
      target = std::chrono::round<Duration>(Number(count));
    };
    CLI::Option* option = command_.add_option_function<double>(name, set, help)->group(heading_);
    if (const std::optional<Duration> initial = target)
      option->default_str(fmt::format("{}", Number(*initial).count()));
    const auto in_range = [](const std::string& text) {
      const double count = std::strtod(text.c_str(), nullptr);
      return count >= 0 && count <= 1e9 ? "" : "must be between 0 and 1e9, got " + text;
    };
    return option->check(in_range);
  }

 private:
  CLI::App& command_;
  std::string heading_;
};

/// vLLM's suffixes: 4k is 4,000 and 4K is 4,096.
CLI::Validator with_suffix() {
  const std::map<std::string, std::int64_t> units{{"k", 1'000},         {"K", 1 << 10},
                                                  {"m", 1'000'000},     {"M", 1 << 20},
                                                  {"g", 1'000'000'000}, {"G", 1 << 30}};
  return CLI::AsNumberWithUnit(units, CLI::AsNumberWithUnit::CASE_SENSITIVE, "k|K|m|M|g|G")
      .description("");
}

void add_model_flags(Section section, ServeOptions& options) {
  EngineOptions& engine = options.engine;
  section
      .value("MODEL,--model", engine.model, "A checkpoint's folder, or its name on huggingface.co.")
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
                "auto, safetensors, or dummy for random weights.");
  section.value("--dtype", engine.dtype,
                "The weights' type: auto (the checkpoint's), float32, float16 or bfloat16.");
  section.value("-q,--quantization", engine.quantization,
                "int8 stores any checkpoint's matrices in 8 bits as it loads. CPU only.");
  section
      .value("--max-model-len", engine.max_model_len,
             "The most tokens in a prompt and its output. Default: the model's context.")
      ->transform(with_suffix());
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
             "The most tokens in a step. Fewer keep streams smoother while a long prompt is read. "
             "Default: 512 on the CPU, 2048 on a GPU.")
      ->transform(with_suffix());
  section.value("--block-size", engine.block_size, "Tokens in a KV block; a multiple of 16.");
  section.value("--kv-cache-dtype", engine.kv_cache_dtype,
                "On the CPU, float16 or float32; auto is float16 unless --dtype is float32. On a "
                "GPU, the same as --dtype.");
  section
      .value("--kv-cache-memory-bytes", engine.kv_cache_memory_bytes,
             "The size of each rank's KV cache. Default on the CPU: 4G in all, or half of the free "
             "memory if that is less.")
      ->transform(with_suffix());
  section.value("--num-gpu-blocks-override", engine.num_gpu_blocks_override,
                "The KV cache's size in blocks, on any device.");
  section.toggle("enable-prefix-caching", engine.enable_prefix_caching,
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
      .value("--api-key", options.api.api_keys, "Keys that clients must send as a bearer token.")
      ->default_str("")
      ->envname("VLLM_API_KEY");
  section.time<std::chrono::seconds>(
      "--shutdown-timeout", options.shutdown_timeout,
      "Seconds that requests in flight get after SIGTERM or SIGINT.");
  section.flag("--exit-on-stdin-close", options.exit_on_stdin_close,
               "Exit at once when standard input closes, as a pipe does when its parent dies.");
  section.value("--log-level", options.log_level, "The least severe lines to log.")
      ->transform(
          CLI::IsMember({"debug", "info", "warning", "error", "critical"}, CLI::ignore_case));
}

void add_chat_flags(Section section, ChatOptions& chat) {
  CLI::Option* parser = section.one_of(
      "--tool-call-parser", chat.tool_format,
      {{"hermes", ToolFormat::hermes}, {"llama3_json", ToolFormat::llama3_json}},
      "How the model writes tool calls: hermes (Hermes, Qwen) or llama3_json (Llama 3.1 to 3.3).");
  section
      .flag("--enable-auto-tool-choice", chat.enable_auto_tool_choice,
            "Let the model decide whether to call a tool (tool_choice auto).")
      ->needs(parser);
  section.one_of("--reasoning-parser", chat.reasoning_format,
                 {{"deepseek_r1", ReasoningFormat::deepseek_r1}, {"qwen3", ReasoningFormat::qwen3}},
                 "Give the text before </think> as a message's reasoning, apart from its content.");
}

void add_metrics_flags(Section section, ServeOptions& options) {
  EngineOptions& engine = options.engine;
  section.toggle("enable-per-request-metrics", options.api.per_request_metrics,
                 "Put a metrics object in each reply.");
  section.toggle("legacy-metrics", engine.legacy_metrics,
                 "Also export the names that vLLM has dropped.");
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
  section.value("--max-logprobs", limits.max_logprobs,
                "Alternatives for each token; -1 allows all.");
  section.value("--max-prompt-logprobs", limits.max_prompt_logprobs,
                "Prompt tokens times n times (alternatives + 1) in a reply.");
  section.value("--max-stop-strings", limits.max_stop_strings, "Stop strings in a request.");
  section.value("--max-stop-string-bytes", limits.max_stop_string_bytes,
                "The length of a stop string.");
  section.value("--max-body-bytes", options.http.max_body_bytes, "A request's body; past it, 413.")
      ->transform(with_suffix());
  section
      .value("--max-header-bytes", options.http.max_header_bytes,
             "A request's headers; past it, 431.")
      ->transform(with_suffix());
  section
      .value("--max-unread-bytes", options.http.max_unread_bytes,
             "Stream output that a client may leave unread before it is cut off.")
      ->transform(with_suffix());
  section.time<std::chrono::seconds>("--client-timeout", options.http.client_timeout,
                                     "Seconds that a client has to send a request.");
}

/// vLLM's flags that cannot change a result here, so that a command line can be kept as it is.
void add_ignored_flags(CLI::App& command, ServeOptions& options) {
  const auto note = [&options](const std::string& name) {
    return [&options, name](const auto&) { options.ignored_flags.push_back(name); };
  };
  for (const char* name :
       {"--trust-remote-code", "--enable-chunked-prefill", "--disable-log-requests"}) {
    command.add_flag_function(name, note(name))->group("");
  }
  for (const char* name : {"--swap-space", "--uvicorn-log-level"}) {
    command.add_option_function<std::string>(name, note(name))->group("");
  }
}

}  // namespace

void add_serve_flags(CLI::App& command, ServeOptions& options) {
  add_model_flags({command, "Model"}, options);
  add_server_flags({command, "Server"}, options);
  add_chat_flags({command, "Tools and reasoning"}, options.api.chat);
  add_engine_flags({command, "Engine"}, options.engine);
  add_metrics_flags({command, "Metrics"}, options);
  add_limit_flags({command, "Limits"}, options);
  add_ignored_flags(command, options);
}

}  // namespace troupe
