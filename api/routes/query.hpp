// Typed values from a URL's query. A bad one is a RequestError that names it.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace troupe {

/// Each getter gives nothing for a name that is absent.
class Query {
 public:
  explicit Query(std::string_view text) : text_(text) {}

  std::optional<std::string> text(const std::string& name) const;
  std::optional<std::size_t> count(const std::string& name) const;
  /// Above 0, and at most `limit`.
  std::optional<double> seconds(const std::string& name, double limit) const;
  std::optional<double> unix_time(const std::string& name) const;
  std::optional<bool> flag(const std::string& name) const;
  /// The index of its value among `words`.
  std::optional<std::size_t> choice(const std::string& name,
                                    std::initializer_list<std::string_view> words) const;

 private:
  std::string_view text_;
};

/// The index of `word`, which came in the parameter `name`, among `words`.
std::size_t index_among(const std::string& name, std::string_view word,
                        std::initializer_list<std::string_view> words);

}  // namespace troupe
