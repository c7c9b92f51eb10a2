// The types that a tool's schema gives its parameters, for syntaxes whose values do not show
// theirs.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include <boost/json/fwd.hpp>

namespace troupe {

/// A set of these bits.
using ValueTypes = unsigned;
namespace value_type {
inline constexpr ValueTypes null = 1;
inline constexpr ValueTypes boolean = 2;
inline constexpr ValueTypes number = 4;
inline constexpr ValueTypes array = 8;
inline constexpr ValueTypes object = 16;
inline constexpr ValueTypes string = 32;
inline constexpr ValueTypes fraction = 64;  ///< Beside `number`, where it need not be an integer.
}  // namespace value_type

/// As in vLLM, a parameter whose type cannot be told is a string.
class ParameterTypes {
 public:
  ParameterTypes() = default;
  /// `parameters` may be any JSON.
  explicit ParameterTypes(const boost::json::value& parameters);

  ValueTypes of(std::string_view key) const;
  /// Of a parameter that the schema does not name.
  ValueTypes of_others() const { return others_ == 0 ? value_type::string : others_; }

 private:
  std::map<std::string, ValueTypes, std::less<>> by_key_;
  ValueTypes others_ = 0;
};

ValueTypes type_of_value(const boost::json::value& value);

/// The JSON for a value that was written as bare text. It is a string if the text is not JSON, or
/// if `types` has strings and not the text's own type. Where it cannot be a string, `TRUE` and `1`
/// are read as a boolean, and `07` and `+7` as a number.
std::string typed_json(std::string_view text, ValueTypes types);

}  // namespace troupe
