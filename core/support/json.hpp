// Reading and writing JSON text, the same way everywhere.
#pragma once

#include <cstddef>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

#include <boost/json/fwd.hpp>

namespace troupe {

class JsonError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline constexpr int default_json_depth = 64;

/// Skips a byte-order mark. Throws JsonError, with the line and column of the fault. `flag` is
/// the one that sets `max_depth`, if one does.
boost::json::value parse_json(std::string_view text, int max_depth = default_json_depth,
                              std::string_view flag = {});

/// Null if the member is absent or null.
const boost::json::value* find_member(const boost::json::object& object, std::string_view key);

/// Compact text. Unlike boost::json::serialize it writes 0.25 rather than 2.5E-1, and null for a
/// number that is not finite.
std::string to_json_text(const boost::json::value& value);

/// Writes an object as `to_json_text` does, a part at a time: a tree of values takes several times
/// the memory of its text.
class JsonObjectWriter {
 public:
  void add_members(const boost::json::object& members);
  /// Makes each element as it is written, in order.
  void add_array(std::string_view key, std::size_t size,
                 const std::function<boost::json::value(std::size_t)>& element);
  std::string finish() &&;

 private:
  std::string text_ = "{";
};

/// `text` as a quoted JSON string, cut short if long: how a user's text goes into a message or log.
std::string quote(std::string_view text);

}  // namespace troupe
