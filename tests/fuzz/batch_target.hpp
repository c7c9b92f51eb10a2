// A line of a batch: whatever it holds, it gets an answer that is JSON on one line.
#pragma once

#include "tests/fuzz/support.hpp"
#include "tests/fuzz/target.hpp"
#include "tools/batch/line.hpp"

namespace troupe::fuzz {

inline bool check_batch_line(std::string_view input) {
  const batch::Line line = batch::parse_line(input, default_json_depth - 4);
  if (line.fault) {
    check_refusal(*line.fault);
  } else {
    const json::value fields = parse_json(input);
    require(line.url == fields.at("url").as_string(), "the route has changed", line.url);
    const json::value body = parse_json(line.body);
    const json::value* stream = find_member(body.as_object(), "stream");
    require(stream == nullptr || *stream != true, "a stream is let through", line.body);
  }
  const std::string answer = batch::answer_line("a", line.custom_id, line.fault ? 400 : 200,
                                                line.fault ? R"({"error":null})" : line.body);
  require(answer.find_first_of("\r\n") == answer.npos && try_json(answer).has_value(),
          "an answer is not one line of JSON", answer);
  TROUPE_CHECK(answer.starts_with(batch::answer_start("a")));
  TROUPE_CHECK(batch::is_success(answer) == !line.fault);
  return !line.fault;
}

inline Target batch_target() {
  return {.check = check_batch_line,
          .seeds = {R"({"custom_id": "é\n", "method": "POST", "url": "/v1/chat/completions",
                        "body": {"messages": [{"role": "user", "content": "a"}], "stream": false}})",
                    R"({"custom_id": 7, "url": "/v1/embeddings",
                        "body": {"input": ["a", "b"], "encoding_format": "base64", "error": null}})"},
          .words = split_words(R"(custom_id method url body stream GET /score /v1/rerank /sleep
              bytes \ud83d \u0000 1e999)")};
}

}  // namespace troupe::fuzz
