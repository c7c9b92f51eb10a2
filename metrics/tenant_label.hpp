// What a tenant is called where it must have a name.
#pragma once

#include <functional>
#include <string_view>

namespace troupe {

/// For requests that have no tenant. Prometheus would take an empty label for none.
inline constexpr std::string_view default_tenant_label = "default";

constexpr std::string_view tenant_label(std::string_view tenant) {
  return tenant.empty() ? default_tenant_label : tenant;
}

/// Whether a caller may see the ids and the bills of the tenant with this name.
using MaySee = std::function<bool(std::string_view tenant)>;

}  // namespace troupe
