// What the tiny checkpoints do not reach: odd sizes, rare spellings and damage.
#include <cmath>
#include <limits>
#include <random>

#include "model/checkpoint/audited_weights.hpp"
#include "tests/model/quantized/written_checkpoint.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

constexpr std::uint8_t e4m3_one = 0x38;

std::string compressed(const std::string& format, const std::string& weights) {
  return R"({"quant_method": "compressed-tensors", "format": ")" + format +
         R"(", "config_groups": {"a": {"weights": {)" + weights + "}}}}";
}

// In each of these, m.weight is [8, 32].

const WrittenCheckpoint in_fp8{R"({"quant_method": "fp8", "weight_block_size": [4, 16]})",
                               {{"m.weight", of_bytes("F8_E4M3", {8, 32}, {e4m3_one})},
                                {"m.weight_scale_inv", of_floats({2, 2}, {1, 2, 3, 4})}}};

const WrittenCheckpoint in_int4{
    compressed("pack-quantized", R"("num_bits": 4, "group_size": 16, "symmetric": false)"),
    {{"m.weight_packed", of_words({8, 4}, {0x76543210})},
     {"m.weight_scale", of_floats({8, 2}, {1})},
     {"m.weight_zero_point", of_words({1, 2}, {0x76543210})}}};

const WrittenCheckpoint in_gptq{
    R"({"quant_method": "gptq", "bits": 4, "group_size": 16, "desc_act": true})",
    {{"m.qweight", of_words({4, 8}, {0})},
     {"m.scales", of_floats({2, 8}, {1})},
     {"m.qzeros", of_words({2, 1}, {0x77777777})},
     {"m.g_idx", of_words({32}, {0, 1})}}};

const WrittenCheckpoint in_mxfp4{R"({"quant_method": "mxfp4"})",
                                 {{"m.weight_blocks", of_bytes("U8", {8, 1, 16}, {0x72})},
                                  {"m.weight_scales", of_bytes("U8", {8, 1}, {0, 127})}}};

const WrittenCheckpoint in_nvfp4{
    compressed("nvfp4-pack-quantized", R"("num_bits": 4, "type": "float", "group_size": 16)"),
    {{"m.weight_packed", of_bytes("U8", {8, 16}, {0x72})},
     {"m.weight_scale", of_bytes("F8_E4M3", {8, 2}, {e4m3_one})},
     {"m.weight_global_scale", of_floats({1}, {4})}}};

float weight_at(const WrittenCheckpoint& checkpoint, int row, int col) {
  return row_of(checkpoint.open()->matrix("m.weight", 8, 32).view, row)[col];
}

void check_refused(const WrittenCheckpoint& checkpoint, const std::string& message) {
  CHECK_THROWS_WITH(weight_at(checkpoint, 0, 0), contains(message));
}

std::vector<std::uint32_t> random_words(std::size_t count) {
  std::mt19937 engine(count);
  std::vector<std::uint32_t> words(count);
  for (std::uint32_t& word : words) word = engine();
  return words;
}

int nibble(std::uint32_t word, int place) {
  return static_cast<int>(word >> 4 * place & 15);
}

}  // namespace

TEST_CASE("AWQ and GPTQ are transposed rightly at sizes that end inside a band and a group") {
  constexpr int outputs = 24;
  constexpr int inputs = 296;
  const bool is_awq = GENERATE(true, false);
  const std::vector<std::uint32_t> codes = random_words(outputs * inputs / 8);
  const std::vector<std::uint32_t> zeros = random_words(3 * outputs / 8);
  const std::vector<float> scales{1, 2, 0.5, 3, 5};
  const WrittenCheckpoint checkpoint{
      is_awq ? R"({"quant_method": "AWQ", "w_bit": 4, "q_group_size": 128, "version": "GEMM"})"
             : R"({"quant_method": "gptq", "bits": 4, "group_size": 128, "format": "gptq_v2"})",
      {{"m.qweight",
        of_words(is_awq ? TensorShape{inputs, outputs / 8} : TensorShape{inputs / 8, outputs},
                 codes)},
       {"m.qzeros", of_words({3, outputs / 8}, zeros)},
       {"m.scales", of_floats({3, outputs}, scales)}}};
  const Tensor tensor = checkpoint.open()->matrix("m.weight", outputs, inputs);
  for (int out = 0; out < outputs; ++out) {
    const int place = is_awq ? out % 8 / 2 + out % 2 * 4 : out % 8;
    std::vector<float> expected;
    for (int in = 0; in < inputs; ++in) {
      const int code = is_awq ? nibble(codes[in * 3 + out / 8], place)
                              : nibble(codes[in / 8 * outputs + out], in % 8);
      const int zero = nibble(zeros[in / 128 * 3 + out / 8], place);
      expected.push_back((code - zero) * scales[(in / 128 * outputs + out) % scales.size()]);
    }
    CHECK(row_of(tensor.view, out) == expected);
    CHECK(row_of(tensor.view.slice_cols(128, 168), out) ==
          std::vector(expected.begin() + 128, expected.end()));
  }
}

