// Asks a server that has OpenAI's API, and prints its reply as it comes.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <boost/json/fwd.hpp>

#include "tools/bench/http_client.hpp"

namespace troupe {

/// Each method throws std::runtime_error, with the server's words if it refused.
class ChatClient {
 public:
  ChatClient(const std::string& url, const std::string& api_key);

  std::string first_model();

  /// Gives the reply's text, less its reasoning. `with_stats` prints its speed too.
  std::string print_reply(std::string_view route, boost::json::object body, bool with_stats);

 private:
  void call(std::string_view route, std::string body,
            std::function<void(std::string_view)> on_bytes);

  std::string url_;
  bench::HttpClient client_;
};

/// Spells out the control characters that a terminal would act on, but for tabs and line feeds.
std::string for_terminal(std::string_view text);

}  // namespace troupe
