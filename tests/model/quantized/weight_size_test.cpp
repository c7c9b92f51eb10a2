#include "model/checkpoint/weight_size.hpp"

#include "tests/model/quantized/written_checkpoint.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// 768 bytes of codes, 256 floats in the embedding and in the head, and two tensors that go unread.
const WrittenCheckpoint sized_checkpoint{
    R"({"quant_method": "fp8"})",
    {{"model.layers.0.up", of_bytes("F8_E4M3", {3, 8, 32}, {0})},
     {"model.layers.0.up_scale", of_floats({3}, {1})},
     {"model.embed_tokens.weight", of_floats({8, 32}, {1})},
     {"lm_head.weight", of_floats({8, 32}, {1})},
     {"model.layers.1.up", of_floats({100}, {1})},
     {"model.visual.up", of_floats({100}, {1})}}};

const ModelConfig sized_config{.names = {.unused = {"1."}}};

}  // namespace

TEST_CASE("the least size counts codes as they are stored, and plain tensors as they will be") {
  const auto weights = sized_checkpoint.open();
  CHECK(least_weight_bytes(*weights, sized_config, {}, "") == 768 + 512 * 4);
  CHECK(least_weight_bytes(*weights, sized_config, DType::bf16, "fp8") == 768 + 512 * 2);
  CHECK(least_weight_bytes(*weights, sized_config, DType::f32, "int8") == 768 + 512);
  CHECK(least_weight_bytes(*weights, sized_config, {}, "int4") == 768 + 512 / 2);
  ModelConfig tied = sized_config;
  tied.tied_embeddings = true;
  CHECK(least_weight_bytes(*weights, tied, {}, "") == 768 + 256 * 4);
}

TEST_CASE("progress moves with each matrix of a stack, and stops at the total") {
  const auto weights = sized_checkpoint.open();
  CountedWeights counted(*weights, sized_config);
  std::vector<std::int64_t> reports;
  counted.on_progress = [&](std::int64_t bytes) { reports.push_back(bytes); };
  for (int index = 0; index < 3; ++index) counted.matrix_at("model.layers.0.up", {3, 8, 32}, index);
  counted.transposed_at("model.embed_tokens.weight", {8, 32}, 0);
  counted.matrix("lm_head.weight", 8, 32);
  counted.matrix("lm_head.weight", 8, 32);
  CHECK(reports == std::vector<std::int64_t>{256, 512, 768, 1792, 2816, 2816});
  CHECK(counted.total_bytes() == 2816);
}

}  // namespace troupe::test
