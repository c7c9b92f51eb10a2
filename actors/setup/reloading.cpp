#include "actors/setup/reloading.hpp"

#include <filesystem>
#include <utility>

#include <fmt/format.h>

#include "actors/setup/fingerprint.hpp"
#include "actors/setup/pooling_setup.hpp"
#include "actors/setup/warm_up.hpp"
#include "core/error.hpp"
#include "core/support/json.hpp"
#include "model/checkpoint/weight_size.hpp"
#include "model/device/idle_device.hpp"

namespace troupe {
namespace {

/// Loading onto it reads and checks every tensor, and keeps none.
class ReadingDevice final : public IdleDevice {
 public:
  Stack load_stack(int count, const StackSource& source) override {
    for (int index = 0; index < count; ++index) source(index);
    return {};
  }
};

void check_weights(const ModelConfig& config, const Weights& weights, const RunnerOptions& sizes,
                   const std::stop_token& stop) {
  Devices devices;
  devices.replicas.emplace_back().push_back(std::make_unique<ReadingDevice>());
  load_replicas(devices, config, weights, sizes, stop);
}

/// What is left without how and where the weights are stored.
ModelConfig shape_of(ModelConfig config) {
  config.dtype = {};
  if (!config.pooler) return config;
  for (HeadLayer& layer : config.pooler->head) {
    if (layer.place == HeadLayer::Place::folder) layer.name.clear();
  }
  return config;
}

void require_same_model(const ModelConfig& served, const ModelConfig& other) {
  const auto require_same = [](std::string_view what, const auto& is, const auto& must_be) {
    if (is == must_be) return;
    throw SetupError(
        fmt::format("the checkpoint's {} is {}, but the served model's is {}", what, is, must_be));
  };
  require_same("model_type", other.family, served.family);
  require_same("number of layers", other.num_layers, served.num_layers);
  require_same("hidden size", other.hidden_size, served.hidden_size);
  require_same("vocab_size", other.vocab_size, served.vocab_size);
  require_same("context", other.max_positions, served.max_positions);
  require_same("tie_word_embeddings", other.tied_embeddings, served.tied_embeddings);
  if (shape_of(other).pooler != shape_of(served).pooler)
    throw SetupError("the checkpoint has another pooling or head than the served model");
  if (shape_of(other) == shape_of(served)) return;
  throw SetupError(
      "the checkpoint's config.json gives other layers, ropes or norms than the served model's");
}

EngineOptions options_for(const std::string& path, EngineOptions options) {
  if (!path.empty()) {
    options.model = path;
    options.load_format = "auto";
  }
  // Any other name would be looked for on the hub.
  std::error_code ignored;
  if (options.model.find('\0') == std::string::npos &&
      std::filesystem::exists(options.model, ignored))
    return options;
  throw SetupError(fmt::format("the server has no folder {}", quote(options.model)));
}

LoadedWeights load_again(const ServedModel& served, const DeviceSource& source,
                         const EngineOptions& options, const std::function<void()>& make_room,
                         const std::stop_token& stop) {
  Checkpoint checkpoint = read_checkpoint(options, locate_checkpoint(options, true));
  require_same_model(served.config, checkpoint.config);
  Fingerprint fingerprint(served.digests);
  EngineParts unused;
  add_pooling(checkpoint.config, unused, fingerprint);
  if (options.load_format != "dummy") fingerprint.add_weights(checkpoint.folder);
  const auto weights = open_weights(options, checkpoint, served.weight_dtype);
  const std::int64_t least_bytes =
      least_weight_bytes(*weights, served.config, served.weight_dtype, options.quantization);
  checkpoint.config.dtype =
      served.config.dtype;  // A GPU keeps the type that it chose at the start.

  // A GPU's KV cache has taken all the room. The margin is for what the least size leaves out.
  const auto fits_beside = [&] {
    if (!served.is_on_cpu) return false;
    const auto room_bytes = open_devices(options, checkpoint, source).weight_room_bytes;
    return !room_bytes || *room_bytes >= 2 * least_bytes;
  };
  if (make_room && !fits_beside()) {
    check_weights(checkpoint.config, *weights, served.sizes, stop);
    fingerprint.require_unchanged_weights();
    make_room();
  }
  Devices devices = open_devices(options, checkpoint, source);
  require_room_for_weights(devices, least_bytes);
  std::vector<Ranks> replicas =
      load_replicas(devices, checkpoint.config, *weights, served.sizes, stop);
  if (!served.is_on_cpu) warm_up(replicas, served.sizes, !checkpoint.config.pooler);
  return {std::move(replicas), fingerprint.finish(), *devices.fast_paths};
}

}  // namespace

WeightSource make_weight_source(ServedModel served, DeviceSource devices) {
  const bool is_on_cpu = served.is_on_cpu;
  return {[served = std::move(served), devices = std::move(devices)](
              const std::string& path, const std::function<void()>& make_room,
              const std::stop_token& stop) {
            return load_again(served, devices, options_for(path, served.options), make_room, stop);
          },
          is_on_cpu};
}

}  // namespace troupe
