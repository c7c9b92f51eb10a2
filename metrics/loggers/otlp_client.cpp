#include "metrics/loggers/otlp_client.hpp"

#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>

#include "core/support/json.hpp"
#include "core/version.hpp"
#include "metrics/loggers/gzip.hpp"
#include "metrics/random_bytes.hpp"
#include "net/curl_handles.hpp"
#include "net/retry.hpp"

namespace troupe {
namespace {

constexpr std::chrono::milliseconds first_backoff{250};
constexpr std::chrono::seconds max_backoff{8};
/// So that one wild Retry-After does not end the traces for good.
constexpr std::chrono::seconds max_retry_after{300};
constexpr std::size_t max_reply_bytes = 4 << 20;

struct CollectorReply {
  CURLcode code = CURLE_OK;
  long status = 0;  ///< 0 if none came.
  std::string body;
  std::chrono::seconds retry_after{};
};

std::size_t keep_body(char* data, std::size_t /*one*/, std::size_t count, void* context) {
  std::string& body = *static_cast<std::string*>(context);
  if (body.size() + count > max_reply_bytes) return 0;
  body.append(data, count);
  return count;
}

bool is_accepted(const CollectorReply& reply) {
  return reply.code == CURLE_OK && reply.status / 100 == 2;
}

bool is_retryable(const CollectorReply& reply) {
  if (reply.status != 0) return reply.status == 429 || (reply.status >= 502 && reply.status <= 504);
  return curl::is_network_fault(reply.code);
}

std::string failure_in(const CollectorReply& reply) {
  if (reply.code != CURLE_OK)
    return fmt::format("no OTLP/HTTP answer from the collector: {}",
                       curl_easy_strerror(reply.code));
  std::string text = fmt::format("the collector answered with status {}", reply.status);
  if (const std::string reason = otlp::decode_refusal(reply.body); !reason.empty())
    text += ": " + quote(reason);
  if (reply.status == 404) text += " (the path for traces usually ends in /v1/traces)";
  return text;
}

/// Between 80% and 120% of it, so that servers that failed together do not come back together.
Duration jittered(Duration backoff) {
  const int draw = static_cast<unsigned char>(random_bytes(1)[0]);
  return backoff * 4 / 5 + backoff * 2 / 5 * draw / 255;
}

}  // namespace

struct OtlpClient::Connection {
  CollectorReply exchange(const std::string& message, Duration timeout) const {
    const auto timeout_ms = std::chrono::ceil<std::chrono::milliseconds>(timeout).count();
    CollectorReply reply;
    curl::set(easy.get(), CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(message.size()));
    curl::set(easy.get(), CURLOPT_POSTFIELDS, message.data());
    curl::set(easy.get(), CURLOPT_TIMEOUT_MS, std::max<long>(timeout_ms, 1));
    curl::set(easy.get(), CURLOPT_WRITEDATA, &reply.body);
    reply.code = curl_easy_perform(easy.get());
    curl_easy_getinfo(easy.get(), CURLINFO_RESPONSE_CODE, &reply.status);
    if (const auto wait = curl::retry_after(easy.get()))
      reply.retry_after = std::min(*wait, max_retry_after);
    return reply;
  }

  curl::Headers headers;
  curl::Easy easy{curl_easy_init()};
};

OtlpClient::OtlpClient(const CollectorSettings& settings)
    : connection_(std::make_unique<Connection>()),
      timeout_(settings.timeout),
      uses_gzip_(settings.uses_gzip) {
  curl::Headers& headers = connection_->headers;
  for (const std::string& line : settings.headers) headers.add(line);
  headers.add("Content-Type: application/x-protobuf");
  if (uses_gzip_) headers.add("Content-Encoding: gzip");
  headers.add("Expect:");  // Or libcurl waits for leave to send a large body.
  CURL* easy = connection_->easy.get();
  curl::set(easy, CURLOPT_URL, settings.url.c_str());
  curl::set(easy, CURLOPT_HTTPHEADER, headers.get());
  curl::set(easy, CURLOPT_USERAGENT, fmt::format("troupe/{}", version()).c_str());
  curl::set(easy, CURLOPT_ACCEPT_ENCODING, "gzip");
  curl::set(easy, CURLOPT_NOSIGNAL, 1L);
  curl::set(easy, CURLOPT_WRITEFUNCTION, &keep_body);
  if (!settings.trusted_certificates.empty()) {
    curl::set(easy, CURLOPT_CAINFO, settings.trusted_certificates.c_str());
    curl::set(easy, CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }
  if (!settings.client_certificate.empty())
    curl::set(easy, CURLOPT_SSLCERT, settings.client_certificate.c_str());
  if (!settings.client_key.empty()) curl::set(easy, CURLOPT_SSLKEY, settings.client_key.c_str());
  curl::set(easy, CURLOPT_KEYPASSWD, "");  // Or OpenSSL asks the terminal for a locked key's.
}

OtlpClient::~OtlpClient() = default;

otlp::PartialSuccess OtlpClient::post(const std::string& message) {
  const auto now = [] { return std::chrono::steady_clock::now(); };
  const std::string body = uses_gzip_ ? gzip(message) : message;
  wait_until(welcome_from_);
  const TimePoint deadline = now() + timeout_;
  for (Duration backoff = first_backoff;; backoff = std::min<Duration>(2 * backoff, max_backoff)) {
    const CollectorReply reply = connection_->exchange(body, deadline - now());
    if (is_accepted(reply)) return otlp::decode_partial_success(reply.body);
    if (!is_retryable(reply)) throw std::runtime_error(failure_in(reply));
    welcome_from_ = now() + reply.retry_after;
    const TimePoint next_try = std::max(welcome_from_, now() + jittered(backoff));
    if (next_try >= deadline) {
      throw std::runtime_error(fmt::format("{}, and the time-out of {} s leaves no other try",
                                           failure_in(reply), to_seconds(timeout_)));
    }
    wait_until(next_try);
  }
}

void OtlpClient::give_up() {
  const std::lock_guard lock(mutex_);
  has_given_up_ = true;
  gave_up_.notify_all();
}

void OtlpClient::wait_until(TimePoint time) {
  std::unique_lock lock(mutex_);
  if (gave_up_.wait_until(lock, time, [this] { return has_given_up_; }))
    throw std::runtime_error("the engine was shut down");
}

}  // namespace troupe
