#include "model/checkpoint/weights.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "model/checkpoint/file.hpp"
#include "model/checkpoint/mapping_guard.hpp"
#include "model/checkpoint/text_file.hpp"
#include "model/device/convert.hpp"
#include "model/layers/transformer_weights.hpp"
#include "tests/model/tiny_model.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string safetensors(const std::string& header, const std::string& data) {
  return bytes_of<std::uint64_t>({header.size()}) + header + data;
}

std::string entry(const std::string& dtype, const std::string& shape, const std::string& offsets) {
  return R"({"dtype": ")" + dtype + R"(", "shape": )" + shape + R"(, "data_offsets": )" + offsets +
         "}";
}

/// One 2 by 2 matrix, "w".
std::string checkpoint(const std::vector<float>& values = {1, -2, 0.5, 1.001953125}) {
  return safetensors(R"({"w": )" + entry("F32", "[2, 2]", "[0, 16]") + "}", bytes_of(values));
}

std::vector<float> values_of(const Tensor& tensor) {
  std::vector<float> values(tensor.view.rows * tensor.view.cols);
  widen(tensor.view.data, tensor.view.dtype, values);
  return values;
}

float widened(std::uint16_t half, DType dtype) {
  float value = 0;
  widen(reinterpret_cast<const std::byte*>(&half), dtype, {&value, 1});
  return value;
}

std::uint16_t narrowed(float value, DType dtype) {
  std::uint16_t half = 0;
  narrow({&value, 1}, dtype, reinterpret_cast<std::byte*>(&half));
  return half;
}

struct Checkpoint : ScratchFolder {
  void write(const std::string& name, const std::string& content) const {
    write_file(path() / name, content);
  }
  std::unique_ptr<Weights> open(std::optional<DType> dtype = std::nullopt) const {
    return open_safetensors(ModelFolder(path()), dtype);
  }
};

}  // namespace

TEST_CASE("every finite 16-bit value converts exactly, and a midpoint goes to the even neighbour") {
  const DType dtype = GENERATE(DType::f16, DType::bf16);
  const int fraction_bits = dtype == DType::f16 ? 10 : 7;
  const int bias = dtype == DType::f16 ? 15 : 127;
  const auto meaning = [&](int half) {
    const int exponent = half >> fraction_bits;
    const int fraction = half % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(fraction, std::max(exponent, 1) - bias - fraction_bits);
  };
  const int infinity = (2 * bias + 1) << fraction_bits;
  int wrong = 0;
  for (int half = 0; half < infinity; ++half) {
    const auto value = static_cast<float>(meaning(half));
    const auto midpoint = static_cast<float>((meaning(half) + meaning(half + 1)) / 2);
    wrong += widened(half, dtype) != value || widened(half | 0x8000, dtype) != -value;
    wrong += narrowed(value, dtype) != half || narrowed(-value, dtype) != (half | 0x8000);
    wrong += narrowed(midpoint, dtype) != half + half % 2;
    wrong += narrowed(std::nextafter(midpoint, 0.0F), dtype) != half;
  }
  CHECK(wrong == 0);
  CHECK(narrowed(std::numeric_limits<float>::max(), dtype) == infinity);
  CHECK(std::isinf(widened(infinity, dtype)));
  CHECK(std::isnan(widened(narrowed(std::nanf(""), dtype), dtype)));
}

