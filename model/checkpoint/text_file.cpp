#include "model/checkpoint/text_file.hpp"

#include <array>
#include <cstdint>
#include <utility>

#include <fmt/core.h>
#include <iconv.h>

#include "core/error.hpp"
#include "model/checkpoint/file.hpp"

namespace troupe {
namespace {

std::string from_utf16(std::string bytes, std::string_view file_name) {
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    throw SetupError(fmt::format(
        "{} is in UTF-16, which this system cannot convert; save it as UTF-8", file_name));
  }
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  return in_left == 0 ? text : text + '\xFF';
}

}  // namespace

std::string decode_text(std::string bytes, std::string_view file_name) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
    return from_utf16(std::move(bytes), file_name);
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  return bytes;
}

std::string read_text_file(const std::filesystem::path& path) {
  File file(path, File::Mode::read);
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  for (auto piece = file.read(buffer); !piece.empty(); piece = file.read(buffer)) bytes += piece;
  std::string text = decode_text(std::move(bytes), path.string());
  if (text.starts_with("version https://git-lfs")) {
    throw SetupError(fmt::format("{} is a Git LFS pointer; run `git lfs pull`", path.string()));
  }
  return text;
}

}  // namespace troupe
