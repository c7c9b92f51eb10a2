#include "tools/bench/http_client.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <unordered_map>

#include <fmt/core.h>
#include <poll.h>
#include <sys/epoll.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "metrics/loggers/descriptor.hpp"
#include "net/curl_handles.hpp"
#include "tools/bench/reply_reader.hpp"

namespace troupe::bench {

using Clock = std::chrono::steady_clock;
using curl::set;

struct Transfer {
  static constexpr std::size_t max_refusal_bytes = 64 << 10;

  HttpCall call;
  curl::Easy curl{curl_easy_init()};
  std::array<char, CURL_ERROR_SIZE> detail{};
  std::string refusal;  ///< The body, where the status is not 200.
  std::string thrown;

  long status() const {
    long status = 0;
    curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

  std::string error(CURLcode code) const {
    if (!thrown.empty()) return thrown;
    if (status() > 200) return fmt::format("HTTP {}: {}", status(), error_message(refusal));
    if (code == CURLE_OK) return {};
    const std::string cause = detail[0] != '\0' ? detail.data() : curl_easy_strerror(code);
    return code == CURLE_OPERATION_TIMEDOUT ? cause + " (--timeout)" : cause;
  }

  /// Any result but `count` ends the transfer.
  static std::size_t on_bytes(char* data, std::size_t /*one*/, std::size_t count, void* pointer) {
    auto& self = *static_cast<Transfer*>(pointer);
    try {
      if (self.status() == 200) {
        self.call.on_bytes({data, count});
        return count;
      }
      return self.refusal.append(data, count).size() < max_refusal_bytes ? count : 0;
    } catch (const std::exception& error) {
      self.thrown = error.what();
      return 0;
    }
  }
};

class HttpClient::Impl {
 public:
  explicit Impl(ClientOptions options) : options_(std::move(options)) {
    TROUPE_CHECK(multi_ != nullptr && epoll_.is_open());
    if (std::ranges::any_of(options_.api_key, [](unsigned char byte) { return byte < ' '; }))
      throw SetupError("--api-key holds a line break or another control character");
    headers_.add("Content-Type: application/json");
    headers_.add("Expect:");  // Or libcurl would wait for leave to send a long prompt.
    if (!options_.api_key.empty()) headers_.add("Authorization: Bearer " + options_.api_key);
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, &Impl::on_socket);
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this);
    curl_multi_setopt(multi_.get(), CURLMOPT_TIMERFUNCTION, &Impl::on_timer);
    curl_multi_setopt(multi_.get(), CURLMOPT_TIMERDATA, this);
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    for (const auto& [curl, transfer] : transfers_) curl_multi_remove_handle(multi_.get(), curl);
  }

