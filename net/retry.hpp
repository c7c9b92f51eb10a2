// What a transfer's result says of trying again.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>

#include <curl/curl.h>

namespace troupe::curl {

/// Such a failure may pass, unlike a bad URL or certificate.
inline bool is_network_fault(CURLcode code) {
  constexpr std::array faults{CURLE_COULDNT_RESOLVE_PROXY,
                              CURLE_COULDNT_RESOLVE_HOST,
                              CURLE_COULDNT_CONNECT,
                              CURLE_SSL_CONNECT_ERROR,
                              CURLE_OPERATION_TIMEDOUT,
                              CURLE_SEND_ERROR,
                              CURLE_RECV_ERROR,
                              CURLE_GOT_NOTHING,
                              CURLE_PARTIAL_FILE,
                              CURLE_WEIRD_SERVER_REPLY,
                              CURLE_HTTP2,
                              CURLE_HTTP2_STREAM};
  return std::ranges::count(faults, code) > 0;
}

/// The wait that the last reply's Retry-After asks for, in seconds or by a date. Unset if it asks
/// for none. It has no upper bound.
inline std::optional<std::chrono::seconds> retry_after(CURL* curl) {
  curl_off_t seconds = 0;
  if (curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds) != CURLE_OK || seconds <= 0)
    return std::nullopt;
  return std::chrono::seconds(seconds);
}

}  // namespace troupe::curl
