#include "tools/bench/server.hpp"

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "net/curl_handles.hpp"

namespace troupe::bench {
namespace {

/// Removes what is before the next comma, and the comma.
std::string_view take_item(std::string_view& text) {
  const std::string_view item = text.substr(0, text.find(','));
  text.remove_prefix(std::min(text.size(), item.size() + 1));
  return item;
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
  curl::Url url;
  const CURLUcode code = url.set(CURLUPART_URL, text);
  if (code != CURLUE_OK)
    throw SetupError(fmt::format("{} is not a URL: {}", quote(text), curl_url_strerror(code)));
  // A URL goes into the report, so it must hold no secret.
  if (!url.get(CURLUPART_USER).empty() || !url.get(CURLUPART_QUERY).empty())
    throw SetupError("a server's URL may have no user, password or query; use --api-key for a key");
  const std::string scheme = url.get(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https")
    throw SetupError(fmt::format("{} is neither http nor https", quote(text)));
  const std::string port = url.get(CURLUPART_PORT);
  const std::string host = url.get(CURLUPART_HOST) + (port.empty() ? "" : ":" + port);
  return {host, scheme + "://" + host + base_path(url.get(CURLUPART_PATH))};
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
