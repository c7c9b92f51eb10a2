#include "tools/bench/server.hpp"

#include <memory>

#include <curl/curl.h>
#include <fmt/core.h>

#include "core/error.hpp"
#include "core/json.hpp"
#include "core/utf8.hpp"

namespace troupe::bench {
namespace {

/// Removes what is before the next comma, and the comma.
std::string_view take_item(std::string_view& text) {
  const std::string_view item = text.substr(0, text.find(','));
  text.remove_prefix(std::min(text.size(), item.size() + 1));
  return item;
}

std::string part_of(CURLU* url, CURLUPart part) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, 0) != CURLUE_OK) return {};
  return std::unique_ptr<char, decltype(&curl_free)>(text, curl_free).get();
}

/// People paste a server's root, the base URL of an SDK, or a whole route.
std::string base_path(std::string path) {
  while (path.ends_with('/')) path.pop_back();
  for (const std::string_view route : {"/chat/completions", "/completions"}) {
    if (path.ends_with(route)) return path.substr(0, path.size() - route.size());
  }
  return path.ends_with("/v1") ? path : path + "/v1";
}

Server parse_url(std::string text) {
  if (text.find("://") == std::string::npos) text.insert(0, "http://");
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  const CURLUcode code = curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0);
  if (code != CURLUE_OK)
    throw SetupError(fmt::format("{} is not a URL: {}", quote(text), curl_url_strerror(code)));
  // A URL goes into the report, so it must hold no secret.
  if (!part_of(url.get(), CURLUPART_USER).empty() || !part_of(url.get(), CURLUPART_QUERY).empty())
    throw SetupError("a server's URL may have no user, password or query; use --api-key for a key");
  const std::string scheme = part_of(url.get(), CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https")
    throw SetupError(fmt::format("{} is neither http nor https", quote(text)));
  const std::string port = part_of(url.get(), CURLUPART_PORT);
  const std::string host = part_of(url.get(), CURLUPART_HOST) + (port.empty() ? "" : ":" + port);
  return {host, scheme + "://" + host + base_path(part_of(url.get(), CURLUPART_PATH))};
}

}  // namespace

Server parse_server(std::string_view text) {
  const std::string valid = to_valid_utf8(text);
  text = valid;
  std::string_view address = take_item(text);
  std::string_view name;
  if (const auto end = address.find_first_of("=:/"); end != address.npos && address[end] == '=') {
    name = address.substr(0, end);
    address.remove_prefix(end + 1);
  }
  Server server = parse_url(std::string(address));
  if (!name.empty()) server.name = name;
  while (!text.empty()) {
    const std::string_view setting = take_item(text);
    if (setting == "split-n") {
      server.split_n = true;
    } else if (setting.starts_with("model=")) {
      server.model = setting.substr(setting.find('=') + 1);
    } else {
      throw SetupError(
          fmt::format("{} is not a server's setting; use model=MODEL or split-n", quote(setting)));
    }
  }
  return server;
}

}  // namespace troupe::bench
