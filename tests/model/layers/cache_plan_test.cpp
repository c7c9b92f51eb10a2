#include "model/layers/cache_plan.hpp"

#include <map>

#include "tests/model/tiny_model.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

using GroupKind = CacheGroup::Kind;

CachePlan plan_of(const std::string& config, int max_positions = 16'384) {
  return plan_cache(parse_model_config(config), {}, {16, max_positions, DType::f16});
}

/// Whether runs of bytes, each in a column of blocks, lie apart and within their blocks.
class Occupancy {
 public:
  explicit Occupancy(std::int64_t block_bytes, int width)
      : block_bytes_(block_bytes), width_(width) {}

  void take(CachePlace place, std::int64_t bytes) {
    REQUIRE(place.offset % cache_alignment == 0);
    REQUIRE(place.offset + bytes <= block_bytes_);
    REQUIRE(place.column < width_);
    const std::int64_t first = place.column * block_bytes_ + place.offset;
    const auto next = ends_.upper_bound(first);
    REQUIRE((next == ends_.end() || next->second >= first + bytes));
    ends_[first + bytes] = first;
  }

 private:
  std::int64_t block_bytes_;
  int width_;
  std::map<std::int64_t, std::int64_t> ends_;  ///< Each run's start, by its end.
};

}  // namespace

TEST_CASE("where all layers are alike, a block spans them all") {
  const CachePlan plan = plan_of(R"({"model_type": "llama", "num_key_value_heads": 8})");
  CHECK(plan.groups == CacheGroups{{GroupKind::full, 1}});
  CHECK(plan.shape.block_bytes == 32 * 2 * 8 * 128 * 16 * 2);
}

TEST_CASE("a window that is as long as the context is full attention") {
  const std::string mistral = R"({"model_type": "mistral"})";
  CHECK(plan_of(mistral, 4097).groups == CacheGroups{{GroupKind::window, 1, 4096}});
  CHECK(plan_of(mistral, 4096).groups == CacheGroups{{GroupKind::full, 1}});
}

TEST_CASE("Gemma 4's unlike layers fill blocks of one size, and shared ones take no room") {
  // Of the first 24 layers, 4 are full with heads of 512, and 20 slide with heads of 256.
  const CachePlan plan = plan_of(R"({"model_type": "gemma4_text", "num_hidden_layers": 42,
      "num_key_value_heads": 2, "num_kv_shared_layers": 18})");
  CHECK(plan.groups == CacheGroups{{GroupKind::full, 2}, {GroupKind::window, 5, 512}});
  CHECK(plan.shape.block_bytes == 2 * 2 * 2 * 512 * 16 * 2);
  CHECK(plan.shape.kv_layers.at(41).place.column == plan.shape.kv_layers.at(23).place.column);
  CHECK(plan.shape.kv_layers.at(40).place.offset == plan.shape.kv_layers.at(22).place.offset);
}

TEST_CASE("Qwen3.5's state takes the blocks that its bytes need, to within a sixteenth") {
  const CachePlan plan = plan_of(R"({"model_type": "qwen3_5_text"})");
  REQUIRE(plan.groups.size() == 2);
  CHECK(plan.groups[0] == CacheGroup{GroupKind::full, 1});
  CHECK(plan.shape.block_bytes == 8 * 2 * 4 * 256 * 16 * 2);
  const double bytes = 24 * (32 * 128 * 128 + 3 * (2 * 16 + 32) * 128) * 4;
  CHECK(plan.groups[1].kind == GroupKind::state);
  CHECK(plan.groups[1].width * plan.shape.block_bytes >= bytes);
  CHECK(plan.groups[1].width * plan.shape.block_bytes <= bytes * 17 / 16);
}

TEST_CASE("latent attention caches the latent and one rotating key, once") {
  CHECK(plan_of(R"({"model_type": "deepseek_v3"})").shape.block_bytes == 61 * (512 + 64) * 16 * 2);
}

TEST_CASE("no two layers share a byte, in any family") {
  const std::string name = GENERATE(from_range(tiny_models));
  const Shard shard{0, GENERATE(1, 2)};
  CAPTURE(name, shard.size);
  const CacheShape shape = plan_cache(TinyModel(name).config, shard, {16, 128, DType::f16}).shape;
  Occupancy row(shape.block_bytes, shape.table.row_width);
  for (const KvLayer& layer : shape.kv_layers) {
    if (layer.shape.kind != KvKind::shared) row.take(layer.place, layer.shape.kv_width() * 16 * 2);
  }
  Occupancy state(shape.block_bytes, shape.table.state_width);
  for (const StateLayer& layer : shape.state_layers) {
    for (int unit = 0; unit < layer.num_units; ++unit)
      state.take(layer.place_of(unit, shape.block_bytes), layer.unit_bytes);
  }
}

TEST_CASE("a model with no attention is refused") {
  CHECK_THROWS_WITH(plan_of(R"({"model_type": "lfm2", "full_attn_idxs": []})"),
                    contains("no attention layer"));
}

TEST_CASE("ranks that would cut a group of recurrent heads are refused") {
  CHECK_THROWS_WITH(require_divisible(TinyModel("nemotron_h").config, 4),
                    contains("2 groups of recurrent heads; the sizes that do are 1, 2"));
}

}  // namespace troupe::test
