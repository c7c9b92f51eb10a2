// A value in a request's body, read with errors that name it.
#pragma once

#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/fwd.hpp>

namespace troupe {

/// Null means absent. Numbers and booleans convert as in pydantic's lax mode, which vLLM's clients
/// rely on: "4" is a number, and "true" and 1 are booleans. Every reader throws a RequestError for
/// a value that does not convert.
class Field {
 public:
  /// The body itself, which must outlive every field taken from it.
  explicit Field(const boost::json::value& body) : value_(&body) {}

  explicit operator bool() const { return value_ != nullptr; }
  const boost::json::value& json() const { return *value_; }
  const std::string& path() const { return path_; }

  /// A member of an object. The members of an absent object are absent.
  Field operator[](std::string_view key) const;
  /// Of a list; 0 if it is absent.
  std::size_t size() const;
  /// The elements of a list, each made as it is reached; none if it is absent.
  auto elements() const {
    return std::views::iota(std::size_t{0}, size()) |
           std::views::transform([list = *this](std::size_t index) { return list.element(index); });
  }
  /// Throws if it is absent.
  const Field& required() const;
  /// Whether it is neither absent, false nor empty: clients often send a field turned off.
  bool is_on() const;
  /// The same field, but absent unless it is on.
  Field if_on() const { return {is_on() ? value_ : nullptr, path_}; }
  /// For a field that is not supported.
  void refuse_if_on() const;
  /// The same for a boolean, which 0 and "false" turn off too.
  void refuse_if_true() const;

  std::optional<bool> boolean() const;
  std::optional<double> number() const;
  std::optional<int> integer() const;
  std::optional<std::int64_t> integer64() const;
  std::optional<std::string> string() const;
  std::optional<std::vector<int>> integers() const;
  /// Of a list; none if it is absent.
  std::vector<std::string> strings() const;
  /// The `type` of an object, which must have one, or `if_absent` if there is no object.
  std::string type_or(std::string_view if_absent) const;

  /// Throws "<path> must be <expected>, got <value>".
  [[noreturn]] void expect(std::string_view expected) const;
  /// Throws "<path> <complaint>".
  [[noreturn]] void fail(std::string_view complaint) const;

 private:
  Field(const boost::json::value* value, std::string path);

  Field element(std::size_t index) const;

  const boost::json::value* value_;
  std::string path_;
};

}  // namespace troupe
