// HTTP requests to the hub, on libcurl.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "model/hub/hub_settings.hpp"
#include "net/curl_handles.hpp"

namespace troupe {

/// What the hub said along a chain of redirects. A header that it did not send is empty.
struct HubReply {
  std::string failure;            ///< Empty, or why no whole answer came.
  bool is_network_fault = false;  ///< The failure may pass, unlike a bad URL or certificate.
  long status = 0;
  std::string error_code;  ///< Such as "GatedRepo".
  std::string commit;
  std::string etag;        ///< Without quotes.
  std::int64_t size = -1;  ///< Of the body, or of the file that a redirect leads to.
  std::optional<std::chrono::seconds> retry_after;
};

/// Takes bytes of the file and the offset that they belong at. It may throw.
using BodySink = std::function<void(std::int64_t offset, std::string_view bytes)>;

class HubHttp {
 public:
  explicit HubHttp(HubSettings settings);

  /// `path` follows the endpoint. Stops at a redirect that describes the file itself.
  HubReply head(const std::string& path, std::chrono::seconds timeout);
  /// Asks for the bytes from `offset` on. A server may send them all instead.
  HubReply get(const std::string& path, std::int64_t offset, const BodySink& sink);

  /// Percent-encodes one segment of a path.
  std::string escape(std::string_view segment) const;

 private:
  void prepare(const std::string& url);
  /// Follows redirects, with `configure` setting each request's options.
  HubReply perform(const std::string& path, bool stop_at_link,
                   const std::function<void()>& configure);

  HubSettings settings_;
  curl::Easy curl_;
};

}  // namespace troupe
