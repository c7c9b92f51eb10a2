#include "model/gguf/header.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/arithmetic.hpp"
#include "core/support/json_file.hpp"
#include "core/support/utf8.hpp"

namespace troupe::gguf {
namespace {

namespace json = boost::json;

constexpr std::string_view magic = "GGUF";
// The largest vocabularies take 1.3 million values and 16 MB.
constexpr std::uint64_t max_values = 1 << 23;
constexpr std::uint64_t max_tensors = 1 << 20;
constexpr std::int64_t max_header_bytes = 1 << 28;

enum class ValueType : std::uint8_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  flag,
  text,
  list,
  u64,
  i64,
  f64
};

class HeaderReader {
 public:
  explicit HeaderReader(const std::filesystem::path& path)
      : file_(std::make_shared<File>(path, File::Mode::read)), size_(file_->size()) {}

  Header read() {
    read_version();
    const auto num_tensors = take<std::uint64_t>();
    if (num_tensors > max_tensors)
      fail(fmt::format("lists {} tensors, and the limit is {}", num_tensors, max_tensors));
    Header header{{read_metadata(), fmt::format("{}: ", file_->path().string())}};
    for (std::uint64_t i = 0; i < num_tensors; ++i) header.tensors.push_back(read_tensor());
    constexpr const char* key = "general.alignment";
    const int alignment = header.metadata.integer(key, 1, 1 << 30).value_or(32);
    if (!std::has_single_bit(static_cast<unsigned>(alignment)))
      header.metadata.refuse(key, "it must be a power of two");
    place(header.tensors, round_up(position_, std::int64_t{alignment}));
    return header;
  }

 private:
  [[noreturn]] void fail(std::string_view fault) const {
    throw SetupError(fmt::format("{} {}", file_->path().string(), fault));
  }

  [[noreturn]] void fail_cut_short(std::string_view part) const {
    fail(
        fmt::format("is cut short: it ends after {} bytes, before the end of {}; download it again",
                    size_, part));
  }

  void take_into(char* to, std::size_t count) {
    while (count > 0) {
      if (buffered_.empty()) buffered_ = file_->read(buffer_);
      if (buffered_.empty()) fail_cut_short("its header");
      const std::size_t taken = buffered_.copy(to, count);
      buffered_.remove_prefix(taken);
      position_ += static_cast<std::int64_t>(taken);
      to += taken;
      count -= taken;
    }
  }

