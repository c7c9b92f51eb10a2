#include "tools/cli/chat_command.hpp"

#include <cstdlib>
#include <iostream>
#include <memory>
#include <optional>
#include <string>

#include <boost/json/value.hpp>
#include <unistd.h>

#include "core/support/utf8.hpp"
#include "tools/cli/chat_client.hpp"
#include "tools/cli/flag_section.hpp"

namespace troupe {
namespace {

struct TalkOptions {
  bool is_chat = true;
  std::string url = "http://localhost:8000/v1";
  std::string model;
  std::string api_key;
  std::optional<std::string> quick;
  std::optional<std::string> system_prompt;
  std::optional<int> max_tokens;
  bool stats = false;
};

std::string key_for_server(const TalkOptions& options) {
  if (!options.api_key.empty()) return options.api_key;
  for (const char* name : {"VLLM_API_KEY", "OPENAI_API_KEY"}) {
    if (const char* key = std::getenv(name); key != nullptr && *key != '\0') return key;
  }
  return "";
}

class Talk {
 public:
  explicit Talk(const TalkOptions& options)
      : options_(options),
        client_(options.url, key_for_server(options)),
        model_(options.model.empty() ? client_.first_model() : to_valid_utf8(options.model)) {
    if (options.system_prompt) history_.push_back(turn("system", *options.system_prompt));
    std::cerr << "Using model: " << for_terminal(model_) << '\n';
  }

  /// A message that fails is left out of the conversation.
  void say(const std::string& text) {
    boost::json::object body{{"model", model_}};
    if (options_.max_tokens) body["max_tokens"] = *options_.max_tokens;
    if (!options_.is_chat) {
      body["prompt"] = to_valid_utf8(text);
      client_.print_reply("/completions", std::move(body), options_.stats);
      return;
    }
    boost::json::array messages = history_;
    messages.push_back(turn("user", text));
    body["messages"] = messages;
    const std::string reply =
        client_.print_reply("/chat/completions", std::move(body), options_.stats);
    messages.push_back(turn("assistant", reply));
    history_ = std::move(messages);
  }

 private:
  static boost::json::object turn(const char* role, const std::string& text) {
    return {{"role", role}, {"content", to_valid_utf8(text)}};
  }

  const TalkOptions& options_;
  ChatClient client_;
  std::string model_;
  boost::json::array history_;
};

/// The next that is not empty, or nothing at the end of standard input.
std::optional<std::string> read_message() {
  const bool is_terminal = isatty(STDIN_FILENO) != 0;
  std::string line;
  while (line.empty()) {
    if (is_terminal) std::cerr << "> ";
    if (!std::getline(std::cin, line)) {
      if (is_terminal) std::cerr << '\n';
      return std::nullopt;
    }
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
  }
  return line;
}

/// False if it threw.
bool attempt(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const std::runtime_error& error) {
    std::cerr << "error: " << for_terminal(error.what()) << '\n';
    return false;
  }
}

int run_talk(const TalkOptions& options) {
  std::optional<Talk> talk;
  if (!attempt([&] { talk.emplace(options); })) return EXIT_FAILURE;
  if (options.quick)
    return attempt([&] { talk->say(*options.quick); }) ? EXIT_SUCCESS : EXIT_FAILURE;
  int status = EXIT_SUCCESS;
  while (const std::optional<std::string> message = read_message()) {
    if (!attempt([&] { talk->say(*message); })) status = EXIT_FAILURE;
  }
  return status;
}

std::function<int()> add_talk_flags(CLI::App& command, bool is_chat) {
  const auto options = std::make_shared<TalkOptions>(TalkOptions{.is_chat = is_chat});
  Section section(command, "Options");
  section.value("--url", options->url, "The server.");
  section.value("--model-name", options->model, "Default: the first that the server lists.");
  section.value("--api-key", options->api_key, "Default: VLLM_API_KEY, or else OPENAI_API_KEY.");
  if (is_chat)
    section.value("--system-prompt", options->system_prompt, "The conversation's first message.");
  section.value("-q,--quick", options->quick,
                "Send only this, and exit. Default: each line of standard input.");
  section.value("--max-tokens", options->max_tokens, "Of each reply. Default: the server's.");
  section.flag("--stats", options->stats, "Print the time to the first token, and the speed.");
  return [options] { return run_talk(*options); };
}

}  // namespace

std::function<int()> add_chat_command(CLI::App& command) {
  return add_talk_flags(command, /*is_chat=*/true);
}

std::function<int()> add_complete_command(CLI::App& command) {
  return add_talk_flags(command, /*is_chat=*/false);
}

}  // namespace troupe
