#include "model/hub/hub_http.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <exception>
#include <memory>
#include <utility>

#include <fmt/format.h>

#include "core/support/check.hpp"
#include "core/version.hpp"
#include "net/retry.hpp"

namespace troupe {
namespace {

using curl::set;

constexpr int max_redirects = 10;

template <class Value>
Value info(CURL* curl, CURLINFO key) {
  Value value{};
  TROUPE_CHECK(curl_easy_getinfo(curl, key, &value) == CURLE_OK);
  return value;
}

std::string header(CURL* curl, const char* name) {
  curl_header* found = nullptr;
  return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
}

std::int64_t leading_number(std::string_view text) {
  std::int64_t number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::string bare_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

/// The number after `key` in a header such as `"resolvers";r=0;t=55`, or -1.
std::int64_t parameter(std::string text, std::string_view key) {
  std::erase(text, ' ');
  const std::size_t start = text.find(key);
  return start == std::string::npos ? -1 : leading_number(text.substr(start + key.size()));
}

/// At most an hour, whatever the server says.
std::optional<std::chrono::seconds> requested_wait(CURL* curl, long status) {
  const std::string limit = header(curl, "RateLimit");
  const std::chrono::seconds reset(
      status == 429 && parameter(limit, ";r=") == 0 ? parameter(limit, ";t=") : -1);
  const auto wait = reset.count() >= 0 ? reset : curl::retry_after(curl);
  if (!wait) return std::nullopt;
  return std::min<std::chrono::seconds>(*wait, std::chrono::hours(1));
}

/// True if the answer describes a file that is stored elsewhere.
bool read_headers(CURL* curl, HubReply& reply) {
  reply.status = info<long>(curl, CURLINFO_RESPONSE_CODE);
  reply.error_code = header(curl, "X-Error-Code");
  reply.retry_after = requested_wait(curl, reply.status);
  if (reply.commit.empty()) reply.commit = header(curl, "X-Repo-Commit");
  const std::string linked_etag = header(curl, "X-Linked-Etag");
  const std::string linked_size = header(curl, "X-Linked-Size");
  reply.etag = bare_etag(linked_etag.empty() ? header(curl, "ETag") : linked_etag);
  reply.size = leading_number(linked_size.empty() ? header(curl, "Content-Length") : linked_size);
  return !linked_etag.empty() && !linked_size.empty();
}

/// Hands a body to its sink. An exception waits here, since it cannot pass through libcurl.
struct BodyReader {
  CURL* curl;
  const BodySink& sink;
  std::int64_t offset = -1;
  std::exception_ptr error;

  void read(std::string_view bytes) {
    const long status = info<long>(curl, CURLINFO_RESPONSE_CODE);
    if (status != 200 && status != 206) return;
    if (offset < 0) offset = status == 200 ? 0 : range_start();
    sink(offset, bytes);
    offset += std::ssize(bytes);
  }

  std::int64_t range_start() const {
    constexpr std::string_view unit = "bytes ";
    const std::string range = header(curl, "Content-Range");
    return range.starts_with(unit) ? leading_number(range.substr(unit.size())) : -1;
  }

  static std::size_t on_bytes(char* data, std::size_t /*one*/, std::size_t count, void* self) {
    auto& reader = *static_cast<BodyReader*>(self);
    try {
      reader.read({data, count});
      return count;
    } catch (...) {
      reader.error = std::current_exception();
      return 0;
    }
  }
};

}  // namespace

HubHttp::HubHttp(HubSettings settings) : settings_(std::move(settings)), curl_(curl_easy_init()) {
  TROUPE_CHECK(curl_ != nullptr);
}

HubReply HubHttp::head(const std::string& path, std::chrono::seconds timeout) {
  return perform(path, /*stop_at_link=*/true, [&] {
    set(curl_.get(), CURLOPT_NOBODY, 1L);
    set(curl_.get(), CURLOPT_TIMEOUT, long{timeout.count()});
  });
}

HubReply HubHttp::get(const std::string& path, std::int64_t offset, const BodySink& sink) {
  CURL* curl = curl_.get();
  BodyReader reader{curl, sink};
  HubReply reply = perform(path, /*stop_at_link=*/false, [&] {
    if (offset > 0) set(curl, CURLOPT_RANGE, fmt::format("{}-", offset).c_str());
    set(curl, CURLOPT_CONNECTTIMEOUT, long{settings_.download_timeout.count()});
    set(curl, CURLOPT_LOW_SPEED_TIME, long{settings_.download_timeout.count()});
    set(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(curl, CURLOPT_BUFFERSIZE, 512L << 10);
    set(curl, CURLOPT_WRITEFUNCTION, &BodyReader::on_bytes);
    set(curl, CURLOPT_WRITEDATA, &reader);
  });
  if (reader.error) std::rethrow_exception(reader.error);
  return reply;
}

std::string HubHttp::escape(std::string_view segment) const {
  const std::unique_ptr<char, curl::Releaser<curl_free>> text(
      curl_easy_escape(curl_.get(), segment.data(), static_cast<int>(segment.size())));
  TROUPE_CHECK(text != nullptr);
  return text.get();
}

void HubHttp::prepare(const std::string& url) {
  CURL* curl = curl_.get();
  curl_easy_reset(curl);  // Keeps the open connections.
  set(curl, CURLOPT_URL, url.c_str());
  set(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  set(curl, CURLOPT_NOSIGNAL, 1L);
  set(curl, CURLOPT_USERAGENT, fmt::format("troupe/{}", version()).c_str());
  if (!settings_.ca_bundle.empty()) set(curl, CURLOPT_CAINFO, settings_.ca_bundle.c_str());
  if (!settings_.token.empty() && may_have_token(url, settings_.endpoint)) {
    set(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }
}

HubReply HubHttp::perform(const std::string& path, bool stop_at_link,
                          const std::function<void()>& configure) {
  CURL* curl = curl_.get();
  HubReply reply;
  std::string url = settings_.endpoint + path;
  for (int hop = 0; hop <= max_redirects; ++hop) {
    prepare(url);
    configure();
    std::array<char, CURL_ERROR_SIZE> detail{};
    set(curl, CURLOPT_ERRORBUFFER, detail.data());
    const CURLcode code = curl_easy_perform(curl);
    set(curl, CURLOPT_ERRORBUFFER, nullptr);
    if (code != CURLE_OK) {
      return {.failure = detail[0] != '\0' ? detail.data() : curl_easy_strerror(code),
              .is_network_fault = curl::is_network_fault(code)};
    }
    const bool is_link = read_headers(curl, reply);
    const char* next = info<const char*>(curl, CURLINFO_REDIRECT_URL);
    if (next == nullptr || (is_link && stop_at_link)) return reply;
    url = next;
  }
  return {.failure = fmt::format("more than {} redirects", max_redirects)};
}

}  // namespace troupe
