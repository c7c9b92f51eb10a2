// Compares renderings and failures with those of transformers, from fixtures/templates/make.py.
#include <boost/json/value.hpp>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"
#include "text/chat_template.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

ChatMessage read_message(const json::object& fields) {
  ChatMessage message{.role = std::string(fields.at("role").as_string())};
  if (const auto* content = fields.at("content").if_string()) message.content = *content;
  json::object others;
  for (const auto& field : fields) {
    if (field.key() != "role" && field.key() != "content") others.insert(field);
  }
  if (!others.empty()) message.other_fields_json = to_json_text(others);
  return message;
}

Chat read_chat(const json::object& fields) {
  Chat chat;
  for (const auto& message : fields.at("messages").as_array()) {
    chat.messages.push_back(read_message(message.as_object()));
  }
  chat.continue_final_message = fields.contains("continue_final_message");
  const auto* prompt = fields.if_contains("add_generation_prompt");
  chat.add_generation_prompt = prompt ? prompt->as_bool() : !chat.continue_final_message;
  if (const auto* variables = fields.if_contains("variables")) {
    chat.variables_json = to_json_text(*variables);
  }
  return chat;
}

void check_outcome(std::string_view source, const Chat& chat, const json::value& expected) {
  const auto render = [&] {
    return ChatTemplate(source, {{"bos_token", "<s>"}, {"eos_token", "</s>"}}).render(chat);
  };
  if (const auto* prompt = expected.if_string()) {
    CHECK(render() == std::string(*prompt));
  } else if (const auto* line = expected.as_object().if_contains("syntax_error")) {
    CHECK_THROWS_AS(render(), SetupError);
    CHECK_THROWS_WITH(render(), test::contains("line " + std::to_string(line->as_int64()) + ":"));
  } else {
    CHECK_THROWS_AS(render(), RequestError);
    if (const auto* message = expected.as_object().if_contains("raised")) {
      CHECK_THROWS_WITH(render(), std::string(message->as_string()));
    }
  }
}

/// A suite's first row holds the chats. Each other row is a template and its outcome for each.
void check_suite(std::string_view name) {
  const json::value file = parse_json(test::read_file(test::fixture("templates/renderings.json")));
  const json::array& rows = file.at(name).as_array();
  const json::array& chats = rows.at(0).as_array();
  REQUIRE(rows.size() > 1);
  for (std::size_t row = 1; row < rows.size(); ++row) {
    const std::string source(rows[row].at(0).as_string());
    for (std::size_t chat = 0; chat < chats.size(); ++chat) {
      CAPTURE(source, chat);
      check_outcome(source, read_chat(chats[chat].as_object()), rows[row].at(chat + 1));
    }
  }
}

TEST_CASE("templates in the manner of each family give the prompts of transformers") {
  check_suite("families");
}

TEST_CASE("white space around tags is trimmed as in Jinja") {
  check_suite("whitespace");
}

TEST_CASE("values compute and print as in Python") {
  check_suite("values");
}

TEST_CASE("filters give Jinja's results") {
  check_suite("filters");
}

TEST_CASE("tests give Jinja's answers") {
  check_suite("tests");
}

TEST_CASE("methods give Python's results") {
  check_suite("methods");
}

TEST_CASE("loops, assignments and macros follow Jinja's scoping") {
  check_suite("statements");
}

TEST_CASE("a syntax error is reported on the line that Jinja names") {
  check_suite("syntax_errors");
}

}  // namespace
}  // namespace troupe
