#include "tools/bench/prompt_file.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include <boost/json/parser.hpp>
#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "model/checkpoint/text_file.hpp"

namespace troupe::bench {
namespace {

namespace json = boost::json;

constexpr std::string_view blanks = " \t\n\f\v";

/// A mistake, and the text before it, which gives its line.
struct Fault {
  std::string_view before;
  std::string cause;
};

/// Gives UTF-8 with line feeds, and without the marks that joined files leave on any line.
std::string normalized(std::string_view bytes) {
  const std::string decoded = decode_text(std::string(bytes));
  std::string text;
  for (std::string_view rest = decoded; !rest.empty();) {
    if (rest.starts_with("\xEF\xBB\xBF") && (text.empty() || text.back() == '\n')) {
      rest.remove_prefix(3);
    } else {
      if (!rest.starts_with("\r\n")) text += rest.front() == '\r' ? '\n' : rest.front();
      rest.remove_prefix(1);
    }
  }
  if (text.ends_with('\x1A')) text.pop_back();  // The end-of-file mark of DOS.
  return text;
}

/// Whatever the name, a file that opens with an object's key is not meant as plain lines.
bool is_json(std::string_view text, const std::string& file_name) {
  std::string extension = std::filesystem::path(file_name).extension();
  for (char& letter : extension) letter = std::tolower(static_cast<unsigned char>(letter));
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return true;
  std::string opening;
  for (const char byte : text.substr(0, 256)) {
    if (blanks.find(byte) == blanks.npos) opening += byte;
  }
  return opening.starts_with("{\"") || opening.starts_with("[{\"");
}

FilePrompt text_prompt(std::string_view text, bool as_chat) {
  if (!as_chat) return {false, to_json_text(json::string(text))};
  json::array messages;
  messages.push_back(json::object{{"role", "user"}, {"content", json::string(text)}});
  return {true, to_json_text(messages)};
}

bool is_list_of(const json::value& value, json::kind kind) {
  const json::array* list = value.if_array();
  return list != nullptr && !list->empty() &&
         std::ranges::all_of(*list, [&](const json::value& item) { return item.kind() == kind; });
}

/// These two throw std::invalid_argument.
FilePrompt prompt_of(const json::value& prompt, bool as_chat) {
  if (prompt.is_string() && !prompt.get_string().empty())
    return text_prompt(prompt.get_string(), as_chat);
  if (!is_list_of(prompt, json::kind::int64))
    throw std::invalid_argument("a prompt must be text or a list of token ids, and not empty");
  if (as_chat) throw std::invalid_argument("token ids cannot be sent with --chat");
  return {false, to_json_text(prompt)};
}

FilePrompt read_record(const json::value& value, bool as_chat) {
  const json::object* record = value.if_object();
  if (record == nullptr) return prompt_of(value, as_chat);
  const json::value* prompt = find_member(*record, "prompt");
  const json::value* messages = find_member(*record, "messages");
  if ((prompt == nullptr) == (messages == nullptr))
    throw std::invalid_argument(R"(a record needs either "prompt" or "messages")");
  if (messages != nullptr && !is_list_of(*messages, json::kind::object))
    throw std::invalid_argument(R"("messages" must be a list of objects, and not empty)");
  FilePrompt result =
      prompt != nullptr ? prompt_of(*prompt, as_chat) : FilePrompt{true, to_json_text(*messages)};
  for (const char* key : {"output_tokens", "max_tokens", "max_completion_tokens"}) {
    const json::value* length = find_member(*record, key);
    if (length == nullptr) continue;
    json::error_code error;
    result.output_len = length->to_number<int>(error);
    if (!error && result.output_len >= 1) continue;
    throw std::invalid_argument(fmt::format("\"{}\" must be a whole number of at least 1, got {}",
                                            key, to_json_text(*length).substr(0, 40)));
  }
  return result;
}

void add_records(std::vector<FilePrompt>& prompts, const json::value& value, bool as_chat) {
  if (!value.is_array() || is_list_of(value, json::kind::int64))
    return prompts.push_back(read_record(value, as_chat));
  for (const json::value& item : value.get_array()) {
    try {
      prompts.push_back(read_record(item, as_chat));
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(fmt::format("in item {} of the list, {}",
                                              &item - value.get_array().data() + 1, error.what()));
    }
  }
}

/// Values follow one another, so that a list and records spread over lines are read too.
std::vector<FilePrompt> read_json(std::string_view text, bool as_chat) {
  std::vector<FilePrompt> prompts;
  for (std::size_t start = 0; (start = text.find_first_not_of(blanks, start)) != text.npos;) {
    const std::string_view before = text.substr(0, start);
    json::parser parser;
    json::error_code error;
    start += parser.write_some(text.substr(start), error);
    if (error) throw Fault{before, "what starts here is not valid JSON: " + error.message()};
    try {
      add_records(prompts, parser.release(), as_chat);
    } catch (const std::invalid_argument& mistake) {
      throw Fault{before, mistake.what()};
    }
  }
  return prompts;
}

std::vector<FilePrompt> read_lines(std::string_view text, bool as_chat) {
  std::vector<FilePrompt> prompts;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (line.find_first_not_of(blanks) != line.npos) prompts.push_back(text_prompt(line, as_chat));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
  return prompts;
}

}  // namespace

std::vector<FilePrompt> parse_prompts(std::string_view bytes, const std::string& file_name,
                                      bool as_chat) {
  const std::string text = normalized(bytes);
  try {
    const std::size_t valid = std::min(valid_utf8_prefix(text), text.find('\0'));
    if (valid < text.size())
      throw Fault{{text.data(), valid}, "this is not UTF-8 text; save the file as UTF-8"};
    auto prompts = is_json(text, file_name) ? read_json(text, as_chat) : read_lines(text, as_chat);
    if (prompts.empty()) throw SetupError(file_name + " holds no prompts");
    return prompts;
  } catch (const Fault& fault) {
    throw SetupError(fmt::format("{}, line {}: {}", file_name,
                                 std::ranges::count(fault.before, '\n') + 1, fault.cause));
  }
}

}  // namespace troupe::bench
