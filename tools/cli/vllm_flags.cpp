#include "tools/cli/vllm_flags.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <string_view>
#include <utility>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "tools/cli/json_flags.hpp"

namespace troupe {
namespace {

/// They tune vLLM's own machinery or logs, or turn on something that Troupe always does.
constexpr std::array harmless_switches{"async-scheduling",
                                       "disable-cascade-attn",
                                       "disable-custom-all-reduce",
                                       "disable-fastapi-docs",
                                       "disable-frontend-multiprocessing",
                                       "disable-hybrid-kv-cache-manager",
                                       "disable-log-requests",
                                       "disable-uvicorn-access-log",
                                       "enable-chunked-prefill",
                                       "enable-expert-parallel",
                                       "enable-log-outputs",
                                       "enable-log-requests",
                                       "enable-scale-out",
                                       "enable-server-load-tracking",
                                       "enable-sleep-mode",
                                       "enable-tokenizer-info-endpoint",
                                       "fully-sharded-loras",
                                       "language-model-only",
                                       "log-error-stack",
                                       "trust-remote-code",
                                       "use-tqdm-on-load"};

constexpr std::array harmless_values{"api-server-count",
                                     "attention-backend",
                                     "code-revision",
                                     "collect-detailed-traces",
                                     "compilation-config",
                                     "cpu-offload-gb",
                                     "disable-access-log-for-endpoints",
                                     "distributed-executor-backend",
                                     "guided-decoding-backend",
                                     "limit-mm-per-prompt",
                                     "lora-dtype",
                                     "max-cpu-loras",
                                     "max-cudagraph-capture-size",
                                     "max-log-len",
                                     "max-parallel-loading-workers",
                                     "max-seq-len-to-capture",
                                     "mm-processor-cache-gb",
                                     "optimization-level",
                                     "performance-mode",
                                     "prefix-caching-hash-algo",
                                     "safetensors-load-strategy",
                                     "show-hidden-metrics-for-version",
                                     "stream-interval",
                                     "swap-space",
                                     "uvicorn-log-level",
                                     "weight-transfer-config"};

constexpr std::array harmless_lists{"cudagraph-capture-sizes", "ignore-patterns"};

/// Harmless with the values that say what Troupe does anyway.
const std::map<std::string, std::vector<std::string>>& fixed_values() {
  static const std::map<std::string, std::vector<std::string>> values{
      {"allowed-headers", {R"(["*"])", "*"}},
      {"allowed-methods", {R"(["*"])", "*"}},
      {"chat-template-content-format", {"auto", "string"}},
      {"config-format", {"auto", "hf"}},
      {"model-impl", {"auto", "vllm"}},
      {"nnodes", {"1"}},
      {"pipeline-parallel-size", {"1"}},
      {"response-role", {"assistant"}},
      {"ssl-cert-reqs", {"0"}},
      {"task", {"auto", "generate"}},
      {"tokenizer-mode", {"auto", "hf"}}};
  return values;
}

struct Refusal {
  const char* name;
  const char* advice;
};

constexpr std::array refused_switches{
    Refusal{"enable-ssl-refresh", "restart the server to change its certificate"},
    Refusal{"trust-request-chat-template", "give the template with --chat-template"}};

constexpr std::array refused_values{
    Refusal{"ssl-ca-certs", "check clients' certificates in a proxy"},
    Refusal{"tokenizer-revision", "give --tokenizer a folder"}};

using Values = std::vector<std::string>;

/// Each of these two adds a flag that the help text leaves out.
void add_switch(CLI::App& command, const std::string& name,
                const std::function<void(bool)>& on_given) {
  const auto callback = [on_given](std::int64_t count) { on_given(count > 0); };
  command.add_flag_function(fmt::format("--{0},!--no-{0}", name), callback)->take_last()->group("");
}

CLI::Option* add_values(CLI::App& command, const std::string& name,
                        const std::function<void(const Values&)>& on_given) {
  return command.add_option_function<Values>("--" + name, on_given)
      ->allow_extra_args(false)
      ->group("");
}

std::string complaint_of(const Refusal& refusal) {
  return fmt::format("--{} is not supported; {}", refusal.name, refusal.advice);
}

/// Empty if every value is supported.
std::string complaint_of(const std::string& name, const Values& given) {
  const Values& supported = fixed_values().at(name);
  for (const std::string& value : given) {
    if (std::ranges::count(supported, value) > 0) continue;
    return fmt::format("--{} {} is not supported; it can only be {}", name, value,
                       fmt::join(supported, " or "));
  }
  return "";
}

std::string long_name(std::string name) {
  static const std::map<std::string, std::string> long_names{
      {"-asc", "--api-server-count"},      {"-cc", "--compilation-config"},
      {"-dp", "--data-parallel-size"},     {"-ep", "--enable-expert-parallel"},
      {"-pp", "--pipeline-parallel-size"}, {"-sc", "--speculative-config"},
      {"-tp", "--tensor-parallel-size"},   {"-O0", "--optimization-level=0"},
      {"-O1", "--optimization-level=1"},   {"-O2", "--optimization-level=2"},
      {"-O3", "--optimization-level=3"}};
  if (name.starts_with("--")) std::ranges::replace(name, '_', '-');
  const auto found = long_names.find(name);
  return found != long_names.end() ? found->second : name;
}

}  // namespace

void respell_flags(std::span<char*> arguments) {
  static std::deque<std::string> respelled;
  std::string_view previous;
  std::string path;  // Of a dotted name whose value is the next argument.
  for (char*& argument : arguments) {
    std::string text = argument;
    const std::size_t sign = std::min(text.find('='), text.size());
    const std::size_t dot = std::min(text.find('.'), sign);
    const std::string name = long_name(text.substr(0, dot));
    if (!path.empty()) {
      text = json_at_path(std::exchange(path, {}), text);
    } else if (dot == sign || !name.starts_with("--")) {
      text.replace(0, dot, name);
    } else if (sign < text.size()) {
      text = fmt::format("{}={}", name,
                         json_at_path(text.substr(dot + 1, sign - dot - 1), text.substr(sign + 1)));
    } else {
      path = std::exchange(text, name).substr(dot + 1);
    }
    // CLI11 finds no value in [], and would take the next argument for one. It finds one in [ ].
    if (text == "--allowed-origins=[]" || (previous == "--allowed-origins" && text == "[]")) {
      text.back() = ' ';
      text.push_back(']');
    }
    argument = respelled.emplace_back(std::move(text)).data();
    previous = argument;
  }
}

void add_vllm_flags(CLI::App& command, std::vector<std::string>& ignored,
                    std::vector<std::string>& complaints) {
  const auto note = [&ignored](const std::string& name) {
    return [&ignored, name](const auto&) { ignored.push_back("--" + name); };
  };
  for (const char* name : harmless_switches) add_switch(command, name, note(name));
  for (const char* name : harmless_values) add_values(command, name, note(name));
  for (const char* name : harmless_lists) add_values(command, name, note(name))->allow_extra_args();
  for (const auto& fixed : fixed_values()) {
    add_values(command, fixed.first, [name = fixed.first, note, &complaints](const Values& given) {
      if (std::string complaint = complaint_of(name, given); !complaint.empty())
        complaints.push_back(std::move(complaint));
      note(name)(given);
    });
  }
  for (const Refusal& refusal : refused_switches) {
    add_switch(command, refusal.name, [refusal, &complaints](bool is_on) {
      if (is_on) complaints.push_back(complaint_of(refusal));
    });
  }
  for (const Refusal& refusal : refused_values) {
    add_values(command, refusal.name, [refusal, &complaints](const Values&) {
      complaints.push_back(complaint_of(refusal));
    });
  }
}

}  // namespace troupe
