#include "model/checkpoint/safetensors_header.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "model/checkpoint/json_fields.hpp"

namespace troupe {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors are read in place");

constexpr std::int64_t length_bytes = 8;
constexpr std::uint64_t max_header_bytes = 100'000'000;   ///< The format's own limit.
constexpr std::int64_t max_size = std::int64_t{1} << 60;  ///< So that adding two cannot overflow.

[[noreturn]] void fail(const File& file, std::string_view fault) {
  throw SetupError(fmt::format("{} {}", file.path().string(), fault));
}

void require_size(const File& file, std::int64_t needed) {
  if (file.size() >= needed) return;
  fail(file, fmt::format("is truncated: it has {} bytes and needs at least {}; download it again",
                         file.size(), needed));
}

std::string read_bytes(const File& file, std::int64_t offset, std::int64_t count) {
  require_size(file, offset + count);
  std::string bytes(count, '\0');
  file.read_at(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::string read_header_text(const File& file) {
  const std::string start = read_bytes(file, 0, length_bytes);
  if (start == "version ") fail(file, "is a Git LFS pointer, not the weights; run `git lfs pull`");
  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), sizeof length);
  if (length > max_header_bytes) fail(file, "is not a safetensors file");
  return read_bytes(file, length_bytes, static_cast<std::int64_t>(length));
}

std::optional<DType> find_dtype(std::string_view name) {
  if (name == "F32") return DType::f32;
  if (name == "F16") return DType::f16;
  if (name == "BF16") return DType::bf16;
  return std::nullopt;
}

std::vector<std::int64_t> read_sizes(const JsonFields& fields, const char* key) {
  const boost::json::value* value = fields.find(key);
  if (value == nullptr || !value->is_array()) fields.refuse(key, "it must be a list of sizes");
  std::vector<std::int64_t> sizes;
  for (const boost::json::value& size : value->get_array()) {
    if (!size.is_int64() || size.get_int64() < 0 || size.get_int64() > max_size) {
      fields.refuse(key, "it must be a list of sizes");
    }
    sizes.push_back(size.get_int64());
  }
  return sizes;
}

bool shape_fits(const TensorEntry& entry) {
  std::int64_t bytes = element_bytes(entry.dtype_name);
  for (const std::int64_t size : entry.shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) return false;
  }
  return bytes == entry.bytes;
}

TensorEntry read_entry(std::string_view name, const JsonFields& fields, std::int64_t data_start) {
  const std::vector<std::int64_t> offsets = read_sizes(fields, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    fields.refuse("data_offsets", "it must be a start and an end");
  }
  const std::string dtype_name = fields.text("dtype").value_or("");
  TensorEntry entry{.name = std::string(name),
                    .dtype_name = dtype_name,
                    .dtype = find_dtype(dtype_name),
                    .shape = read_sizes(fields, "shape"),
                    .offset = data_start + offsets[0],
                    .bytes = offsets[1] - offsets[0]};
  if (element_bytes(dtype_name) > 0 && !shape_fits(entry)) {
    fields.refuse("shape", fmt::format("the tensor has {} bytes of {}", entry.bytes, dtype_name));
  }
  return entry;
}

void check_layout(const File& file, std::vector<TensorEntry>& entries) {
  std::ranges::sort(entries, {},
                    [](const auto& entry) { return std::pair(entry.offset, entry.bytes); });
  std::int64_t end = 0;
  for (const TensorEntry& entry : entries) {
    if (entry.offset < end)
      fail(file, fmt::format("is damaged: {} overlaps another tensor", quote(entry.name)));
    end = entry.offset + entry.bytes;
  }
  require_size(file, end);
}

}  // namespace

int element_bytes(std::string_view dtype_name) {
  if (const auto dtype = find_dtype(dtype_name)) return size_of(*dtype);
  if (dtype_name == "I64") return 8;
  if (dtype_name == "I32") return 4;
  const bool is_byte = dtype_name == "I8" || dtype_name == "U8" || dtype_name == "F8_E4M3" ||
                       dtype_name == "F8_E8M0";
  return is_byte ? 1 : 0;
}

std::vector<TensorEntry> read_safetensors_header(const File& file) {
  const std::string text = read_header_text(file);
  const JsonFields header(text, "the header of " + file.path().string());
  std::vector<TensorEntry> entries;
  for (const auto& member : header.members()) {
    if (member.key() == "__metadata__") continue;
    const std::optional<JsonFields> fields = header.object(member.key());
    if (!fields) header.refuse(member.key(), "it must be an object");
    entries.push_back(read_entry(member.key(), *fields, length_bytes + std::ssize(text)));
  }
  check_layout(file, entries);
  return entries;
}

}  // namespace troupe
