// A reload that has no room beside the weights that serve, as on a GPU.
#include "actors/setup/reloading.hpp"

#include <cstring>
#include <future>

#include <boost/json/value.hpp>

#include "actors/controller.hpp"
#include "actors/engine.hpp"
#include "actors/server_port.hpp"
#include "actors/setup/loading.hpp"
#include "core/support/json.hpp"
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

TEST_CASE("if a reload fails after the old weights have gone, they are loaded again") {
  EngineParts parts = make_scripted_parts({.script = next_letter});
  parts.weight_source.load = [](const std::string& path, const std::function<void()>& make_room,
                                const std::stop_token&) -> LoadedWeights {
    if (make_room) make_room();
    if (path == "bad") throw SetupError("the device is full");
    return {make_scripted_parts({.script = next_letter}).replicas, "fp_scripted"};
  };
  const auto engine = assemble_engine({}, std::move(parts));
  std::promise<FinishReason> outcome;
  std::promise<std::string> refusal;
  engine->submit(request_for(letters(4), 900), {.on_finished = [&](const RequestRecord& record) {
                   outcome.set_value(record.outcome);
                 }});
  Controller& controller = ServerPort(*engine).controller();
  controller.reload("bad", "new", [&](const auto& result) {
    const auto* error = std::get_if<RequestError>(&result);
    refusal.set_value(error != nullptr ? error->what() : "");
  });
  CHECK_THAT(refusal.get_future().get(), contains("the device is full"));
  CHECK(outcome.get_future().get() == FinishReason::length);
  CHECK(controller.status().weights->name == "default");
  CHECK_FALSE(controller.status().is_paused);
}

}  // namespace
}  // namespace troupe::test
