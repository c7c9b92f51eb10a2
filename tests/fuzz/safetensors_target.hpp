// Safetensors headers: every tensor that one lists can be read from its file.
#pragma once

#include <algorithm>

#include "core/error.hpp"
#include "model/checkpoint/safetensors_header.hpp"
#include "tests/fuzz/support.hpp"
#include "tests/fuzz/target.hpp"

namespace troupe::fuzz {

/// Unset if the file is refused.
inline std::optional<std::vector<TensorEntry>> tensors_in(std::string_view bytes) try {
  static const test::ScratchFolder folder;
  static File file(folder.path() / "model.safetensors", File::Mode::append);
  file.clear();
  file.append(bytes);
  return read_safetensors_header(File(file.path(), File::Mode::read));
} catch (const SetupError& error) {
  check_refusal(error);
  require(std::string_view(error.what()).find("model.safetensors") != std::string_view::npos,
          "does not name the file", error.what());
  return std::nullopt;
}

/// An input that starts with a brace is a header, and any other a whole file.
inline bool check_safetensors(std::string_view input) {
  constexpr std::size_t data_bytes = 256;
  std::string bytes(input);
  if (const std::uint64_t length = input.size(); input.starts_with('{'))
    bytes.insert(0, reinterpret_cast<const char*>(&length), sizeof length).append(data_bytes, '\0');
  const auto tensors = tensors_in(bytes);
  if (!tensors) return false;

  std::uint64_t length = 0;
  bytes.copy(reinterpret_cast<char*>(&length), sizeof length);
  std::vector<bool> is_taken(sizeof length + length, true);
  for (const TensorEntry& tensor : *tensors) {
    TROUPE_CHECK(tensor.offset >= static_cast<std::int64_t>(sizeof length + length));
    TROUPE_CHECK(tensor.bytes >= 0 && tensor.bytes <= std::ssize(bytes) - tensor.offset);
    is_taken.resize(std::max<std::size_t>(is_taken.size(), tensor.offset + tensor.bytes));
    for (std::int64_t at = tensor.offset; at < tensor.offset + tensor.bytes; ++at) {
      TROUPE_CHECK(!is_taken[at]);
      is_taken[at] = true;
    }
    long double size = tensor.dtype_name == "F32" ? 4 : 2;
    for (const std::int64_t extent : tensor.shape) size *= extent;
    TROUPE_CHECK(!tensor.dtype || size == tensor.bytes);
  }
  TROUPE_CHECK(!tensors_in(bytes.substr(0, Random(input).below(is_taken.size()))));
  return true;
}

inline Target safetensors_target() {
  using namespace std::string_literals;
  return {.check = check_safetensors,
          .seeds = {R"({"__metadata__": {"format": "pt"},
                        "a": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
                        "b": {"dtype": "BF16", "shape": [4], "data_offsets": [24, 32]}})",
                    R"({"é": {"dtype": "I64", "shape": [], "data_offsets": [248, 256]},
                        "empty": {"dtype": "F16", "shape": [0, 9], "data_offsets": [8, 8]}})",
                    to_json_text(json::object{{"long", std::string(118, 'a') + "éé"}}),
                    "\2\0\0\0\0\0\0\0{}"s, "version https://git-lfs.github.com/spec/v1\n"},
          .words = split_words(
              "dtype shape data_offsets __metadata__ F32 F16 BF16 U8 256 257 1152921504606846976")};
}

}  // namespace troupe::fuzz