  template <typename Number>
  Number take() {
    Number number{};
    take_into(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  }

  std::string take_bytes(std::uint64_t count) {
    if (std::cmp_greater(count, size_ - position_)) fail_cut_short("its header");
    if (std::cmp_greater(count, max_header_bytes - position_))
      fail(fmt::format("has a header of more than the limit of {} bytes", max_header_bytes));
    std::string bytes(count, '\0');
    take_into(bytes.data(), count);
    return bytes;
  }

  std::string take_text() { return to_valid_utf8(take_bytes(take<std::uint64_t>())); }

  void read_version() {
    if (const std::string start = take_bytes(magic.size()); start != magic) {
      fail(start == "vers" ? "is a Git LFS pointer, not the file itself; run `git lfs pull`"
                           : "is not a GGUF file");
    }
    const auto version = take<std::uint32_t>();
    if (version == 2U << 24 || version == 3U << 24) fail("is big-endian, which is not supported");
    if (version != 2 && version != 3)
      fail(fmt::format("has GGUF version {}, but only 2 and 3 are supported", version));
  }

  std::uint64_t take_count() {
    const auto count = take<std::uint64_t>();
    if (count > max_values - num_values_)
      fail(fmt::format("has more than the limit of {} values in its metadata", max_values));
    num_values_ += count;
    return count;
  }

  ValueType take_type(std::string_view key) {
    const auto type = take<std::uint32_t>();
    if (type > static_cast<std::uint32_t>(ValueType::f64))
      fail(fmt::format("gives {} the unknown type of value {}", key_in_path(key), type));
    return static_cast<ValueType>(type);
  }

  json::value take_value(ValueType type, std::string_view key) {
    switch (type) {
      case ValueType::u8:
        return take<std::uint8_t>();
      case ValueType::i8:
        return take<std::int8_t>();
      case ValueType::u16:
        return take<std::uint16_t>();
      case ValueType::i16:
        return take<std::int16_t>();
      case ValueType::u32:
        return take<std::uint32_t>();
      case ValueType::i32:
        return take<std::int32_t>();
      case ValueType::u64:
        return take<std::uint64_t>();
      case ValueType::i64:
        return take<std::int64_t>();
      case ValueType::f32:
        return take<float>();
      case ValueType::f64:
        return take<double>();
      case ValueType::flag:
        return take<std::uint8_t>() != 0;
      case ValueType::text:
        return json::string_view(take_text());
      case ValueType::list:
        break;
    }
    const ValueType element = take_type(key);
    if (element == ValueType::list)
      fail(fmt::format("has a list of lists in {}, which is not supported", key_in_path(key)));
    json::array list;
    for (std::uint64_t left = take_count(); left > 0; --left)
      list.push_back(take_value(element, key));
    return list;
  }

  json::object read_metadata() {
    json::object metadata;
    for (std::uint64_t left = take_count(); left > 0; --left) {
      const std::string key = take_text();
      if (!metadata.emplace(key, take_value(take_type(key), key)).second)
        fail(fmt::format("has the key {} twice", key_in_path(key)));
    }
    return metadata;
  }

  TensorInfo read_tensor() {
    TensorInfo tensor{.name = take_text(), .file = file_};
    const std::string name = key_in_path(tensor.name);
    const auto num_dimensions = take<std::uint32_t>();
    if (num_dimensions > 4)
      fail(fmt::format("gives the tensor {} {} dimensions, and the limit is 4", name,
                       num_dimensions));
    constexpr std::int64_t limit = std::int64_t{1} << 56;  // No sum below can overflow.
    std::int64_t num_elements = 1;
    for (std::uint32_t i = 0; i < std::max(num_dimensions, 1U); ++i) {
      const std::int64_t extent = num_dimensions > 0 ? take<std::int64_t>() : 1;
      if (extent < 1 || extent > limit / num_elements)
        fail(fmt::format("gives the tensor {} a dimension of {}", name, extent));
      num_elements *= extent;
      tensor.shape.insert(tensor.shape.begin(), extent);
    }
    const auto type = take<std::uint32_t>();
    tensor.type = find_block_type(type);
    if (tensor.type == nullptr)
      fail(fmt::format("has the tensor {} in type {}", name, describe_unsupported_type(type)));
    if (tensor.shape.back() % tensor.type->size() != 0) {
      fail(fmt::format("gives the tensor {} rows of {}, but a block of {} holds {}", name,
                       tensor.shape.back(), tensor.type->name, tensor.type->size()));
    }
    tensor.bytes = num_elements / tensor.type->size() * tensor.type->bytes;
    tensor.offset =
        static_cast<std::int64_t>(std::min<std::uint64_t>(take<std::uint64_t>(), limit));
    return tensor;
  }

  void place(std::vector<TensorInfo>& tensors, std::int64_t data_start) const {
    std::ranges::stable_sort(tensors, {}, &TensorInfo::offset);
    const TensorInfo* before = nullptr;
    for (TensorInfo& tensor : tensors) {
      tensor.offset += data_start;
      if (tensor.offset + tensor.bytes > size_)
        fail_cut_short("the tensor " + key_in_path(tensor.name));
      if (before != nullptr && before->offset + before->bytes > tensor.offset) {
        fail(fmt::format("is damaged: the tensors {} and {} overlap", key_in_path(before->name),
                         key_in_path(tensor.name)));
      }
      before = &tensor;
    }
  }

  std::shared_ptr<File> file_;
  std::int64_t size_;
  std::int64_t position_ = 0;
  std::uint64_t num_values_ = 0;
  std::vector<char> buffer_ = std::vector<char>(1 << 16);
  std::string_view buffered_;
};

}  // namespace

const TensorInfo* Header::find(std::string_view name) const {
  const auto found = std::ranges::find(tensors, name, &TensorInfo::name);
  return found == tensors.end() ? nullptr : &*found;
}

bool starts_like_gguf(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  std::array<char, magic.size()> start{};
  return File(path, File::Mode::read).read(start) == magic;
}

Header read_header(const std::filesystem::path& path) {
  return HeaderReader(path).read();
}

}  // namespace troupe::gguf
