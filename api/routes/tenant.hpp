// Who is calling: the holder of an API key.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace troupe {

struct Tenant {
  std::string name;  ///< `key-1` for the first key, and so on. Empty on a server without keys.
  bool is_admin = false;

  /// Whether it may see a record of the tenant with this name.
  bool may_see(std::string_view owner) const { return is_admin || owner == name; }
};

/// Nothing if the Authorization header has none of the keys. The holder of the first is the admin,
/// and with no keys everyone is.
std::optional<Tenant> find_tenant(std::span<const std::string> api_keys,
                                  std::string_view authorization);

}  // namespace troupe
