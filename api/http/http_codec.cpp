#include "api/http/http_codec.hpp"

#include <algorithm>
#include <sstream>

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/string.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <fmt/core.h>

#include "api/http/url.hpp"

namespace troupe {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using ErrorCode = boost::system::error_code;

HttpRequest head_of(const http::request_header<>& header) {
  const auto [path, query] = split_target(header.target());
  HttpRequest request{.method = std::string(header.method_string()),
                      .path = std::string(path),
                      .query = std::string(query)};
  for (const auto& field : header) {
    std::string name(field.name_string());
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
    request.headers.emplace_back(std::move(name), field.value());
  }
  return request;
}

}  // namespace

struct RequestReader::State {
  void begin_request() {
    parser.emplace();
    parser->header_limit(max_header_bytes);
    parser->body_limit(max_body_bytes);
  }

  /// Says whether the bytes were enough for a step. Beast's own read loop bounds neither a chunk's
  /// first line nor trailers, and throws past its callers on a field of over 64 KiB.
  bool step() {
    if (!parser->got_some()) skip_empty_lines();
    if (input.size() == 0) return false;
    ErrorCode error;
    try {
      input.consume(parser->put(input.data(), error));
    } catch (const std::length_error&) {
      fail(http::error::header_limit);
    }
    if (error && error != http::error::need_more) fail(error);
    if (error && input.size() > max_header_bytes) fail(http::error::header_limit);
    return !error;
  }

  /// Some clients send one after a body, and RFC 9112 asks servers to bear with it.
  void skip_empty_lines() {
    const std::string_view bytes(static_cast<const char*>(input.data().data()), input.size());
    input.consume(std::min(bytes.find_first_not_of("\r\n"), bytes.size()));
  }

  [[noreturn]] void fail(ErrorCode error) const {
    if (error == http::error::body_limit) {
      throw HttpError(
          413, fmt::format("the request's body is over the limit of {} bytes (--max-body-bytes)",
                           max_body_bytes));
    }
    if (error == http::error::header_limit) {
      throw HttpError(
          431,
          fmt::format("the request's headers are over the limit of {} bytes (--max-header-bytes)",
                      max_header_bytes));
    }
    throw HttpError(400, "the request is not valid HTTP: " + error.message());
  }

  /// However short, a field takes over a hundred bytes for as long as its request lasts.
  void require_few_fields() const {
    const auto count = std::distance(parser->get().begin(), parser->get().end());
    const auto limit = std::max<std::int64_t>(max_header_bytes / 64, 100);
    if (count <= limit) return;
    throw HttpError(431, fmt::format("the request has {} headers; the limit is {}, or one for each "
                                     "64 bytes of --max-header-bytes",
                                     count, limit));
  }

  std::uint32_t max_header_bytes = 0;
  std::uint64_t max_body_bytes = 0;
  boost::beast::flat_buffer input;
  std::optional<http::request_parser<http::string_body>> parser;
  HttpRequest head;  ///< Taken before the body, so that a trailer never passes for a header.
};

RequestReader::RequestReader(std::uint32_t max_header_bytes, std::uint64_t max_body_bytes)
    : state_(std::make_unique<State>(max_header_bytes, max_body_bytes)) {
  state_->begin_request();
}

RequestReader::~RequestReader() = default;

void RequestReader::feed(std::string_view bytes) {
  boost::beast::flat_buffer& input = state_->input;
  input.commit(asio::buffer_copy(input.prepare(bytes.size()), asio::buffer(bytes)));
}

RequestReader::Progress RequestReader::advance() {
  const auto& parser = *state_->parser;
  while (!parser.is_done()) {
    const bool had_head = has_head();
    if (!state_->step()) return Progress::more;
    if (had_head || !has_head()) continue;
    state_->require_few_fields();
    // Beast would see no body, and the body would then pass for the next request.
    if (parser.get().count(http::field::transfer_encoding) > 0 && !parser.chunked())
      throw HttpError(400, "the only Transfer-Encoding that is supported is chunked");
    state_->head = head_of(parser.get());
    if (!parser.is_done()) return Progress::head;
  }
  return Progress::whole;
}

HttpRequest RequestReader::take() {
  HttpRequest request = std::exchange(state_->head, {});
  request.body = std::move(state_->parser->get().body());
  request.arrival = std::chrono::steady_clock::now();
  state_->begin_request();
  return request;
}

HttpRequest RequestReader::abandon() {
  HttpRequest head = std::exchange(state_->head, {});
  if (head.method.empty()) head = head_of(state_->parser->get());
  state_->begin_request();
  return head;
}

std::size_t RequestReader::num_bytes_waiting() const {
  return state_->input.size();
}

bool RequestReader::has_begun() const {
  return state_->parser->got_some();
}

bool RequestReader::has_head() const {
  return state_->parser->is_header_done();
}

std::uint64_t RequestReader::body_size() const {
  if (!has_head()) return 0;
  return state_->parser->content_length().value_or(state_->parser->get().body().size());
}

const HttpRequest& RequestReader::head() const {
  return state_->head;
}

Framing RequestReader::framing() const {
  const auto& message = state_->parser->get();
  return {.keep_alive = message.keep_alive(),
          .can_chunk = message.version() >= 11,
          .omits_body = message.method() == http::verb::head};
}

bool RequestReader::expects_continue() const {
  return boost::beast::iequals(head().header("expect"), "100-continue");
}

std::string reply_head(const HttpReply& reply, Framing framing,
                       std::optional<std::size_t> body_size) {
  http::response<http::empty_body> head(static_cast<http::status>(reply.status),
                                        framing.can_chunk ? 11 : 10);
  if (!reply.content_type.empty()) head.set(http::field::content_type, reply.content_type);
  for (const auto& [name, value] : reply.headers) head.set(name, value);
  head.keep_alive(framing.keep_alive);
  if (body_size) head.content_length(*body_size);
  if (!body_size && framing.can_chunk) head.chunked(true);
  std::ostringstream text;
  text << head.base();
  return std::move(text).str();
}

void append_chunk(std::string& out, std::string_view data, Framing framing) {
  if (framing.can_chunk) {
    fmt::format_to(std::back_inserter(out), "{:x}\r\n{}\r\n", data.size(), data);
  } else {
    out += data;
  }
}

}  // namespace troupe