TEST_CASE("the scan finds every 16-bit value that is not finite, and no other") {
  const DType dtype = GENERATE(DType::f16, DType::bf16);
  int wrong = 0;
  for (int half = 0; half < 1 << 16; ++half) {
    for (const int place : {0, 1}) {
      std::array<std::uint16_t, 2> pair{};
      pair[place] = half;
      wrong +=
          all_finite(std::as_bytes(std::span(pair)), dtype) != std::isfinite(widened(half, dtype));
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("the scan finds one bad value anywhere among the largest ones, aligned or not") {
  const DType dtype = GENERATE(DType::f32, DType::f16, DType::bf16);
  const float bad = GENERATE(std::nanf(""), -std::numeric_limits<float>::infinity());
  const float largest = dtype == DType::f16    ? 65504
                        : dtype == DType::bf16 ? 0x1.FEp127F
                                               : 0x1.FFFFFEp127F;
  constexpr int count = 1301;
  std::vector<std::byte> bytes(1 + count * size_of(dtype));
  const std::span<std::byte> elements = std::span(bytes).subspan(1);
  narrow(std::vector<float>(count, -largest), dtype, elements.data());
  int missed = 0;
  for (int place = 0; place < count; ++place) {
    narrow({&bad, 1}, dtype, &elements[place * size_of(dtype)]);
    missed += all_finite(elements, dtype);
    narrow({&largest, 1}, dtype, &elements[place * size_of(dtype)]);
  }
  CHECK(missed == 0);
  CHECK(all_finite(elements, dtype));
}

TEST_CASE_METHOD(Checkpoint, "a tensor that is not finite is refused by name, converted or not") {
  const float bad = GENERATE(std::nanf(""), std::numeric_limits<float>::infinity());
  write("model.safetensors", safetensors(R"({"w": )" + entry("F32", "[1, 2]", "[0, 8]") +
                                             R"(, "v": )" + entry("F32", "[2]", "[8, 16]") + "}",
                                         bytes_of<float>({1, bad, bad, 1})));
  const auto weights = open(GENERATE(std::optional<DType>(), std::optional(DType::bf16)));
  const std::string fault = " in " + (path() / "model.safetensors").string() + " holds NaN";
  CHECK_THROWS_WITH(weights->matrix("w", 1, 2), contains("tensor w" + fault));
  CHECK_THROWS_WITH(weights->vector("v", 2), contains("tensor v" + fault));
}

TEST_CASE_METHOD(Checkpoint, "a matrix keeps its type unless another is asked for") {
  write("model.safetensors", checkpoint());
  const Tensor kept = open()->matrix("w", 2, 2);
  CHECK(kept.view.dtype == DType::f32);
  CHECK(values_of(kept) == std::vector<float>{1, -2, 0.5, 1.001953125});
  const Tensor converted = open(DType::bf16)->matrix("w", 2, 2);
  CHECK(converted.view.dtype == DType::bf16);
  CHECK(values_of(converted) == std::vector<float>{1, -2, 0.5, 1});
}

TEST_CASE_METHOD(Checkpoint, "weights too large for float16 are refused, not made infinite") {
  write("model.safetensors", checkpoint({1, 2, -70000, 4}));
  CHECK_THROWS_WITH(open(DType::f16)->matrix("w", 2, 2), contains("w holds -70000"));
}

TEST_CASE_METHOD(Checkpoint, "a file is mapped only while one of its tensors is held") {
  write("model.safetensors", checkpoint());
  const auto weights = open();
  std::optional<Tensor> tensor = weights->matrix("w", 2, 2);
  CHECK_THAT(read_file("/proc/self/maps"), contains(path().filename()));
  tensor.reset();
  CHECK_THAT(read_file("/proc/self/maps"), !contains(path().filename()));
}

TEST_CASE_METHOD(Checkpoint, "a tensor whose file is cut short gives zeros, and that is counted") {
  write("model.safetensors", checkpoint());
  const Tensor held = open()->matrix("w", 2, 2);
  const std::int64_t num_faults = num_mapping_faults();
  write("model.safetensors", "");
  CHECK(values_of(held) == std::vector<float>(4));
  CHECK(num_mapping_faults() == num_faults + 1);
}

TEST_CASE_METHOD(Checkpoint, "a file that is written again, or replaced, counts as changed") {
  const fs::path name = path() / "weights";
  write("weights", "old");
  fs::last_write_time(name, fs::last_write_time(name) - std::chrono::seconds(1));
  const File file(name, File::Mode::read);
  file.require_unchanged();
  std::array<std::byte, 3> bytes{};
  if (GENERATE(false, true)) {
    write("weights", "new");
    CHECK_THROWS_WITH(file.read_at(0, bytes), contains("weights changed while it was read"));
  } else {
    write("next", "new");
    fs::last_write_time(path() / "next", fs::last_write_time(name));
    fs::rename(path() / "next", name);
    file.read_at(0, bytes);
    CHECK(bytes[0] == std::byte{'o'});
  }
  CHECK_THROWS_WITH(file.require_unchanged(), contains("weights changed while it was read"));
}

TEST_CASE_METHOD(Checkpoint, "a tensor that is missing or not as expected is named") {
  write("model.safetensors", safetensors(R"({"w": )" + entry("F16", "[2, 3]", "[0, 12]") +
                                             R"(, "q": )" + entry("I8", "[4]", "[12, 16]") + "}",
                                         std::string(16, '\0')));
  const auto weights = open();
  CHECK_THROWS_WITH(weights->matrix("v", 2, 3), contains("has no tensor v"));
  CHECK_THROWS_WITH(weights->matrix("w", 3, 2), contains("[2, 3], but config.json implies [3, 2]"));
  CHECK_THROWS_WITH(weights->vector("q", 4), contains("type \"I8\", but only BF16, F16 and F32"));
}

TEST_CASE_METHOD(Checkpoint, "a file that is cut short anywhere is called truncated") {
  const std::string whole = checkpoint();
  for (std::size_t size = 0; size < whole.size(); ++size) {
    write("model.safetensors", whole.substr(0, size));
    CHECK_THROWS_WITH(open(), contains("model.safetensors is truncated"));
  }
}

TEST_CASE_METHOD(Checkpoint, "a damaged file names its fault") {
  const auto with = [](const std::string& entries) {
    return safetensors(R"({"w": )" + entries + "}", std::string(16, '\0'));
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {"<!DOCTYPE html>", "not a safetensors file"},
      {safetensors("", ""), "not valid JSON"},
      {safetensors("{]", ""), "not valid JSON"},
      {with("3"), "w is 3, but it must be an object"},
      {with(entry("F32", "[2, 2]", "[0, 12]")), "the tensor has 12 bytes of F32"},
      {with(entry("F32", "[2, 2]", "[16, 0]")), "a start and an end"},
      {with(entry("F32", "[2, 2]", "[-8, 8]")), "w.data_offsets is [-8,8]"},
      {with(entry("F32", "[4294967296, 4294967296]", "[0, 0]")), "the tensor has 0 bytes"},
      {with(entry("F32", "[2]", "[0, 8]") + R"(, "v": )" + entry("F32", "[2]", "[4, 12]")),
       "\"v\" overlaps"},
  };
  for (const auto& [content, fault] : cases) {
    write("model.safetensors", content);
    CHECK_THROWS_WITH(open(), contains(fault));
  }
}

TEST_CASE_METHOD(Checkpoint, "control characters in a file's names reach a message only escaped") {
  const std::string name = R"("a\u001b[2J\n")";
  const std::string tensor = entry("F32", "[2]", "[4, 12]");
  const std::string entries =
      GENERATE_COPY(name + ": 3", name + ": " + entry("F32", "[9]", "[0, 8]"),
                    R"("w": )" + entry("F32", "[2]", "[0, 8]") + ", " + name + ": " + tensor,
                    R"("w": )" + entry(name.substr(1, name.size() - 2), "[2]", "[0, 8]"));
  write("model.safetensors", safetensors("{" + entries + "}", std::string(16, '\0')));
  CHECK_THROWS_WITH(open()->vector("w", 2), contains(name) && !contains("\x1B"));
}

TEST_CASE_METHOD(Checkpoint, "a folder without safetensors says what it lacks") {
  CHECK_THROWS_WITH(open(), contains("has neither model.safetensors nor"));
  write("pytorch_model.bin", "");
  CHECK_THROWS_WITH(open(), contains("save_pretrained"));
}

TEST_CASE_METHOD(Checkpoint, "shards need no index, but all that their numbers call for") {
  const auto shard = [&](const std::string& numbers) {
    write("model-" + numbers + ".safetensors",
          safetensors("{\"" + numbers + "\": " + entry("F32", "[1]", "[0, 4]") + "}",
                      bytes_of<float>({2})));
  };
  write("consolidated.safetensors", "another copy");
  write("._model-00001-of-00003.safetensors", "from macOS");
  shard("00002-of-00003");
  CHECK_THROWS_WITH(open(), contains("lacks the shard model-00001-of-00003.safetensors"));
  shard("00001-of-00003");
  CHECK_THROWS_WITH(open(), contains("lacks the shard model-00003-of-00003.safetensors"));
  const std::string third = GENERATE("00000-of-00003", "00003-of-00003");
  shard(third);
  CHECK(open()->stored().size() == 3);
  CHECK(open()->vector(third, 1) == std::vector{2.0F});
}

TEST_CASE_METHOD(Checkpoint, "weights with an adapter beside them are refused") {
  write("model.safetensors", checkpoint());
  write("adapter_config.json", "{}");
  CHECK_THROWS_WITH(open(), contains("has adapter_config.json") && contains("merge_and_unload"));
}

TEST_CASE_METHOD(Checkpoint, "an index must list distinct shards that lie beside it") {
  const auto list = [&](const std::string& file) {
    write("model.safetensors.index.json",
          R"({"weight_map": {"w": "a.safetensors", "v": ")" + file + "\"}}");
  };
  write("a.safetensors", checkpoint());
  list("b.safetensors");
  CHECK_THROWS_WITH(open(), contains("lacks the shard b.safetensors"));
  write("b.safetensors", checkpoint());
  CHECK_THROWS_WITH(open(), contains("\"w\" is in both"));
  for (const char* name : {"../b.safetensors", "\\u001b[2J.safetensors", "b\\n.safetensors"}) {
    list(name);
    CHECK_THROWS_WITH(open(), contains("beside the index"));
  }
}

TEST_CASE_METHOD(Checkpoint, "a model folder tells a missing file from an unreadable one") {
  write("a.json", "text");
  fs::create_symlink("deleted", path() / "broken.json");
  const ModelFolder folder(path());
  CHECK(folder.read("a.json") == "text");
  CHECK_FALSE(folder.read_if_present("b.json"));
  CHECK_THROWS_WITH(folder.read("b.json"), contains("has no b.json"));
  CHECK_THROWS_WITH(folder.read_if_present("broken.json"),
                    contains("broken.json is a symbolic link to deleted, which does not exist"));
  CHECK_THROWS_WITH(read_text_file(path()), contains("Is a directory"));
  CHECK_THROWS_WITH(ModelFolder(path() / "a.json"), contains("it is a file"));
}

TEST_CASE_METHOD(Checkpoint, "an empty JSON file or a Git LFS pointer is not taken for content") {
  write("generation_config.json", "");
  write("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n");
  const ModelFolder folder(path());
  CHECK_THROWS_WITH(folder.read_if_present("generation_config.json"), contains(".json is empty"));
  CHECK_THROWS_WITH(folder.read("tokenizer.json"), contains("tokenizer.json is a Git LFS pointer"));
}

TEST_CASE("a tensor too large for memory is refused with its size") {
  CHECK_THROWS_WITH(make_random_weights({}, DType::f32)->matrix("a", 1 << 30, 1 << 28),
                    contains("a tensor of 1152921504606846976 bytes"));
}

TEST_CASE("with random weights, every family has a head of its own only where it is not tied") {
  const std::string name = GENERATE(from_range(tiny_models));
  CAPTURE(name);
  TinyModel model(name);
  model.config.tied_embeddings = GENERATE(false, true);
  model.weights = make_random_weights(model.config, {});
  const TransformerWeights loaded = model.load_onto(*exact_cpu());
  CHECK((loaded.head == loaded.token_embedding) == model.config.tied_embeddings);
}

TEST_CASE("random weights are small, repeatable, different by name and in the config's type") {
  const ModelConfig config{.dtype = DType::bf16};
  const auto weights = make_random_weights(config, std::nullopt);
  const Tensor tensor = weights->matrix("a", 100, 300);
  CHECK(tensor.view.dtype == DType::bf16);
  double squares = 0;
  for (const float value : values_of(tensor)) squares += value * value;
  CHECK(std::sqrt(squares / 30'000) == Approx(0.02).epsilon(0.05));
  CHECK(values_of(tensor) == values_of(make_random_weights(config, {})->matrix("a", 100, 300)));
  CHECK(values_of(tensor) != values_of(weights->matrix("b", 100, 300)));
  CHECK(make_random_weights(config, DType::f32)->matrix("a", 1, 1).view.dtype == DType::f32);
}

}  // namespace troupe::test
