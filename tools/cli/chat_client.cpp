#include "tools/cli/chat_client.hpp"

#include <chrono>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/core.h>
#include <unistd.h>

#include "api/field.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "tools/bench/event_stream.hpp"
#include "tools/bench/server.hpp"

namespace troupe {
namespace {

/// One streamed reply, of a chat or a completion.
class ReplyPrinter {
 public:
  void take_event(std::string_view data) {
    if (data == "[DONE]") {
      is_done_ = true;
      return;
    }
    const boost::json::value value = parse_json(data);
    const Field chunk(value);
    if (chunk["error"])
      throw std::runtime_error(chunk["error"]["message"].string().value_or("error"));
    num_tokens_ = chunk["usage"]["completion_tokens"].integer().value_or(num_tokens_);
    for (const Field& choice : chunk["choices"].elements()) {
      const Field delta = choice["delta"];
      print(delta[delta["reasoning"] ? "reasoning" : "reasoning_content"], /*is_reasoning=*/true);
      print(delta ? delta["content"] : choice["text"], /*is_reasoning=*/false);
    }
  }

  void end_line() const {
    if (first_output_ || is_done_)
      std::cout << (is_in_reasoning_ ? "\n</think>\n" : "\n") << std::flush;
  }

  void print_stats() const {
    if (!first_output_) return;
    const double seconds = seconds_since_start();
    std::cerr << fmt::format("TTFT: {:.2f} ms\nTPS:  {:.2f} tokens/s ({} tokens in {:.2f}s)\n",
                             *first_output_ * 1000, num_tokens_ / seconds, num_tokens_, seconds);
  }

  bool is_done() const { return is_done_; }
  const std::string& content() const { return content_; }

 private:
  double seconds_since_start() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  void print(const Field& field, bool is_reasoning) {
    const std::string text = field.string().value_or("");
    if (text.empty()) return;
    if (!first_output_) first_output_ = seconds_since_start();
    if (std::exchange(is_in_reasoning_, is_reasoning) != is_reasoning)
      std::cout << (is_reasoning ? "<think>\n" : "\n</think>\n");
    if (!is_reasoning) content_ += text;
    std::cout << (is_terminal_ ? for_terminal(text) : text) << std::flush;
  }

  TimePoint start_ = std::chrono::steady_clock::now();
  bool is_terminal_ = isatty(STDOUT_FILENO) != 0;
  std::optional<double> first_output_;  ///< In seconds.
  std::string content_;
  int num_tokens_ = 0;
  bool is_in_reasoning_ = false;
  bool is_done_ = false;
};

}  // namespace

ChatClient::ChatClient(const std::string& url, const std::string& api_key)
    : url_(bench::parse_server(url).url), client_({.api_key = api_key, .timeout = {}}) {}

std::string ChatClient::first_model() {
  std::string text;
  call("/models", "", [&](std::string_view bytes) { text += bytes; });
  const boost::json::value list = parse_json(text);
  const auto models = Field(list)["data"].elements();
  if (models.empty())
    throw std::runtime_error(url_ + " lists no model; name one with --model-name");
  return *models.front()["id"].required().string();
}

std::string ChatClient::print_reply(std::string_view route, boost::json::object body,
                                    bool with_stats) {
  body["stream"] = true;
  if (with_stats) body["stream_options"].emplace_object()["include_usage"] = true;
  ReplyPrinter printer;
  bench::EventStream events;
  try {
    call(route, to_json_text(std::move(body)), [&](std::string_view bytes) {
      events.feed(bytes, [&](std::string_view data) { printer.take_event(data); });
    });
    if (!printer.is_done()) throw std::runtime_error("the server's reply was cut short");
  } catch (const std::runtime_error&) {
    printer.end_line();
    throw;
  }
  printer.end_line();
  if (with_stats) printer.print_stats();
  return printer.content();
}

void ChatClient::call(std::string_view route, std::string body,
                      std::function<void(std::string_view)> on_bytes) {
  const std::string url = url_ + std::string(route);
  std::optional<std::string> error;
  client_.start({url, std::move(body), std::move(on_bytes),
                 [&](std::string cause) { error = std::move(cause); }});
  while (!error) client_.poll(std::chrono::seconds(1));
  if (!error->empty()) throw std::runtime_error(fmt::format("{}: {}", url, *error));
}

std::string for_terminal(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::uint32_t code = take_character(text);
    const bool is_control =
        (code < ' ' && code != '\t' && code != '\n') || (code >= 0x7F && code < 0xA0);
    shown += is_control ? fmt::format("\\u{:04x}", code) : to_utf8(code);
  }
  return shown;
}

}  // namespace troupe
