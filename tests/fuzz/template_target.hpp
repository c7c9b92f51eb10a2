// Templates: one is refused with a line, or gives bounded text, however its file was saved.
#pragma once

#include "tests/fuzz/support.hpp"
#include "tests/fuzz/target.hpp"
#include "text/jinja/error.hpp"
#include "text/jinja/interpreter.hpp"
#include "text/jinja/json.hpp"
#include "text/jinja/parser.hpp"

namespace troupe::fuzz {

/// The variables that the seeds use.
inline const std::string& template_variables() {
  static const std::string variables = [] {
    const json::value suites = json_fixture("templates/renderings.json");
    json::object all = suites.at_pointer("/values/0/0/variables").as_object();
    all["messages"] = suites.at_pointer("/families/0/2/messages");
    all["tools"] = suites.at_pointer("/families/0/2/variables/tools");
    all["bos_token"] = all["eos_token"] = "<s>";
    return to_json_text(all);
  }();
  return variables;
}

struct Rendering {
  std::string text;  ///< Or the message.
  bool is_parsed = false;

  bool operator==(const Rendering&) const = default;
};

/// With limits far below the server's, so that a template which reaches one is quick.
inline Rendering render_template(std::string_view source) {
  constexpr jinja::Limits limits{.steps = 50'000, .text_bytes = 1 << 16, .memory_bytes = 1 << 20};
  Rendering rendering;
  try {
    const jinja::syntax::Body body = jinja::parse(source, limits.nesting);
    rendering.is_parsed = true;
    jinja::Heap heap(limits);
    const jinja::Value variables = read_json(heap, template_variables());
    rendering.text = render(heap, body, variables.get<jinja::Dict>()->entries());
    TROUPE_CHECK(rendering.text.size() <= limits.text_bytes);
  } catch (const jinja::Refusal& refusal) {
    rendering.text = refusal.what();
  } catch (const jinja::TemplateError& error) {
    rendering.text = error.what();
    require(rendering.text.starts_with("line "), "has no line", rendering.text);
  }
  require(is_valid_utf8(rendering.text), "is not text", rendering.text);
  return rendering;
}

inline bool check_template(std::string_view input) {
  const Rendering rendering = render_template(input);
  // The clock moves, and a file has only one byte-order mark.
  if (!rendering.is_parsed || input.find("strftime_now") != input.npos ||
      input.find_first_of("\r\xEF") != input.npos) {
    return rendering.is_parsed;
  }
  std::string saved_on_windows = "\xEF\xBB\xBF";
  for (const char byte : input) saved_on_windows.append(byte == '\n' ? "\r" : "") += byte;
  TROUPE_CHECK(render_template(saved_on_windows) == rendering);
  return true;
}

inline Target template_target() {
  Target target{
      .check = check_template,
      .words = split_words(R"({{ }} {% %} {%- -%} {# #} ( ) [ ] { } , : . | ~ + - * ** / //
      % == < ' " \ \u00e9 0 -1 0.5 1e308 9223372036854775807 '' [] {} () none true not is in if else
      s xs d rows messages loop caller varargs [::-1] [1:] |list |string |int |round |tojson |first
      |sort |unique |map |select |format |indent |safe .format( .split( .find( range( namespace(
      {:>5} {!r} %5.2f %(b)s {%break%} {%continue%} {%endfor%} {%endif%} {%endset%} {%raw%})")};
  const json::value suites = json_fixture("templates/renderings.json");
  for (const auto& suite : suites.as_object()) {
    for (const json::value& row : suite.value().as_array()) {
      if (const json::string* source = row.at(0).if_string()) target.seeds.emplace_back(*source);
    }
  }
  return target;
}

}  // namespace troupe::fuzz
