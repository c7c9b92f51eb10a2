// Reads a model's text as the server does, and checks what a constraint on calls lets it write.
#pragma once

#include "api/chat/message_writer.hpp"
#include "tests/fuzz/grammar_walk.hpp"
#include "tests/fuzz/schema_validator.hpp"
#include "tests/text/syntax/samples.hpp"
#include "text/syntax/reasoning_reader.hpp"

namespace troupe::fuzz {

/// As a client joins it.
struct Message {
  std::string content;
  std::string reasoning;
  std::vector<std::pair<std::string, std::string>> calls;  ///< Names and arguments.
  std::string_view finish_reason;

  bool operator==(const Message&) const = default;

  static std::string text_of(const json::value& object, std::string_view key) {
    const json::value* value = object.as_object().if_contains(key);
    std::string text(value == nullptr || value->is_null() ? "" : value->as_string());
    TROUPE_CHECK(is_valid_utf8(text));
    return text;
  }

  void add(const json::value& part) {
    content += text_of(part, "content");
    reasoning += text_of(part, "reasoning");
    if (!part.as_object().contains("tool_calls")) return;
    for (const json::value& call : part.at("tool_calls").as_array()) {
      if (call.as_object().contains("id"))
        calls.emplace_back(text_of(call.at("function"), "name"), "");
      const json::value* index = call.as_object().if_contains("index");
      TROUPE_CHECK(!calls.empty() && (index == nullptr || *index == std::ssize(calls) - 1));
      calls.back().second += text_of(call.at("function"), "arguments");
    }
  }
};

/// As the detokenizer gives it.
inline ChoiceOutput output_of(ReasoningReader* reader, std::string_view text, bool is_last) {
  ChoiceOutput output{.text = std::string(text)};
  if (is_last) output.finish_reason = FinishReason::stop;
  if (reader == nullptr) return output;
  const auto [reasoning, rest] = reader->push(text, is_last);
  output.text = reasoning + rest;
  output.reasoning_bytes = static_cast<int>(reasoning.size());
  return output;
}

/// Checks that a stream gives the same.
inline Message read_message(const ReplyFormat& reply, std::string_view text, Random& random) {
  const MessageFormat format{std::make_shared<const ReplyFormat>(reply)};
  MessageWriter writer(format);
  Message whole;
  const ChoiceOutput all = output_of(make_reasoning_reader(reply).get(), text, true);
  whole.add(writer.whole({&all, 1}));
  whole.finish_reason = writer.name_of_finish(FinishReason::stop);

  MessageWriter stream(format);
  const auto reader = make_reasoning_reader(reply);
  Message joined;
  const std::size_t max_bytes = random.one_in(2) ? 2 : 24;
  for (bool is_last = false; !is_last;) {
    const std::string_view piece = text.substr(
        0, valid_utf8_prefix(text.substr(0, random.below(random.one_in(8) ? 5 : max_bytes))));
    text.remove_prefix(piece.size());
    is_last = text.empty() && random.one_in(2);
    joined.add(stream.delta(output_of(reader.get(), piece, is_last)));
  }
  joined.finish_reason = stream.name_of_finish(FinishReason::stop);
  require(joined == whole, "a stream differs", all.text);
  return whole;
}

/// Its markers are special tokens.
inline const Walker& call_walker() {
  static test::Speller speller(test::marker_tokenizer(), {.max_work = 200'000, .max_cached = 256});
  static const Walker walker = [] {
    Walker made{speller, test::sample_markers(), 200};
    made.closers.insert(made.closers.end(),
                        {"]", "}", "\"", ")", ">", "=", ":", "Ċ"});  // A newline.
    return made;
  }();
  return walker;
}

/// A model that is made to call a tool writes only calls, and a strict tool gets what it takes.
/// False if the text that it drew did not end.
inline bool check_forced_calls(const StructuredOutput& output, const ReplyFormat& format,
                               Random& random) try {
  const auto grammar = call_walker().speller.compiler.compile(output, &format);
  const std::optional<std::string> text = walk(*grammar, random, call_walker());
  if (!text) return false;
  const Message message = read_message(format, *text, random);
  require(message.content.empty() && message.finish_reason == "tool_calls", "is not read as calls",
          *text);
  const json::array functions = parse_json(output.tools).as_array();
  for (const auto& call : message.calls) {
    const auto* function = std::ranges::find_if(functions, [&](const json::value& entry) {
      return entry.at("name").as_string() == call.first;
    });
    require(function != functions.end(), "calls an unknown tool", *text);
    const json::value* strict = find_member(function->as_object(), "strict");
    const json::value& schema = function->at("parameters");
    if (strict == nullptr || *strict == false || schema.is_null()) continue;
    require(SchemaValidator(schema).accepts(parse_json(call.second, max_written_depth)),
            "breaks its tool's schema", *text);
  }
  return true;
} catch (const Unsure&) {
  return true;
}

}  // namespace troupe::fuzz
