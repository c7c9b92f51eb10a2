// One item of a response's output, and its JSON.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/fwd.hpp>

#include "api/dialect/block_reader.hpp"
#include "api/openai/logprobs_json.hpp"
#include "api/responses/tool_parsing.hpp"

namespace troupe::responses {

struct Item {
  Item(const BlockEvent& opening, const ToolNames& tools);

  BlockKind kind;
  std::string id;
  std::string_view status = "in_progress";
  std::string text;                ///< So far. Of a call, its arguments.
  std::vector<Logprobs> logprobs;  ///< Of a message's tokens, if asked for.
  std::string call_id;
  ToolName tool;

  /// What its `.delta` and `.done` events are named after, such as `output_text`.
  std::string_view subject() const;
  /// The member that has the whole text in the `.done` event.
  std::string_view text_key() const;
  /// The text as the client gets it. Of a custom call that is broken, it is the arguments as
  /// written.
  std::string shown_text() const;

  /// The one part of a message or of reasoning.
  boost::json::object part(const TokenNames& names) const;
  /// Without its part, as it is when it opens.
  boost::json::object outline() const;
  boost::json::object to_json(const TokenNames& names) const;
};

boost::json::array logprobs_list(const TokenNames& names, std::span<const Logprobs> tokens);

}  // namespace troupe::responses
