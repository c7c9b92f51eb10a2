#include "api/routes/tenant.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

namespace troupe {

std::vector<TenantKey> numbered_tenants(std::span<const std::string> api_keys) {
  std::vector<TenantKey> keys;
  for (const std::string& key : api_keys)
    keys.push_back(
        {key, {.name = fmt::format("key-{}", keys.size() + 1), .is_admin = keys.empty()}});
  return keys;
}

void TenantDirectory::replace(std::span<const TenantKey> keys) {
  std::vector<Entry> entries;
  for (const TenantKey& each : keys) entries.push_back({digest_of(each.key), each.tenant});
  const std::lock_guard lock(mutex_);
  entries_.swap(entries);
}

bool TenantDirectory::has_keys() const {
  const std::lock_guard lock(mutex_);
  return !entries_.empty();
}

std::optional<Tenant> TenantDirectory::find(const HttpRequest& request) const {
  constexpr std::string_view scheme = "Bearer ";
  const std::string_view authorization = request.header("authorization");
  const std::lock_guard lock(mutex_);
  if (entries_.empty()) return Tenant{.is_admin = true};
  const Entry* entry = nullptr;
  if (boost::istarts_with(authorization, scheme))
    entry = entry_for(authorization.substr(scheme.size()));
  if (entry == nullptr) entry = entry_for(request.header("x-api-key"));
  return entry == nullptr ? std::nullopt : std::optional(entry->tenant);
}

TenantDirectory::Digest TenantDirectory::digest_of(std::string_view key) {
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), digest.data());
  return digest;
}

/// Compares digests, and all of them, so that the time taken tells nothing of any key.
const TenantDirectory::Entry* TenantDirectory::entry_for(std::string_view key) const {
  if (key.empty()) return nullptr;
  const Digest digest = digest_of(key);
  const Entry* found = nullptr;
  for (const Entry& entry : entries_) {
    const bool is_same = CRYPTO_memcmp(entry.digest.data(), digest.data(), digest.size()) == 0;
    if (is_same && found == nullptr) found = &entry;
  }
  return found;
}

}  // namespace troupe
