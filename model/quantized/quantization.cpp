#include "model/quantized/quantization.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/error.hpp"
#include "model/checkpoint/checkpoint_files.hpp"
#include "model/quantized/settings.hpp"

namespace troupe {
namespace {

struct QuantMethod {
  std::string_view name;
  ReadSettings* read;
  std::vector<std::string_view> other_names;

  bool is_called(std::string_view given) const {
    return given == name || std::ranges::count(other_names, given) > 0;
  }
};

/// Most of the other names choose a kernel in vLLM, and not a way to store weights.
const std::vector<QuantMethod>& quant_methods() {
  static const std::vector<QuantMethod> methods{
      {"awq", read_awq_settings, {"awq_marlin", "auto_awq", "moe_wna16"}},
      {"compressed-tensors", read_compressed_tensors_settings, {"compressed_tensors"}},
      {"fp8", read_fp8_settings, {}},
      {"gptq", read_gptq_settings, {"gptq_marlin", "auto_gptq", "moe_wna16"}},
      {"modelopt", read_modelopt_settings, {"modelopt_fp4", "modelopt_mixed"}},
      {"mxfp4", read_mxfp4_settings, {"gpt_oss_mxfp4"}}};
  return methods;
}

std::optional<JsonFields> find_settings(const JsonFields& config) {
  for (const JsonFields& fields : {config, config.object_or_empty("text_config")}) {
    for (const char* key : {"quantization_config", "compression_config"}) {
      if (std::optional<JsonFields> settings = fields.object(key)) return settings;
    }
  }
  return std::nullopt;
}

/// ModelOpt does not always write the method, but it signs its work.
std::string method_in(const JsonFields& settings) {
  const bool is_modelopt = settings.find("quant_method") == nullptr &&
                           (settings.object_or_empty("producer").text("name") == "modelopt" ||
                            settings.object_or_empty("quantization").find("quant_algo") != nullptr);
  return is_modelopt ? "modelopt" : lower_case_setting(settings, "quant_method");
}

}  // namespace

Quantization read_quantization(std::string_view config_json,
                               const std::optional<std::string>& modelopt_json) {
  std::optional<JsonFields> settings = find_settings({config_json, "config.json"});
  if (!settings && modelopt_json) settings.emplace(*modelopt_json, modelopt_config_file);
  if (!settings) return {};
  const std::string given = method_in(*settings);
  std::vector<std::string_view> supported;
  for (const QuantMethod& method : quant_methods()) {
    if (method.is_called(given)) return {std::string(method.name), method.read(*settings)};
    supported.push_back(method.name);
  }
  settings->refuse("quant_method",
                   fmt::format("the supported methods are {}", fmt::join(supported, ", ")));
}

std::vector<std::string_view> quantization_method_names() {
  std::vector<std::string_view> names;
  for (const QuantMethod& method : quant_methods()) names.push_back(method.name);
  return names;
}

bool names_quantization_method(std::string_view flag) {
  return std::ranges::any_of(quant_methods(),
                             [&](const QuantMethod& method) { return method.is_called(flag); });
}

void require_quantization_method(const Quantization& quantization, std::string_view flag) {
  if (!names_quantization_method(flag)) return;
  for (const QuantMethod& method : quant_methods()) {
    if (method.name == quantization.method && method.is_called(flag)) return;
  }
  if (quantization.method.empty()) {
    throw SetupError(fmt::format(
        "--quantization is {0}, but the checkpoint has no quantization_config, and {0} is not made "
        "at load; leave the flag out, or use --quantization int8 on the CPU",
        flag));
  }
  throw SetupError(
      fmt::format("--quantization is {}, but the checkpoint's method is {}; leave the flag out",
                  flag, quantization.method));
}

}  // namespace troupe
