#include "api/routes/tenant.hpp"

#include <array>

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

namespace troupe {
namespace {

/// Compares digests, so that the time taken tells nothing of the key or of its length.
bool is_same_secret(std::string_view left, std::string_view right) {
  const auto digest = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> bytes{};
    SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), bytes.data());
    return bytes;
  };
  return CRYPTO_memcmp(digest(left).data(), digest(right).data(), SHA256_DIGEST_LENGTH) == 0;
}

}  // namespace

std::optional<Tenant> find_tenant(std::span<const std::string> api_keys,
                                  std::string_view authorization) {
  constexpr std::string_view scheme = "Bearer ";
  if (api_keys.empty()) return Tenant{.is_admin = true};
  if (!boost::istarts_with(authorization, scheme)) return std::nullopt;
  // Every key is compared, the last first, so one that is listed twice has its first number.
  std::size_t number = 0;
  for (std::size_t each = api_keys.size(); each > 0; --each) {
    if (is_same_secret(authorization.substr(scheme.size()), api_keys[each - 1])) number = each;
  }
  if (number == 0) return std::nullopt;
  return Tenant{.name = fmt::format("key-{}", number), .is_admin = number == 1};
}

}  // namespace troupe
