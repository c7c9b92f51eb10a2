// How a chat is fitted to a template that cannot take it as it came.
#include <random>

#include <malloc.h>

#include "core/error.hpp"
#include "tests/support/catch.hpp"
#include "text/chat_template.hpp"
#include "text/chat_trial.hpp"

namespace troupe {
namespace {

using Messages = std::vector<ChatMessage>;

std::string for_each_message(const std::string& body) {
  return "{% for m in messages %}" + body + "{% endfor %}";
}

const std::string strings_only = for_each_message("{{ '<' + m.role + '>' + m.content }}");
const std::string printing = for_each_message("<{{ m.role }}>{{ m.content | trim }}");
const std::string parts_only =
    for_each_message("<{{ m.role }}>{% for p in m['content'] %}[{{ p['text'] }}]{% endfor %}");
const std::string either = for_each_message(
    "<{{ m.role }}>{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for p in m.content %}[{{ p.text }}]{% endfor %}{% endif %}");
const std::string first_part = for_each_message("<{{ m.role }}>{{ '' + m.content[0].text }}");
const std::string printed_system = for_each_message(
    "<{{ m.role }}>{% if m.role == 'system' %}{{ m.content }}{% else %}"
    "{{ m.content | selectattr('type', 'eq', 'text') | map(attribute='text') | join }}{% endif %}");
const std::string three_roles = for_each_message(
    "{% if m.role in ['system', 'user', 'assistant'] %}<{{ m.role }}>{{ m.content }}{% endif %}");
const std::string first_system = for_each_message(
    "{% if m.role != 'system' or loop.first %}<{{ m.role }}>{{ m.content }}{% endif %}");
const std::string no_system =
    for_each_message("{% if m.role != 'system' %}<{{ m.role }}>{{ m.content }}{% endif %}");

std::string fitted(const std::string& source, const Messages& messages) {
  return ChatTemplate(source, {}).render_fitted({messages});
}

ChatMessage in_parts(const std::string& role, const std::string& one, const std::string& two) {
  return {.role = role, .content = one + "\n" + two, .parts = std::vector{one, two}};
}

TEST_CASE("a developer becomes the system unless the template names the role") {
  const ChatMessage developer{"developer", "French."};
  CHECK(fitted(three_roles, {developer, {"user", "Hi"}}) == "<system>French.<user>Hi");
  CHECK(fitted(printing, {{"system", "A"}, {"user", "Hi"}, {"system", ""}, developer}) ==
        "<system>A\n\nFrench.<user>Hi");
  CHECK(fitted(printing, {{"user", "Hi"}, {"system", "A"}}) == "<user>Hi<system>A");
  CHECK(fitted(printing + "{# 'developer' #}", {developer}) == "<developer>French.");
  CHECK(fitted(three_roles + "{# 'developer' #}", {developer}) == "<system>French.");
}

TEST_CASE("content takes a form that the template reads, and else the one that it came in") {
  const Messages messages{{"system", "S"}, in_parts("user", "a", "b")};
  CHECK(fitted(strings_only, messages) == "<system>S<user>a\nb");
  CHECK(fitted(printing, messages) == "<system>S<user>a\nb");
  CHECK(fitted(parts_only, messages) == "<system>[S]<user>[a][b]");
  CHECK(fitted(either, messages) == "<system>S<user>[a][b]");
  CHECK(fitted(first_part, messages) == "<system>S<user>a\nb");
  CHECK(fitted(printed_system, {in_parts("system", "S", "T"), {"user", "a"}}) ==
        "<system>S\nT<user>a");
  CHECK(fitted(either, {in_parts("tool", "a", "b")}) == "<tool>a\nb");
  CHECK(fitted(parts_only, {{"tool", "a"}}) == "<tool>[a]");
  CHECK(fitted(printing, {{.role = "user", .content = "", .parts = {{""}}}}) == "<user>");
}

TEST_CASE("a list is not printed because another role's text is left out beside a call") {
  const std::string source = for_each_message(
      "{% if m.role == 'user' %}{{ m.content }}{% elif m.tool_calls %}CALL"
      "{% else %}{{ '' + m.content }}{% endif %}");
  CHECK(fitted(source, {in_parts("user", "a", "b"),
                        {"assistant", "c"},
                        {"user", "d"},
                        {"assistant", "Wait.", R"({"tool_calls": [{"id": "1"}]})"},
                        {"tool", "e"}}) == "a\nbcdCALLe");
}

TEST_CASE("trials take no more memory for many roles than for one") {
  std::vector<std::string> roles(10'000, "critic");
  const auto bytes_in_trials = [&] {
    std::vector<Turn> turns;
    turns.reserve(roles.size());
    for (const std::string& role : roles) turns.push_back({.role = role, .text = ""});
    std::size_t most = 0;
    try_content_forms(turns, [&](std::span<const Turn>) {
      const auto usage = mallinfo2();
      most = std::max(most, usage.uordblks + usage.hblkhd);
      return std::nullopt;
    });
    return most;
  };
  const std::size_t for_one = bytes_in_trials();
  for (std::size_t index = 0; index < roles.size(); ++index) roles[index] = std::to_string(index);
  CHECK(bytes_in_trials() < for_one + roles.size() * sizeof(void*));
}

TEST_CASE("no other message is continued in place of a last one that has moved") {
  const auto continued = [](const std::string& source, const Messages& messages) {
    return ChatTemplate(source, {})
        .render_fitted(
            {.messages = messages, .add_generation_prompt = false, .continue_final_message = true});
  };
  const auto has_moved = test::contains("continue_final_message is set, but messages[1]");
  CHECK_THROWS_WITH(continued(printing, {{"user", "Hi"}, {"developer", "Hi"}}), has_moved);
  CHECK_THROWS_WITH(continued(first_system, {{"user", "Hi"}, {"system", "A"}}), has_moved);
  CHECK_THROWS_WITH(continued(no_system, {{"user", "Hi"}, {"system", "A"}}), has_moved);
  CHECK(continued(printing, {{"user", "Hi"}, {"system", "A"}}) == "<user>Hi<system>A");
  CHECK(continued(printing, {{"system", "A"}, {"developer", "B"}}) == "<system>A\n\nB");
  CHECK(continued(no_system, {{"system", "A"}, {"user", "Hi"}}) == "<user>A\n\nHi");
  CHECK(continued(printing, {{"user", "Hi"}, {"developer", "A"}, {"assistant", "B"}}) ==
        "<system>A<user>Hi<assistant>B");

  const std::string one_call = for_each_message(
      "{% if m.tool_calls | length > 1 %}{{ raise_exception('one call') }}{% endif %}"
      "{{ m.content }}");
  const ChatMessage calls{"assistant", "Wait.", R"({"tool_calls": [{"id": "1"}, {"id": "2"}]})"};
  const ChatMessage one{"tool", "one", R"({"tool_call_id": "1"})"};
  const ChatMessage two{"tool", "two", R"({"tool_call_id": "2"})"};
  CHECK(continued(one_call, {calls, one, two}) == "Wait.onetwo");
  CHECK_THROWS_WITH(continued(one_call, {calls, two, one}), "one call");
  CHECK_THROWS_WITH(continued(one_call, {calls}), "one call");
}

TEST_CASE("a message in parts is continued inside its last part") {
  const Chat chat{.messages = {in_parts("assistant", "a", "b")},
                  .add_generation_prompt = false,
                  .continue_final_message = true};
  CHECK(ChatTemplate(parts_only, {}).render_fitted(chat) == "<assistant>[a][b");
}

TEST_CASE("system text that would be left out moves to where the template reads it") {
  const Messages messages{{"system", "A"}, {"user", "Hi"}, {"system", "B"}};
  CHECK(fitted(first_system, messages) == "<system>A\n\nB<user>Hi");
  CHECK(fitted(no_system, messages) == "<user>A\n\nB\n\nHi");
}

TEST_CASE("other text that would be left out is refused by its place, even if the prompt has it") {
  CHECK_THROWS_WITH(fitted(three_roles, {{"user", "Noon"}, {"tool", "Noon"}}),
                    test::contains(R"(messages[1], whose role is "tool")"));
  CHECK(fitted(three_roles, {{"user", "Hi"}, {"tool", " "}}) == "<user>Hi");
  CHECK_THROWS_WITH(fitted(for_each_message("{{ m.text }}"), {{"user", "Hi"}}),
                    test::contains("messages[0]"));
}

TEST_CASE("a template that is made to pick messages says so, and refuses none") {
  const ChatTemplate last("{{ messages[-1].content }}", {});
  CHECK(last.picks_messages());
  CHECK(last.render_fitted({{{"user", "a"}, {"assistant", "b"}, {"user", "c"}}}) == "c");
  CHECK_FALSE(ChatTemplate(parts_only, {}).picks_messages());
}

TEST_CASE("a reply that the template refuses is rewritten, and other refusals stand") {
  const std::string strict = for_each_message(R"(
      {%- if m.tool_calls | length > 1 %}{{ raise_exception('one call') }}{% endif %}
      {%- if not m.content and not m.tool_calls %}{{ raise_exception('empty') }}{% endif %}
      {%- if m.tool_calls and m.thinking %}{{ raise_exception('both') }}{% endif %}
      {{- '<' + m.role + '>' + (m.tool_calls[0].id if m.tool_calls else m.content) }})");
  CHECK(fitted(strict, {{"assistant", "Wait.", R"({"tool_calls": [{"id": "1"}, {"id": "2"}]})"},
                        {"tool", "two", R"({"tool_call_id": "2"})"},
                        {"tool", "stray"},
                        {"tool", "one", R"({"tool_call_id": "1"})"}}) ==
        "<assistant>1<tool>one<assistant>2<tool>two<tool>stray");
  CHECK(fitted(strict, {{"assistant", "", R"({"reasoning": "Hm"})"}}) == "<assistant> ");
  CHECK(
      fitted(strict, {{"assistant", "", R"({"reasoning": "Hm", "tool_calls": [{"id": "1"}]})"}}) ==
      "<assistant>1");
  CHECK_THROWS_WITH(fitted(strict, {{"assistant", ""}, {"user", ""}}), "empty");
}

TEST_CASE("arguments are text only for a template that cannot take an object") {
  const Messages reply{
      {"assistant", "", R"({"tool_calls": [{"function": {"arguments": {"x": 1}}}]})"}};
  const std::string arguments = "m.tool_calls[0].function.arguments";
  CHECK(fitted(for_each_message("{{ '>' + " + arguments + " }}"), reply) == R"(>{"x": 1})");
  CHECK(fitted(for_each_message("{{ " + arguments + " }}"), reply) == "{'x': 1}");
}

TEST_CASE("text in any role or part reaches the prompt, or the chat is refused") {
  const std::vector<std::string> roles{"system",    "developer", "user",
                                       "assistant", "tool",      "critic"};
  const std::string source = GENERATE(strings_only, printing, parts_only, either, first_part,
                                      printed_system, three_roles, first_system, no_system);
  const ChatTemplate chat_template(source, {});
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<std::string> texts;
    const auto new_text = [&] {
      return texts.emplace_back("w" + std::to_string(texts.size()) + ".");
    };
    Chat chat;
    bool has_unknown_role = false;
    for (std::size_t left = 1 + random() % 5; left > 0; --left) {
      const std::string& role = roles[random() % roles.size()];
      const std::string text = new_text();
      chat.messages.push_back(random() % 2 == 0 ? ChatMessage{role, text}
                                                : in_parts(role, text, new_text()));
      has_unknown_role = has_unknown_role || role == "tool" || role == "critic";
    }
    CAPTURE(source, round);
    if ((source == three_roles && has_unknown_role) ||
        (source == no_system &&
         std::ranges::count(chat.messages, "user", &ChatMessage::role) == 0 &&
         std::ranges::any_of(chat.messages, [](const ChatMessage& message) {
           return message.role == "system" || message.role == "developer";
         }))) {
      CHECK_THROWS_AS(chat_template.render_fitted(chat), RequestError);
      continue;
    }
    const std::string prompt = chat_template.render_fitted(chat);
    for (const std::string& text : texts) CHECK_THAT(prompt, test::contains(text));
    CHECK_THAT(prompt, !test::contains("{"));
  }
}

}  // namespace
}  // namespace troupe
