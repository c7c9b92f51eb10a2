#include "actors/setup/checkpoint.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "actors/setup/overrides.hpp"
#include "actors/setup/pooling_setup.hpp"
#include "core/error.hpp"
#include "model/checkpoint/checkpoint_files.hpp"
#include "model/hub/hub.hpp"

namespace troupe {
namespace {

Quantization find_quantization(const EngineOptions& options, const ModelFolder& folder,
                               const std::string& config_json) {
  if (options.quantization == "gguf" && folder.packed() == nullptr) {
    throw SetupError(
        "--quantization is gguf, but the model is not a GGUF file; leave the flag out, or name one "
        "as FILE.gguf or REPO:TYPE");
  }
  Quantization quantization =
      read_quantization(config_json, folder.read_if_present(modelopt_config_file));
  require_quantization_method(quantization, options.quantization);
  if (quantization.method.empty()) return quantization;
  spdlog::info("the checkpoint is quantized with {}{}", quantization.method,
               options.load_format == "dummy" ? ", but dummy weights are not" : "");
  return quantization;
}

}  // namespace

ModelFolder locate_checkpoint(const EngineOptions& options, bool with_weights) {
  const std::string& format = options.load_format;
  ModelFolder folder = locate_model(options.model, {.revision = options.revision,
                                                    .cache_dir = options.download_dir,
                                                    .weights = with_weights && format != "dummy",
                                                    .gguf = format == "gguf",
                                                    .token = options.hf_token});
  if (format != "safetensors" || folder.packed() == nullptr) return folder;
  throw SetupError(fmt::format("--load-format is safetensors, but {} is GGUF; leave the flag out",
                               folder.path().string()));
}

Checkpoint read_checkpoint(const EngineOptions& options, const ModelFolder& folder) {
  Checkpoint checkpoint{folder, with_overrides(folder.read("config.json"), "config.json",
                                               options.hf_overrides, "--hf-overrides")};
  try {
    checkpoint.config = read_model_config(options, folder, checkpoint.config_json);
  } catch (const SetupError& error) {
    if (options.hf_overrides.empty()) throw;
    throw SetupError(fmt::format("with --hf-overrides, {}", error.what()));
  }
  checkpoint.quantization = find_quantization(options, folder, checkpoint.config_json);
  return checkpoint;
}

std::unique_ptr<Weights> open_weights(const EngineOptions& options, const Checkpoint& checkpoint,
                                      std::optional<DType> dtype) {
  if (options.load_format == "dummy") return make_random_weights(checkpoint.config, dtype);
  if (const PackedModel* packed = checkpoint.folder.packed()) return packed->open_weights(dtype);
  return open_quantized_safetensors(checkpoint.folder, checkpoint.quantization,
                                    checkpoint.config.dtype, dtype);
}

}  // namespace troupe