TEST_CASE("a row with one scale can be read from an odd input, up to a part of a word") {
  const WrittenCheckpoint checkpoint{
      compressed("pack-quantized", R"("num_bits": 4, "strategy": "channel")"),
      {{"m.weight_packed", of_words({1, 2}, {0x76543210, 0x00000FA8})},
       {"m.weight_scale", of_floats({1, 1}, {2})}}};
  CHECK(row_of(checkpoint.open()->matrix("m.weight", 1, 11).view.slice_cols(1, 10), 0) ==
        std::vector<float>{-14, -12, -10, -8, -6, -4, -2, 0, 4, 14});
}

TEST_CASE("a zero point of 0 in GPTQ's first version borrows from its neighbour") {
  const auto checkpoint = in_gptq.with("m.qzeros", of_words({2, 1}, {0x88888530 - 0x11111111}));
  CHECK(weight_at(checkpoint, 0, 0) == 0);
  CHECK(weight_at(checkpoint, 1, 0) == -3);
  CHECK(weight_at(checkpoint, 2, 0) == -5);
}

TEST_CASE("symmetric GPTQ's zero point is the middle code, however version 1 spells it") {
  const std::uint32_t word = GENERATE(0x77777777U, 0x88888888U);
  CHECK(weight_at(in_gptq.with("m.qzeros", of_words({2, 1}, {word})), 3, 0) == -8);
}

TEST_CASE("scales and zero points are read in their rarer spellings") {
  CHECK(weight_at(in_fp8, 7, 0) == 3);
  CHECK(weight_at(in_fp8.with("m.weight_scale_inv", of_floats({2, 1, 2, 1}, {1, 2, 3, 4})), 7, 0) ==
        3);
  CHECK(weight_at(in_fp8.with("m.weight_scale_inv", of_bytes("F8_E8M0", {2, 2}, {124})), 0, 0) ==
        0.125);
  CHECK(weight_at(in_fp8.with("m.weight_zero_point", of_bytes("F8_E4M3", {2, 2}, {0})), 0, 16) ==
        2);
  CHECK(weight_at(in_int4, 2, 7) == 5);
  CHECK(weight_at(in_int4.with("m.weight_zero_point", of_bytes("I8", {8, 2}, {0xFD})), 2, 7) == 2);
  CHECK(weight_at(in_mxfp4, 0, 1) == 6 * 0x1p-127F);
  CHECK(weight_at(in_mxfp4, 1, 1) == 6);
  CHECK(weight_at(in_nvfp4, 0, 1) == 1.5);
}

TEST_CASE("one scale may serve a whole stack, but one matrix of scales may not") {
  const WrittenCheckpoint stack{R"({"quant_method": "modelopt", "quant_algo": "FP8"})",
                                {{"up", of_bytes("F8_E4M3", {3, 8, 32}, {e4m3_one})},
                                 {"up_weight_scale", of_floats({}, {5})}}};
  CHECK(row_of(stack.open()->matrix_at("up", {3, 8, 32}, 2).view, 0)[0] == 5);
  CHECK_THROWS_WITH(
      stack.with("up_weight_scale", of_floats({8, 1}, {5})).open()->matrix_at("up", {3, 8, 32}, 2),
      contains("up_weight_scale has shape [8, 1], but config.json implies a stack of 3"));
}

TEST_CASE("a scale or a code that is not finite is refused by name") {
  const float bad = GENERATE(std::nanf(""), -std::numeric_limits<float>::infinity());
  check_refused(in_fp8.with("m.weight_scale_inv", of_floats({2, 2}, {1, 1, 1, bad})),
                "m.weight_scale_inv holds NaN");
  check_refused(in_gptq.with("m.scales", of_floats({2, 8}, {1, bad})), "m.scales holds NaN");
  check_refused(in_nvfp4.with("m.weight_global_scale", of_floats({1}, {bad})),
                "m.weight_global_scale holds NaN");
  check_refused(in_nvfp4.with("m.weight_global_scale", of_floats({1}, {0})), "too small to divide");
  check_refused(in_nvfp4.with("m.weight_scale", of_bytes("F8_E4M3", {8, 2}, {1, 0x7F})),
                "m.weight_scale holds NaN");
  check_refused(in_mxfp4.with("m.weight_scales", of_bytes("U8", {8, 1}, {127, 255})),
                "m.weight_scales holds NaN");
}

