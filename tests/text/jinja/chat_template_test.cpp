// What the references cannot say: bounds, sizes, threads and the wording of errors.
#include "text/chat_template.hpp"

#include <future>
#include <vector>

#include "core/error.hpp"
#include "tests/support/catch.hpp"
#include "text/jinja/interpreter.hpp"
#include "text/jinja/json.hpp"
#include "text/jinja/parser.hpp"

namespace troupe {
namespace {

using test::contains;

std::string render(const std::string& source, const Chat& chat = {{{"user", "Hi"}}}) {
  return ChatTemplate(source, {}).render(chat);
}

std::string render_within(const jinja::Limits& limits, const std::string& source) {
  jinja::Heap heap(limits);
  return jinja::render(heap, jinja::parse(source, limits.nesting), {});
}

std::string repeated(const std::string& text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

TEST_CASE("a byte-order mark is no part of the prompt") {
  CHECK(render("\xEF\xBB\xBF  {% if true %}\r\na{% endif %}\r\n") == "a");
}

TEST_CASE("an empty template is refused") {
  for (const char* source : {"", " \r\n"}) {
    CHECK_THROWS_AS(ChatTemplate(source, {}), SetupError);
    CHECK_THROWS_WITH(ChatTemplate(source, {}), contains("empty"));
  }
}

TEST_CASE(
    "the template for tools renders the chats that have tools, and its faults harm no others") {
  const auto chat = [](const char* json) {
    return Chat{.messages = {{"user", "Hi"}}, .variables_json = json};
  };
  const ChatTemplate both("plain", {}, "{{ tools }}");
  CHECK(both.render(chat("")) == "plain");
  CHECK(both.render(chat(R"({"tools": null})")) == "plain");
  CHECK(both.render(chat(R"({"tools": [1]})")) == "[1]");
  const ChatTemplate broken("plain", {}, "{% if %}");
  CHECK(broken.render(chat("")) == "plain");
  CHECK_THROWS_WITH(broken.render(chat(R"({"tools": [1]})")), contains("tool_use"));
}

TEST_CASE("an unsupported construct is named with its line") {
  CHECK_THROWS_WITH(render("\n{% include 'x' %}"), contains("line 2: the tag \"include\""));
  CHECK_THROWS_WITH(render("{{ 1 | wordwrap }}"), contains("the filter \"wordwrap\""));
  CHECK_THROWS_WITH(render("{% for x in y recursive %}{% endfor %}"), contains("recursive"));
  CHECK_THROWS_WITH(render("{% break %}"), contains("outside a loop"));
  CHECK_THROWS_WITH(render("a\n\xFF"), contains("line 2: the text is not valid UTF-8"));
}

TEST_CASE("a fault in a macro's body is an error, however long the macro's name") {
  CHECK_THROWS_WITH(render("{% macro a_name_that_is_kept_on_the_heap(x) %}{{ x + }}{% endmacro %}"),
                    contains("line 1"));
}

TEST_CASE("a failure blames the messages, and gives the line and the missing name") {
  try {
    render("{% if false %}\n{% elif messages[0].extra.text %}{% endif %}");
    FAIL("no error");
  } catch (const RequestError& error) {
    CHECK(error.field() == "messages");
    CHECK_THAT(error.what(), contains("line 2: \"extra\" is undefined"));
  }
}

TEST_CASE("variables must be a JSON object that leaves the messages alone, and are blamed if not") {
  const auto [json, fault] = GENERATE(table<std::string, std::string>({
      {R"({"messages": []})", "chat_template_kwargs cannot replace \"messages\""},
      {"[]", "must be a JSON object"},
      {"{", "are not valid JSON"},
  }));
  try {
    render("a", {.messages = {{"user", "Hi"}}, .variables_json = json});
    FAIL("no error");
  } catch (const RequestError& error) {
    CHECK(error.field() == "chat_template_kwargs");
    CHECK_THAT(error.what(), contains(fault));
  }
}

TEST_CASE("invalid bytes in a message become replacement characters") {
  CHECK(render("{{ messages[0].content | trim }}", {{{"user", "a\x80 "}}}) == "a\uFFFD");
}

TEST_CASE("every kind of nesting stops at its limit") {
  CHECK(render("{{" + repeated("(", 63) + "1" + repeated(")", 63) + "}}") == "1");
  for (const char* opening : {"(", "[", "{1:", "not ", "-", "f(", "1 if 1 else ", "1 if ", "x["}) {
    CAPTURE(opening);
    CHECK_THROWS_WITH(render("{{ " + repeated(opening, 10'000) + "1" + repeated("}", 10'002)),
                      contains("limit of 64"));
  }
  CHECK_THROWS_WITH(render(repeated("{% if 1 %}", 10'000)), contains("limit of 64"));
  CHECK_THROWS_WITH(render("{% set " + repeated("(", 10'000) + "%}"), contains("limit of 64"));
}

TEST_CASE("one limit governs the nesting of blocks, brackets, macro calls, variables and fields") {
  const int limit = GENERATE(4, 256);
  const auto with = [&](const std::string& source, const Chat& chat = {{{"user", "Hi"}}}) {
    return ChatTemplate(source, {}, std::nullopt, limit).render(chat);
  };
  const auto lists = [](int depth) { return repeated("[", depth) + repeated("]", depth); };
  const auto check = [&](const std::string& expected, const auto& render_at) {
    CHECK(render_at(limit) == expected);
    CHECK_THROWS_WITH(render_at(limit + 1),
                      contains("limit of " + std::to_string(limit)) && contains("(--max-nesting)"));
  };
  check("a", [&](int depth) {
    return with(repeated("{% if 1 %}", depth) + "a" + repeated("{% endif %}", depth));
  });
  check(lists(limit), [&](int depth) { return with("{{" + lists(depth) + "}}"); });
  check("", [&](int depth) {
    return with("{% macro f(n) %}{{ f(n - 1) if n > 1 }}{% endmacro %}{{ f(" +
                std::to_string(depth) + ") }}");
  });
  check(lists(limit - 1), [&](int depth) {
    return with("{{ x }}", {.messages = {{"user", "Hi"}},
                            .variables_json = "{\"x\":" + lists(depth - 1) + "}"});
  });
  check(lists(limit - 1), [&](int depth) {
    return with("{{ messages[0].x }}", {{{"user", "Hi", "{\"x\":" + lists(depth - 1) + "}"}}});
  });
}

TEST_CASE("the deepest expression that any limit allows fits a thread's stack") {
  const std::string source = "{{" + repeated("0 or 1 and 1 == 1 + 1 ~ 1 * 1 ** x | default(", 255) +
                             "1" + repeated(")", 255) + "}}";
  auto prompt = std::async(std::launch::async, [&] {
    return ChatTemplate(source, {}, std::nullopt, 256).render({{{"user", "Hi"}}});
  });
  CHECK_THROWS_WITH(prompt.get(), contains("limit of 1024"));
}

TEST_CASE("long flat chains need no stack", "[long]") {
  constexpr int count = 50'000;
  CHECK(render("{{ 0" + repeated("+1", count) + " }}") == std::to_string(count));
  CHECK(render("{{ 0" + repeated(" or 0", count) + " or 7 }}") == "7");
  CHECK(render("{{ 'a'" + repeated("[0]", count) + repeated("|trim", count) + " }}") == "a");
  CHECK(render("{% if 0 %}" + repeated("{% elif 0 %}", count) + "{% else %}a{% endif %}") == "a");
}

TEST_CASE("endless recursion stops at a limit") {
  CHECK_THROWS_WITH(render("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"),
                    contains("macro calls nest deeper than the limit of 64"));
  CHECK_THROWS_WITH(render("{% macro f() %}{{" + repeated("[", 60) + "f()" + repeated("]", 60) +
                           "}}{% endmacro %}{{ f() }}"),
                    contains("limit of 1024"));
}

TEST_CASE("cyclic and deeply nested values fail only when they are walked", "[long]") {
  const std::string cycle = "{% set n = namespace() %}{% set n.me = [n] %}";
  CHECK(render(cycle + "{{ n.me[0].me[0] == n }}") == "True");
  CHECK_THROWS_WITH(render(cycle + "{{ n }}"), contains("limit of 1024"));

  const std::string deep =
      "{% set n = namespace(v=1) %}{% for i in range(100000) %}{% set n.v = [n.v] %}{% endfor %}";
  CHECK(render(deep + "{{ n.v | length }}") == "1");
  for (const char* walk :
       {"{{ n.v }}", "{{ n.v | tojson }}", "{{ n.v == n.v }}", "{{ n.v < n.v }}"}) {
    CHECK_THROWS_WITH(render(deep + walk), contains("limit of 1024"));
  }
}

TEST_CASE("a macro or a loop kept in a namespace is safe to use after its block") {
  const std::string kept =
      "{% set n = namespace() %}{% for x in [1, 2] if x %}{% macro f() %}{{ x }}{% endmacro %}"
      "{% set n.f = f %}{% set n.loop = loop %}{% break %}{% endfor %}";
  CHECK_THROWS_WITH(render(kept + "{{ n.f() }}"), contains("outlived its block"));
  CHECK(render(kept + "{{ n.loop.index }}{{ n.loop.last is boolean }}") == "1True");
}

TEST_CASE("integers fail rather than wrap") {
  const std::string lowest = "{% set low = -9223372036854775807 - 1 %}";
  CHECK(render(lowest + "{{ low % -1, [1, 2][low::low], [1][low] is defined }}") ==
        "(0, [], False)");
  for (const char* overflow : {"low - 1", "low + low", "low * 2", "low // -1", "-low", "low | abs",
                               "2 ** 63", "1e19 | int", "9223372036854775808"}) {
    CAPTURE(overflow);
    CHECK_THROWS_WITH(render(lowest + "{{ " + overflow + " }}"), contains("limit of 64 bits"));
  }
}

TEST_CASE("steps, output and memory each stop at their limit") {
  const std::string loop = "{% for i in range(100000) %}";
  CHECK_THROWS_WITH(render_within({.steps = 1'000'000}, loop + loop + "{% endfor %}{% endfor %}"),
                    contains("limit of 1000000 steps"));
  CHECK(render_within({.text_bytes = 100'000}, loop + "a{% endfor %}").size() == 100'000);
  CHECK_THROWS_WITH(render_within({.text_bytes = 99'999}, loop + "a{% endfor %}"),
                    contains("output limit of 99999 bytes"));
  CHECK_THROWS_WITH(render_within({.memory_bytes = 1'000'000}, "{{ [1] * 2 ** 62 }}"),
                    contains("memory limit of 1000000 bytes"));
  CHECK_THROWS_WITH(render("{{ 'abcd' * 2 ** 62 }}"), contains("output limit"));
  CHECK_THROWS_WITH(render("{{ '%2000000000d' % 1 }}"), contains("width limit"));
}

TEST_CASE("the memory limit counts the copy that building a list or a text makes") {
  const jinja::Limits limits{.memory_bytes = 1'000'000};
  const auto list = [](int bytes) {
    return "{{ ([1] * " + std::to_string(bytes / sizeof(jinja::Value)) + ") is sequence }}";
  };
  CHECK(render_within(limits, list(490'000)) == "True");
  CHECK_THROWS_WITH(render_within(limits, list(510'000)), contains("memory limit"));
  CHECK(render_within(limits, "{{ ('a' * 490000) | length }}") == "490000");
  CHECK_THROWS_WITH(render_within(limits, "{{ ('a' * 510000) | length }}"),
                    contains("memory limit"));
}

TEST_CASE("the memory limit counts the tree that JSON is parsed into") {
  const auto read = [](int count) {
    jinja::Heap heap({.memory_bytes = 1'000'000});
    return read_json(heap, "[0" + repeated(",0", count - 1) + "]").get<jinja::Sequence>()->size();
  };
  // An item takes 32 bytes, and 24 in each of the parser's stack and its tree.
  CHECK(read(10'000) == 10'000);
  CHECK_THROWS_WITH(read(12'600), contains("memory limit"));
}

TEST_CASE("work inside one comparison counts as steps") {
  CHECK_THROWS_WITH(render_within({.steps = 1'000'000},
                                  "{% set n = namespace(v=1) %}{% for i in range(60) %}"
                                  "{% set n.v = [n.v, n.v] %}{% endfor %}{{ n.v == n.v }}"),
                    contains("steps"));
}

// If a slice or a growing value were copied for each message, this would pass the memory limit.
TEST_CASE("a conversation of 100,000 messages or 16 MiB fits the limits", "[long]") {
  const std::string source =
      "{% set n = namespace(text='', seen=[]) %}"
      "{% for m in messages if m.role == 'user' %}"
      "{% set same = messages[loop.index0:][::-1] | last %}"
      "{% set n.text = n.text + '<' + same.content.split('</think>')[-1] | trim + '>' %}"
      "{% set n.seen = n.seen + [m] %}"
      "{% endfor %}{{ n.text }}{{ n.seen | length }}";
  const int count = GENERATE(1, 100'000);
  const std::string content((16 << 20) / count, 'x');
  const Chat chat{std::vector<ChatMessage>(count, {"user", content})};
  const bool same =
      render(source, chat) == repeated("<" + content + ">", count) + std::to_string(count);
  CHECK(same);
}

TEST_CASE("threads can share a template") {
  const ChatTemplate shared(
      "{% set n = namespace(t='') %}{% for i in range(5000) %}"
      "{% set n.t = n.t + '.' + messages[0].content %}{% endfor %}{{ n.t }}",
      {});
  std::vector<std::future<std::string>> prompts(4);
  for (int i = 0; i < 4; ++i) {
    prompts[i] = std::async(std::launch::async, [&shared, i] {
      return shared.render({{{"user", std::to_string(i)}}});
    });
  }
  for (int i = 0; i < 4; ++i) CHECK(prompts[i].get() == repeated("." + std::to_string(i), 5000));
}

}  // namespace
}  // namespace troupe
