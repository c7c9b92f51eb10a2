// The file of `--tenants`, which docs/tenants.md describes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "api/routes/tenant.hpp"

namespace troupe {

/// The holders of `api_keys`, and then those in the file, if `path` is not empty. Throws a
/// SetupError that gives the line but none of its text, since any of that may be a key.
std::vector<TenantKey> read_tenants(const std::string& path, std::span<const std::string> api_keys);

}  // namespace troupe