TEST_CASE("FP8's NaN is found at any place, and its greatest number is let through") {
  WrittenCheckpoint checkpoint{R"({"quant_method": "fp8"})",
                               {{"m.weight", of_bytes("F8_E4M3", {1, 11}, {0x7E, 0xFE})},
                                {"m.weight_scale", of_floats({}, {1})}}};
  CHECK(row_of(checkpoint.open()->matrix("m.weight", 1, 11).view, 0)[1] == -448);
  checkpoint.tensors["m.weight"].bytes[GENERATE(range(0, 11))] |= 1;
  CHECK_THROWS_WITH(checkpoint.open()->matrix("m.weight", 1, 11), contains("m.weight holds NaN"));
}

TEST_CASE("a part that is missing, or of the wrong shape or type, is refused by name") {
  check_refused(in_fp8.without("m.weight_scale_inv"), "has no tensor m.weight_scale");
  check_refused(in_int4.without("m.weight_zero_point"), "has no tensor m.weight_zero_point");
  check_refused(in_gptq.without("m.g_idx"), "has no tensor m.g_idx");
  check_refused(in_nvfp4.without("m.weight_global_scale"), "has no tensor m.weight_global_scale");
  check_refused(in_fp8.with("m.weight", of_bytes("F8_E4M3", {32, 8}, {0})),
                "m.weight has shape [32, 8], but config.json implies [8, 32]");
  check_refused(in_fp8.with("m.weight_scale_inv", of_floats({4, 1}, {1})),
                "m.weight_scale_inv has shape [4, 1], but config.json implies [2, 2]");
  check_refused(in_fp8.with("m.weight_scale_inv", of_words({2, 2}, {1})),
                R"(m.weight_scale_inv has type "I32")");
  check_refused(in_fp8.with("m.weight_scale_inv", {"F8_E8M0", {2, 2}, "abc"}), "has 3 bytes");
  check_refused(in_fp8.with("m.weight", of_bytes("F8_E5M2", {8, 32}, {0})),
                R"(m.weight has type "F8_E5M2")");
  check_refused(in_gptq.with("m.qweight", of_bytes("U8", {16, 8}, {0})),
                R"(m.qweight has type "U8")");
  check_refused(in_gptq.with("m.qweight", of_words({8, 8}, {0})), "implies 32 inputs of 4 bits");
  check_refused(in_int4.with("m.weight_shape", filled<std::int64_t>("I64", {2}, {8, 30})),
                "m.weight_shape holds [8, 30]");
  check_refused(in_int4.with("m.weight_zero_point", of_bytes("I8", {8, 2}, {8})),
                "holds 8, which does not fit 4 bits");
  CHECK_THROWS_WITH(in_fp8.open()->floats("m.weight", {8, 32}), contains("m.weight is quantized"));
}

TEST_CASE("an order of inputs must fill every group") {
  check_refused(in_gptq.with("m.g_idx", of_words({32}, {0})), "m.g_idx puts input 16 in group 0");
  check_refused(in_gptq.with("m.g_idx", of_words({32}, {0, 2})), "puts input 1 in group 2");
  check_refused(in_gptq.with("m.g_idx", of_words({32}, {~0U})), "puts input 0 in group -1");
}

TEST_CASE("a scale that would not be applied is refused") {
  check_refused(in_fp8.with("m.weight_scale", of_floats({}, {2})), "m.weight_scale has no place");
  check_refused(in_fp8.with("m.weight", of_floats({8, 32}, {1})), R"(m.weight has type "F32")");
  check_refused(in_fp8.with("m.weight_zero_point", of_bytes("F8_E4M3", {2, 2}, {0, 1})),
                "m.weight_zero_point is not all zero");
  check_refused(in_gptq.with("m.weight", of_floats({8, 32}, {1})), "both m.weight and m.qweight");
  WrittenCheckpoint vague = in_gptq.without("m.g_idx").with("m.qweight", of_words({8, 8}, {0}));
  vague.settings = R"({"quant_method": "gptq", "bits": 4, "group_size": 32,
                       "dynamic": {"x": {"group_size": 48}}})";
  CHECK_THROWS_WITH(vague.open()->matrix("m.weight", 8, 64),
                    contains("fits two of the group sizes"));
}

TEST_CASE("the audit knows a matrix by its plain name, and passes over scales of activations") {
  const auto audit = [](const WrittenCheckpoint& checkpoint, bool reads) {
    const auto weights = checkpoint.open();
    const AuditedWeights audited(*weights);
    if (reads) audited.matrix("m.weight", 8, 32);
    audited.require_all_read("llama");
  };
  const WrittenTensor one = of_floats({}, {1});
  CHECK_NOTHROW(audit(in_gptq.with("m.input_scale", one).with("m.k_scale", one), true));
  CHECK_THROWS_WITH(audit(in_gptq, false), contains("holds m.weight, which"));
  const std::string stray = GENERATE("m.pre_quant_scale", "m.weight_scale_2", "n.weight_scale");
  CHECK_THROWS_WITH(audit(in_fp8.with(stray, one), true), contains("holds " + stray + ", which"));
}

}  // namespace troupe::test
