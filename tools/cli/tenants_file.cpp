#include "tools/cli/tenants_file.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/intake/validation.hpp"
#include "tools/cli/yaml_file.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_name_bytes = 64;

class TenantsReader {
 public:
  TenantsReader(const std::string& path, std::vector<TenantKey> numbered)
      : path_(path), tenants_(std::move(numbered)) {
    for (const TenantKey& each : tenants_) {
      key_places_.emplace(each.key, "in --api-key");
      taken_names_.insert(each.tenant.name);
    }
  }

  std::vector<TenantKey> read() {
    const std::vector<YAML::Node> documents = load();
    if (documents.size() > 1) fail(documents[1].Mark(), "a second document begins");
    if (documents.empty() || (documents[0].IsMap() && documents[0].size() == 0))
      throw SetupError(fmt::format("{} has no tenants", path_));
    if (!documents[0].IsMap())
      fail(documents[0].Mark(), "expected a tenant's name and a colon, with its settings below");
    for (const auto& entry : documents[0]) add_tenant(entry.first, entry.second);
    for (const auto& entry : documents[0]) {
      if (key_places_.contains(entry.first.Scalar()))
        fail(entry.first.Mark(), "this name is also a key, and names appear in metrics and logs");
    }
    return std::move(tenants_);
  }

 private:
  [[noreturn]] void fail(const YAML::Mark& place, std::string_view complaint) const {
    throw SetupError(fmt::format("{}, line {}: {}", path_, place.line + 1, complaint));
  }

  std::vector<YAML::Node> load() const {
    try {
      return read_yaml_documents(path_);
    } catch (const YAML::Exception& error) {
      fail(error.mark, "this is not valid YAML; check the indentation, and put keys in quotes");
    }
  }

  std::string name_in(const YAML::Node& node, const YAML::Mark& place, const char* what) const {
    const std::string name = node.IsScalar() ? node.Scalar() : "";
    const bool is_plain = std::ranges::all_of(name, [](unsigned char each) {
      return std::isalnum(each) != 0 || each == '.' || each == '_' || each == '-';
    });
    if (is_plain && !name.empty() && name.size() <= max_name_bytes) return name;
    fail(place, fmt::format("{} must be 1 to {} letters, digits, dots, dashes or underscores", what,
                            max_name_bytes));
  }

  void add_tenant(const YAML::Node& name, const YAML::Node& settings) {
    Tenant tenant{.name = name_in(name, name.Mark(), "a tenant's name")};
    if (!taken_names_.insert(tenant.name).second)
      fail(name.Mark(), "this name is taken by an earlier tenant, by --api-key, or is \"default\"");
    if (!settings.IsMap())
      fail(name.Mark(), "a tenant's settings go on indented lines below it, such as \"key: KEY\"");
    std::vector<std::string> keys;
    std::set<std::string> seen;
    for (const auto& entry : settings) {
      const std::string field = entry.first.IsScalar() ? entry.first.Scalar() : "";
      const YAML::Mark place = entry.first.Mark();
      if (!seen.insert(field).second) fail(place, "this tenant has that setting already");
      if (field != "key" && field != "keys") {
        set(tenant, field, entry.second, place);
      } else if (entry.second.IsSequence()) {
        for (const YAML::Node& key : entry.second) keys.push_back(claim_key(key, key.Mark()));
      } else {
        keys.push_back(claim_key(entry.second, place));
      }
    }
    if (keys.empty()) fail(name.Mark(), "this tenant has no key");
    for (std::string& key : keys) tenants_.push_back({std::move(key), tenant});
  }

  void set(Tenant& tenant, const std::string& field, const YAML::Node& value,
           const YAML::Mark& place) const {
    if (field == "weight") {
      const bool is_number = YAML::convert<double>::decode(value, tenant.weight);
      if (!(is_number && tenant.weight >= min_tenant_weight && tenant.weight <= max_tenant_weight))
        fail(place, fmt::format("weight must be a number from {} to {}", min_tenant_weight,
                                max_tenant_weight));
    } else if (field == "admin") {
      if (!YAML::convert<bool>::decode(value, tenant.is_admin))
        fail(place, "admin must be true or false");
    } else if (field == "cache_group" || field == "cache-group") {
      tenant.cache_group = name_in(value, place, "cache_group");
    } else {
      fail(place, "a tenant's settings are key, keys, weight, admin and cache_group");
    }
  }

  std::string claim_key(const YAML::Node& node, const YAML::Mark& place) {
    std::string key = node.IsScalar() ? node.Scalar() : "";
    const auto is_visible = [](char each) { return each > ' ' && each <= '~'; };
    if (key.empty() || !std::ranges::all_of(key, is_visible))
      fail(place, "a key must be a word of visible ASCII characters, with no spaces");
    const auto [first, is_new] =
        key_places_.emplace(key, fmt::format("on line {}", place.line + 1));
    if (!is_new) fail(place, "this key is also " + first->second);
    return key;
  }

  const std::string& path_;
  std::vector<TenantKey> tenants_;
  std::map<std::string, std::string> key_places_;
  std::set<std::string> taken_names_{"default"};  ///< The label of a server without keys.
};

}  // namespace

std::vector<TenantKey> read_tenants(const std::string& path,
                                    std::span<const std::string> api_keys) {
  if (path.empty()) return numbered_tenants(api_keys);
  return TenantsReader(path, numbered_tenants(api_keys)).read();
}

}  // namespace troupe
