#include "metrics/loggers/otlp_client.hpp"

#include <algorithm>
#include <optional>
#include <ranges>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "core/support/json.hpp"
#include "core/support/percent_decode.hpp"
#include "net/curl_handles.hpp"

namespace troupe {
namespace {

constexpr long timeout_seconds = 10;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::optional<std::string> header_line(std::string_view pair) {
  const std::size_t equals = pair.find('=');
  const std::string name(trimmed(pair.substr(0, equals)));
  if (equals == std::string_view::npos || name.empty()) return std::nullopt;
  std::string line = name + ": " + percent_decode(trimmed(pair.substr(equals + 1)));
  if (line.find_first_of(std::string{'\r', '\n', '\0'}) != std::string::npos) return std::nullopt;
  return line;
}

std::size_t discard(char* /*data*/, std::size_t /*one*/, std::size_t count, void* /*context*/) {
  return count;
}

}  // namespace

std::string otlp_traces_url(const std::string& endpoint) {
  if (endpoint.starts_with("grpc://") || endpoint.starts_with("grpcs://")) {
    throw SetupError(
        "--otlp-traces-endpoint does not support grpc://; give the collector's OTLP/HTTP address, "
        "such as http://HOST:4318");
  }
  curl::Url url;
  if (url.set(CURLUPART_URL, endpoint) != CURLUE_OK ||
      !url.get(CURLUPART_SCHEME).starts_with("http")) {
    throw SetupError("--otlp-traces-endpoint must be an http:// or https:// URL, got " +
                     quote(endpoint));
  }
  std::string path = url.get(CURLUPART_PATH);
  if (path.ends_with('/')) path.pop_back();
  if (!path.ends_with("/v1/traces")) path += "/v1/traces";
  TROUPE_CHECK(url.set(CURLUPART_PATH, path) == CURLUE_OK);
  return url.get(CURLUPART_URL);
}

std::vector<std::string> parse_otlp_headers(std::string_view list, std::string_view variable) {
  std::vector<std::string> lines;
  for (const auto part : std::views::split(list, ',')) {
    const std::string_view pair = trimmed({part.begin(), part.end()});
    if (pair.empty()) continue;
    std::optional<std::string> line = header_line(pair);
    if (!line) {
      // The message leaves the text out, since these headers usually hold a key.
      throw SetupError(
          fmt::format("{} must have the form name=value,name=value, with no line break or NUL, but "
                      "its entry {} does not",
                      variable, lines.size() + 1));
    }
    lines.push_back(std::move(*line));
  }
  return lines;
}

struct OtlpClient::Connection {
  curl::Headers headers;
  curl::Easy easy{curl_easy_init()};
};

OtlpClient::OtlpClient(const std::string& url, std::vector<std::string> headers)
    : connection_(std::make_unique<Connection>()) {
  headers.emplace_back("Content-Type: application/x-protobuf");
  headers.emplace_back("Expect:");  // Or libcurl waits for leave to send a large body.
  for (const std::string& line : headers) connection_->headers.add(line);
  CURL* easy = connection_->easy.get();
  curl::set(easy, CURLOPT_URL, url.c_str());
  curl::set(easy, CURLOPT_HTTPHEADER, connection_->headers.get());
  curl::set(easy, CURLOPT_NOSIGNAL, 1L);
  curl::set(easy, CURLOPT_TIMEOUT, timeout_seconds);
  curl::set(easy, CURLOPT_WRITEFUNCTION, &discard);
}

OtlpClient::~OtlpClient() = default;

void OtlpClient::post(const std::string& message) {
  CURL* easy = connection_->easy.get();
  curl::set(easy, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(message.size()));
  curl::set(easy, CURLOPT_POSTFIELDS, message.data());
  if (const CURLcode code = curl_easy_perform(easy); code != CURLE_OK) {
    throw std::runtime_error(std::string("no OTLP/HTTP answer from the collector: ") +
                             curl_easy_strerror(code));
  }
  long status = 0;
  curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
  if (status / 100 != 2)
    throw std::runtime_error("the collector answered with status " + std::to_string(status));
}

}  // namespace troupe
