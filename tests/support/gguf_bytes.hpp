// Writes small GGUF files from a description, which need not make sense.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <boost/json/value.hpp>

namespace troupe::test {

class GgufWriter {
 public:
  static constexpr std::uint64_t tensor_room = 1024;

  /// `keys` has the metadata, and `tensors` a list for each: its type's number, then its dimensions
  /// from the innermost. Each tensor gets `tensor_room` bytes, whatever it needs.
  GgufWriter(const boost::json::object& keys, const boost::json::object& tensors) {
    put<std::uint32_t>(3);
    put<std::uint64_t>(tensors.size());
    put<std::uint64_t>(keys.size());
    for (const auto& member : keys) {
      put_text(member.key());
      put(type_of(member.value()));
      put_value(member.value());
    }
    std::uint64_t offset = 0;
    for (const auto& member : tensors) {
      put_tensor(member.key(), member.value());
      put(offset);
      offset += tensor_room;
    }
    bytes_.resize((bytes_.size() + 31) / 32 * 32);
    // As float32 or float16, these are all negative and finite.
    for (std::uint64_t at = 0; at < offset; ++at) bytes_ += static_cast<char>(0xA0 + at * 7 % 31);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  template <typename Number>
  void put(Number number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }

  void put_text(std::string_view text) {
    put<std::uint64_t>(text.size());
    bytes_ += text;
  }

  static std::int64_t whole(const boost::json::value& value) {
    return value.is_int64() ? value.get_int64() : 0;
  }

  static std::uint32_t type_of(const boost::json::value& value) {
    if (value.is_double()) return 12;
    if (value.is_bool()) return 7;
    if (value.is_string()) return 8;
    return value.is_array() ? 9 : 11;
  }

  void put_value(const boost::json::value& value) {
    if (value.is_double()) return put(value.get_double());
    if (value.is_bool()) return put(value.get_bool());
    if (value.is_string()) return put_text(value.get_string());
    if (!value.is_array()) return put(whole(value));
    const boost::json::array& list = value.get_array();
    put(list.empty() ? 0 : type_of(list.front()));
    put<std::uint64_t>(list.size());
    for (const boost::json::value& element : list) put_value(element);
  }

  void put_tensor(std::string_view name, const boost::json::value& description) {
    const bool is_listed = description.is_array() && !description.get_array().empty();
    const boost::json::array numbers = is_listed ? description.get_array() : boost::json::array(1);
    put_text(name);
    put<std::uint32_t>(numbers.size() - 1);
    for (std::size_t i = 1; i < numbers.size(); ++i) put(whole(numbers[i]));
    put<std::uint32_t>(whole(numbers.front()));
  }

  std::string bytes_ = "GGUF";
};

}  // namespace troupe::test
