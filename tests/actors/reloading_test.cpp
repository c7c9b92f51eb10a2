// A reload that has no room beside the weights that serve, as on a GPU.
#include "actors/setup/reloading.hpp"

#include <cstring>
#include <future>
#include <set>

#include <boost/json/value.hpp>

#include "actors/controller.hpp"
#include "actors/engine.hpp"
#include "actors/server_port.hpp"
#include "actors/setup/loading.hpp"
#include "core/support/json.hpp"
#include "model/device/idle_device.hpp"
#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"

namespace troupe::test {
namespace {

TEST_CASE("the old weights go only once the new ones have been read in full") {
  const std::filesystem::path good = fixture("models/qwen3_moe");
  const EngineOptions options{.model = good.string(), .device = "cpu", .threads = 1};
  const WeightSource source = make_weight_source(
      {.options = options,
       .config = read_checkpoint(options, ModelFolder(good)).config,
       .sizes =
           {.max_rows = 8, .max_slots = 1, .max_positions = 32, .num_tokens = 8, .num_blocks = 4},
       .is_on_cpu = false},
      make_devices);
  int num_evictions = 0;
  const auto load = [&](const std::filesystem::path& path) {
    return source.load(path.string(), [&] { ++num_evictions; }, {});
  };

  const ScratchFolder bad;
  std::filesystem::copy(good / "config.json", bad.path());
  std::string bytes = read_file(good / "model.safetensors");
  std::uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, bytes.data(), sizeof header_bytes);
  const auto header = parse_json(std::string_view(bytes).substr(8, header_bytes));
  const auto& expert = header.at("model.layers.0.mlp.experts.1.up_proj.weight");
  // These bytes are NaN in any float type.
  bytes.replace(8 + header_bytes + expert.at("data_offsets").at(0).as_int64(), 4, 4, '\xff');
  write_file(bad.path() / "model.safetensors", bytes);
  CHECK_THROWS_WITH(load(bad.path()), contains("experts.1.up_proj"));
  CHECK(num_evictions == 0);

  CHECK(load(good).replicas.size() == 1);
  CHECK(num_evictions == 1);
}

TEST_CASE("weights that were read from a file as it was cut short are thrown away") {
  // It puts the file back as it was, so that only the failed read tells, as with a failing disk.
  struct CuttingDevice final : IdleDevice {
    Matrix load_matrix(const MatrixSpec& spec) override {
      std::filesystem::resize_file(file, 0);
      first_byte = *spec.parts.front().data;
      write_file(file, content);
      std::filesystem::last_write_time(file, time);
      return {};
    }

    volatile std::byte first_byte{};
    std::filesystem::path file;
    std::string content;
    std::filesystem::file_time_type time;
  };

  const ScratchFolder folder;
  std::filesystem::copy(fixture("models/qwen3"), folder.path());
  auto device = std::make_unique<CuttingDevice>();
  device->file = folder.path() / "model.safetensors";
  device->content = read_file(device->file);
  device->time = std::filesystem::last_write_time(device->file);
  Devices devices;
  devices.replicas.emplace_back().push_back(std::move(device));
  const Checkpoint checkpoint = read_checkpoint({}, ModelFolder(folder.path()));
  const RunnerOptions sizes{
      .max_rows = 8, .max_slots = 1, .max_positions = 32, .num_tokens = 8, .num_blocks = 4};
  CHECK_THROWS_WITH(
      load_replicas(devices, checkpoint.config, *open_weights({}, checkpoint, {}), sizes),
      contains("was cut short"));
}

/// Its old weights go before any others are loaded, and those of `bad_paths` then fail.
std::unique_ptr<Engine> make_crowded_engine(const std::set<std::string>& bad_paths) {
  EngineParts parts = make_scripted_parts({.script = next_letter});
  parts.info.fast_paths = {{"kept", true}, {"gone", true}};
  parts.weight_source.load = [bad_paths](const std::string& path, const auto& make_room,
                                         const std::stop_token&) -> LoadedWeights {
    if (make_room) make_room();
    if (bad_paths.contains(path)) throw SetupError("the device is full");
    return {
        make_scripted_parts({.script = next_letter}).replicas, "fp_scripted", {{"kept", false}}};
  };
  return assemble_engine({}, std::move(parts));
}

/// Empty if it succeeds.
std::string refusal_of_reload(Controller& controller, const std::string& path) {
  const auto refusal = std::make_shared<std::promise<std::string>>();
  std::future<std::string> future = refusal->get_future();
  controller.reload(path, "new", [refusal](const auto& result) {
    const auto* error = std::get_if<RequestError>(&result);
    refusal->set_value(error != nullptr ? error->what() : "");
  });
  return future.get();
}

TEST_CASE("if a reload fails after the old weights have gone, they are loaded again") {
  const bool is_paused = GENERATE(false, true);
  const auto engine = make_crowded_engine({"bad"});
  std::promise<FinishReason> outcome;
  engine->submit(request_for(letters(4), 900), {.on_finished = [&](const RequestRecord& record) {
                   outcome.set_value(record.outcome);
                 }});
  Controller& controller = ServerPort(*engine).controller();
  if (is_paused) controller.pause(PauseMode::keep, true, {});
  CHECK_THAT(refusal_of_reload(controller, "bad"), contains("the device is full"));
  REQUIRE_FALSE(controller.status().asleep.any());
  CHECK(controller.status().is_paused == is_paused);
  if (is_paused) controller.resume({});
  CHECK(outcome.get_future().get() == FinishReason::length);
  CHECK(controller.status().weights->name == "default");
}

TEST_CASE("an engine that can load neither the new weights nor the old sleeps until a reload") {
  const auto engine = make_crowded_engine({"bad", ""});
  Controller& controller = ServerPort(*engine).controller();
  CHECK_THAT(refusal_of_reload(controller, "bad"), contains("the device is full"));
  CHECK(controller.status().asleep.weights);
  CHECK(refusal_of_reload(controller, "good").empty());
  CHECK_FALSE(controller.status().asleep.weights);
}

TEST_CASE("the gauge of fast paths follows a reload") {
  const auto engine = make_crowded_engine({});
  const auto gauge = [&](const std::string& path) {
    return engine->metrics().total("troupe_fast_path_in_use", {{"path", path}}).value;
  };
  CHECK(gauge("kept") == 1);
  CHECK(gauge("gone") == 1);
  CHECK(refusal_of_reload(ServerPort(*engine).controller(), "good").empty());
  CHECK(gauge("kept") == 0);
  CHECK_THROWS_AS(gauge("gone"), std::out_of_range);
}

}  // namespace
}  // namespace troupe::test
