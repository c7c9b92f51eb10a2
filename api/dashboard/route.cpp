// Serves the dashboard under a policy that lets it run its own code and reach only this server.
#include <array>

#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "api/dashboard/page.hpp"
#include "api/routes/routes.hpp"

namespace troupe::route {
namespace {

std::string_view content_of(std::string_view tag) {
  const std::size_t opening = dashboard_page.find(fmt::format("<{}", tag));
  const std::size_t first = dashboard_page.find('>', opening) + 1;
  return dashboard_page.substr(first, dashboard_page.find(fmt::format("</{}>", tag)) - first);
}

std::string sha256_in_base64(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  std::array<unsigned char, std::size_t{2} * SHA256_DIGEST_LENGTH> encoded{};
  const int size = EVP_EncodeBlock(encoded.data(), digest.data(), SHA256_DIGEST_LENGTH);
  return {encoded.begin(), encoded.begin() + size};
}

/// Trusted types make the browser refuse any string as markup, so a user's text stays text.
std::string content_security_policy() {
  return fmt::format(
      "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; connect-src 'self'; "
      "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
      "require-trusted-types-for 'script'",
      sha256_in_base64(content_of("script")), sha256_in_base64(content_of("style")));
}

void dashboard(const Call& call) {
  static const std::string policy = content_security_policy();
  call.exchange->add_header("Content-Security-Policy", policy);
  call.exchange->add_header("X-Content-Type-Options", "nosniff");
  call.exchange->add_header("Cache-Control", "no-cache");
  call.exchange->send(200, "text/html; charset=utf-8", std::string(dashboard_page));
}

/// The page's links are relative, so they would lead astray from an address that ends in a slash.
void dashboard_or_redirect(const Call& call) {
  if (!call.exchange->request().path.ends_with('/')) return dashboard(call);
  // Relative, since a proxy may have taken a prefix off. Each round drops one slash.
  const bool has_more = call.exchange->request().path.ends_with("//");
  call.exchange->add_header("Location", has_more ? "../" : "../dashboard");
  call.exchange->send(307, "", "");
}

}  // namespace

Routes dashboard_routes() {
  return {
      {"GET", "/dashboard", Access::open, dashboard_or_redirect},
  };
}

}  // namespace troupe::route
