// Reads the fields of a model's JSON files, with errors that name the file, field, value and limit.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/value.hpp>

namespace troupe {

/// A null field reads as an absent one. Every failure is a SetupError.
class JsonFields {
 public:
  /// `text` must hold an object.
  JsonFields(std::string_view text, std::string_view file_name);
  JsonFields(boost::json::object members, std::string place);

  /// These fields, and those of `defaults` that they lack. A null one is not lacking.
  JsonFields with_defaults(const JsonFields& defaults) const;

  const boost::json::object& members() const { return members_; }
  /// Null for a field that is absent or null.
  const boost::json::value* find(std::string_view key) const;

  std::optional<int> integer(std::string_view key, int min, int max) const;
  int required_integer(std::string_view key, int min, int max) const;
  std::optional<double> number(std::string_view key, double min, double max) const;
  double required_number(std::string_view key, double min, double max) const;
  std::vector<double> required_numbers(std::string_view key, std::size_t count, double min,
                                       double max) const;
  /// Empty if it is absent.
  std::vector<int> integers(std::string_view key, int min, int max) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;
  std::optional<JsonFields> object(std::string_view key) const;
  JsonFields object_or_empty(std::string_view key) const;

  /// Throws "FILE: KEY is VALUE, but `rule`".
  [[noreturn]] void refuse(std::string_view key, std::string_view rule) const;

 private:
  boost::json::object members_;
  std::string place_;  ///< What goes before a key in a message, such as "config.json: outer."
};

}  // namespace troupe