  void start(HttpCall call) {
    auto transfer = std::make_unique<Transfer>(Transfer{std::move(call)});
    CURL* curl = transfer->curl.get();
    TROUPE_CHECK(curl != nullptr);
    set(curl, CURLOPT_URL, transfer->call.url.c_str());
    set(curl, CURLOPT_PROXY, "");  // Its delay would count as the server's.
    set(curl, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(curl, CURLOPT_NOSIGNAL, 1L);
    set(curl, CURLOPT_HTTPHEADER, headers_.get());
    set(curl, CURLOPT_TIMEOUT_MS,
        long{std::chrono::ceil<std::chrono::milliseconds>(options_.timeout).count()});
    set(curl, CURLOPT_ERRORBUFFER, transfer->detail.data());
    set(curl, CURLOPT_WRITEFUNCTION, &Transfer::on_bytes);
    set(curl, CURLOPT_WRITEDATA, transfer.get());
    if (!options_.ca_file.empty()) set(curl, CURLOPT_CAINFO, options_.ca_file.c_str());
    if (!transfer->call.body.empty()) set(curl, CURLOPT_POSTFIELDS, transfer->call.body.c_str());
    transfers_.emplace(curl, std::move(transfer));
    TROUPE_CHECK(curl_multi_add_handle(multi_.get(), curl) == CURLM_OK);
  }

  void poll(Duration longest) {
    const TimePoint now = Clock::now();
    for (const epoll_event& event : wait(std::min(now + longest, timer_) - now)) {
      act(event.data.fd, ((event.events & (EPOLLIN | EPOLLHUP)) != 0 ? CURL_CSELECT_IN : 0) |
                             ((event.events & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0) |
                             ((event.events & EPOLLERR) != 0 ? CURL_CSELECT_ERR : 0));
    }
    if (Clock::now() >= timer_) {
      act(CURL_SOCKET_TIMEOUT, 0);
      long next_ms = -1;  // libcurl does not repeat a deadline that it finds has yet to come.
      curl_multi_timeout(multi_.get(), &next_ms);
      on_timer(multi_.get(), next_ms, this);
    }
    int num_left = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &num_left)) {
      const auto transfer = std::move(transfers_.extract(message->easy_handle).mapped());
      std::string error = transfer->error(message->data.result);
      curl_multi_remove_handle(multi_.get(), transfer->curl.get());
      transfer->call.on_end(std::move(error));
    }
  }

 private:
  /// In ppoll, since epoll_wait counts whole milliseconds and arrivals would be late.
  std::span<const epoll_event> wait(Duration time) {
    const std::int64_t nanoseconds = std::max<std::int64_t>(0, time / std::chrono::nanoseconds(1));
    const timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
    pollfd any{.fd = epoll_.number(), .events = POLLIN};
    if (ppoll(&any, 1, &limit, nullptr) <= 0) return {};
    const int count =
        epoll_wait(epoll_.number(), ready_.data(), static_cast<int>(ready_.size()), 0);
    return std::span(ready_).first(std::max(0, count));
  }

  void act(curl_socket_t socket, int events) {
    int num_running = 0;
    TROUPE_CHECK(curl_multi_socket_action(multi_.get(), socket, events, &num_running) == CURLM_OK);
  }

  static int on_socket(CURL* /*curl*/, curl_socket_t socket, int what, void* self, void* /*own*/) {
    const int epoll = static_cast<Impl*>(self)->epoll_.number();
    epoll_event event{.data = {.fd = socket}};
    if ((what & CURL_POLL_IN) != 0) event.events |= EPOLLIN;
    if ((what & CURL_POLL_OUT) != 0) event.events |= EPOLLOUT;
    if (what == CURL_POLL_REMOVE) {
      epoll_ctl(epoll, EPOLL_CTL_DEL, socket, nullptr);
    } else if (epoll_ctl(epoll, EPOLL_CTL_MOD, socket, &event) != 0) {
      return epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event);
    }
    return 0;
  }

  static int on_timer(CURLM* /*multi*/, long wait_ms, void* self) {
    static_cast<Impl*>(self)->timer_ =
        wait_ms < 0 ? TimePoint::max() : Clock::now() + std::chrono::milliseconds(wait_ms);
    return 0;
  }

  ClientOptions options_;
  Descriptor epoll_{epoll_create1(EPOLL_CLOEXEC)};
  TimePoint timer_ = TimePoint::max();
  std::array<epoll_event, 256> ready_{};
  curl::Headers headers_;
  std::unique_ptr<CURLM, curl::Releaser<curl_multi_cleanup>> multi_{curl_multi_init()};
  std::unordered_map<CURL*, std::unique_ptr<Transfer>> transfers_;
};

HttpClient::HttpClient(const ClientOptions& options) : impl_(std::make_unique<Impl>(options)) {}

HttpClient::~HttpClient() = default;

void HttpClient::start(HttpCall call) {
  impl_->start(std::move(call));
}

void HttpClient::poll(Duration longest) {
  impl_->poll(longest);
}

}  // namespace troupe::bench
