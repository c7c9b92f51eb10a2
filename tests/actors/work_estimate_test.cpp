#include "actors/setup/work_estimate.hpp"

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

/// Each layer has 64 * (64 + 32 + 32 + 64) weights of attention, and 3 * 64 * 96 of MLP.
ModelConfig two_layers(const std::string& fields) {
  return parse_model_config(
      R"({"vocab_size": 100, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2,
          "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, )" +
      fields + "}");
}

constexpr double attention_weights = 2 * 64 * 192;
constexpr double mlp_weights = 2 * 3 * 64 * 96;

TEST_CASE("a step's arithmetic is two operations a weight and row, and four a query and position") {
  const int num_ranks = GENERATE(1, 2);
  const ModelConfig config = two_layers(R"("model_type": "llama")");
  const ModelWork work = estimate_work(config, {.num_ranks = num_ranks, .activation_bytes = 0});
  const EstimatedWork step =
      work.of(StepParts{{.first_position = 10, .num_rows = 3, .num_logits = 1}});
  const double weights = attention_weights + mlp_weights;
  CHECK(step.flops == (3 * 2 * weights + (11 + 12 + 13) * 2 * 4 * 64) / num_ranks + 2 * 6400);
  CHECK(step.read_bytes == 2 * ((weights + 13 * 2 * 64) / num_ranks + 6400));
  CHECK(step.write_bytes == 2.0 * 3 * 2 * 64 / num_ranks + 4 * 100);
  CHECK(!sliding_window_of(config));
}

TEST_CASE("a window bounds the positions that a row reads, and a row uses only its experts") {
  const ModelConfig config = two_layers(
      R"("model_type": "mixtral", "sliding_window": 8, "num_local_experts": 4,
         "num_experts_per_tok": 2)");
  const EstimatedWork step = estimate_work(config, {.activation_bytes = 0})
                                 .of(StepParts{{.first_position = 500, .num_rows = 1}});
  const double weights = attention_weights + 2 * 64 * 4 + 2 * mlp_weights;
  CHECK(step.flops == 2 * weights + 8 * 2 * 4 * 64);
  CHECK(step.read_bytes == 2 * (weights + 8 * 2 * 64));
  CHECK(sliding_window_of(config) == 8);
}

}  // namespace
}  // namespace troupe
