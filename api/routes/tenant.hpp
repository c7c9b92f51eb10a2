// Who is calling: the holder of an API key.
#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/http/http.hpp"

namespace troupe {

struct Tenant {
  std::string name;  ///< Empty on a server without keys.
  bool is_admin = false;
  double weight = 1;
  std::string cache_group;  ///< Empty if it shares no cached prefix.

  /// Whether it may see a record of the tenant with this name.
  bool may_see(std::string_view owner) const { return is_admin || owner == name; }
};

struct TenantKey {
  std::string key;
  Tenant tenant;
};

/// The holders of the keys of `--api-key`: `key-1`, who is the admin, `key-2` and so on.
std::vector<TenantKey> numbered_tenants(std::span<const std::string> api_keys);

/// Any thread may use it. With no keys, every caller is the one tenant, and an admin.
class TenantDirectory {
 public:
  /// A key that is listed twice belongs to its first holder.
  void replace(std::span<const TenantKey> keys);
  bool has_keys() const;
  /// Nothing unless a known key is the request's bearer token, or else its `x-api-key`.
  std::optional<Tenant> find(const HttpRequest& request) const;

 private:
  using Digest = std::array<unsigned char, 32>;

  struct Entry {
    Digest digest;
    Tenant tenant;
  };

  static Digest digest_of(std::string_view key);
  const Entry* entry_for(std::string_view key) const;

  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace troupe
