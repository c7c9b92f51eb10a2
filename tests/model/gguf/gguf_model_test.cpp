// What the end-to-end tests' files do not reach. They cover the types, the families and the rest.
#include "model/gguf/gguf_model.hpp"

#include "core/support/json.hpp"
#include "model/gguf/file_names.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"
#include "tests/support/gguf_bytes.hpp"

namespace troupe::test {
namespace {

struct GgufFile {
  static boost::json::object gemma3(int num_layers) {
    return {{"general.architecture", "gemma3"},
            {"gemma3.block_count", num_layers},
            {"gemma3.context_length", 131072},
            {"gemma3.embedding_length", 5376},
            {"gemma3.attention.head_count", 32},
            {"gemma3.attention.key_length", 128},
            {"gemma3.attention.sliding_window", 1024},
            {"gemma3.attention.layer_norm_rms_epsilon", 1e-6}};
  }

  ModelFolder open(const std::string& bytes) const {
    write_file(path, bytes);
    return gguf::open_model(path);
  }

  boost::json::value read(const boost::json::object& keys, const char* name) const {
    return parse_json(open(GgufWriter(keys, {}).bytes()).read(name));
  }

  ScratchFolder scratch;
  std::filesystem::path path = scratch.path() / "model.gguf";
};

}  // namespace

TEST_CASE_METHOD(GgufFile, "Gemma 3 gets the settings that a GGUF file leaves out") {
  const boost::json::value largest = read(gemma3(62), "config.json");
  CHECK(largest.at("query_pre_attn_scalar") == 168);
  CHECK(largest.at_pointer("/layer_types/4") == "sliding_attention");
  CHECK(largest.at_pointer("/layer_types/5") == "full_attention");
  CHECK(largest.at_pointer("/rope_parameters/sliding_attention/rope_theta").to_number<int>() ==
        10'000);
  CHECK(read(gemma3(48), "config.json").at("query_pre_attn_scalar") == 128);
}

TEST_CASE_METHOD(GgufFile, "pieces merge by score or, where all have one, by id with spaces last") {
  boost::json::object keys = gemma3(1);
  keys["tokenizer.ggml.model"] = "llama";
  keys["tokenizer.ggml.tokens"] = {"a", "b", "▁", "▁▁", "ab", "▁a"};
  const auto merges = [&] {
    return to_json_text(read(keys, "tokenizer.json").at("model").at("merges"));
  };
  keys["tokenizer.ggml.scores"] = {0, 0, 0, -2, -3, -1};
  CHECK(merges() == R"([["▁","a"],["▁","▁"],["a","b"]])");
  keys["tokenizer.ggml.scores"] = boost::json::array(6, -1000);
  CHECK(merges() == R"([["a","b"],["▁","a"],["▁","▁"]])");
}

TEST_CASE_METHOD(GgufFile, "a file that is not GGUF as it is read here says what it is") {
  using namespace std::string_literals;
  CHECK_THROWS_WITH(open("<html>"), contains("model.gguf is not a GGUF file"));
  CHECK_THROWS_WITH(open("version https://git-lfs.github.com/spec/v1"), contains("git lfs pull"));
  CHECK_THROWS_WITH(open("GGUF\1\0\0\0"s), contains("has GGUF version 1"));
  CHECK_THROWS_WITH(open("GGUF\0\0\0\3"s), contains("is big-endian"));
  const auto with_tensors = [&](const char* tensors) {
    return open(GgufWriter(gemma3(1), parse_json(tensors).get_object()).bytes());
  };
  CHECK_THROWS_WITH(with_tensors(R"({"a": [99, 4]})"), contains("a in type number 99"));
  CHECK_THROWS_WITH(with_tensors(R"({"a": [12, 32]})"), contains("a block of Q4_K holds 256"));
  CHECK_THROWS_WITH(with_tensors(R"({"a": [0, 257], "b": [0, 1]})"), contains("a and b overlap"));
}

TEST_CASE("a tag selects the GGUF model whose name ends with it") {
  const std::vector<std::string> names{"README.md",
                                       "m-BF16.gguf",
                                       "m.f16.gguf",
                                       "mmproj-F16.gguf",
                                       "m-Q4_K_M.gguf",
                                       "m-UD-Q4_K_M.gguf",
                                       "m-Q4_K_M-00001-of-00002.gguf",
                                       "Q8_0/m-Q8_0-00002-of-00002.gguf",
                                       "a-Q2_K.gguf",
                                       "b-Q2_K.gguf"};
  const auto choose = [&](const char* tag) { return gguf::choose_model(names, tag, "o/m"); };
  CHECK(choose("F16") == "m.f16.gguf");
  CHECK(choose("q4_k_m") == "m-Q4_K_M.gguf");
  CHECK(choose("UD-Q4_K_M") == "m-UD-Q4_K_M.gguf");
  CHECK(choose("Q8_0") == "Q8_0/m-Q8_0-00001-of-00002.gguf");
  CHECK(choose("b-Q2_K.gguf") == "b-Q2_K.gguf");
  CHECK_THROWS_WITH(choose("Q2_K"), contains("several") && contains(": a-Q2_K.gguf, b-Q2_K.gguf"));
  CHECK_THROWS_WITH(choose("Q4_K"),
                    contains("o/m has no GGUF model for Q4_K") && contains("m-BF16"));
}

}  // namespace troupe::test
