// The contract of an API that generates text: how it reads a body, and writes replies and errors.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/fwd.hpp>

#include "actors/callbacks.hpp"
#include "api/chat/chat_options.hpp"
#include "api/chat/message_format.hpp"
#include "api/dialect/reply_size.hpp"
#include "api/field.hpp"
#include "api/http/exchange.hpp"
#include "core/request.hpp"
#include "core/request_limits.hpp"
#include "metrics/server_counts.hpp"

namespace troupe {

struct EngineInfo;
struct TokenizerConfig;

/// Writes one request's reply, by `whole` alone or by the other three in order. Each gives the
/// bytes to send.
class ReplyWriter {
 public:
  ReplyWriter() = default;
  ReplyWriter(const ReplyWriter&) = delete;
  ReplyWriter& operator=(const ReplyWriter&) = delete;
  virtual ~ReplyWriter() = default;

  /// `choices` holds each choice's outputs. The request did not fail.
  virtual std::string whole(const PromptTokens& prompts,
                            std::vector<std::vector<ChoiceOutput>> choices,
                            const RequestRecord& record) = 0;
  virtual std::string content_type() const { return "application/json"; }  ///< Of `whole`.
  virtual Headers headers() const { return {}; }  ///< Asked for after `whole`.
  /// Whether a reply can say that its choices were aborted. If not, the client gets an error.
  virtual bool can_tell_abort() const { return false; }

  virtual std::string begin(const PromptTokens& prompts) = 0;
  /// The outputs of one step.
  virtual std::string write(std::span<const ChoiceOutput> outputs) = 0;
  /// The request may have failed, and then some choices had no last output.
  virtual std::string end(const RequestRecord& record) = 0;
};

/// What the server puts in every reply.
struct ReplyStyle {
  std::string model;
  bool include_metrics = true;
  bool include_cached_tokens = true;

  /// Adds `metrics`, if they are included.
  void add_metrics(boost::json::object& reply, const RequestRecord& record) const;
};

/// What a dialect knows of the server, while it reads a body.
struct Serving {
  const Tokenizer& tokenizer;  ///< It outlives the reply.
  const RequestLimits& limits;
  const ChatOptions& chat;
  int max_model_len = 0;
  ReplyStyle style;
  std::string_view id_header;  ///< X-Request-Id, or empty.
  bool force_include_usage = false;
  bool tokens_as_ids = false;  ///< Unless the request says otherwise.
  std::function<bool(const Request&)> skips_special_tokens;
  OnToolParse on_tool_parse;
  const EngineInfo* info = nullptr;  ///< A server always gives these two.
  const TokenizerConfig* tokenizer_config = nullptr;
};

struct Generation {
  Request request;
  bool is_streamed = false;
  ReplyExtras extras;
  std::unique_ptr<ReplyWriter> writer;
};

struct Dialect {
  /// Checks types, and refuses what is not supported. Ranges are the engine's to check.
  Generation (*parse)(const Field& body, const Serving& serving);
  /// The engine's refusal, with the names and words that the dialect's clients know.
  RequestError (*reword)(const RequestError& error);
  ErrorForm error_form;
  ToolParse::Api counts_as = ToolParse::Api::chat_completions;
};

/// What a client is told of a request that ended as an error, or was aborted.
std::string failure_message(const RequestRecord& record);

/// The same error in other words.
RequestError reworded(const RequestError& error, std::string field, const std::string& message);
/// If the field at fault is `from`, the same error about `to`.
RequestError renamed(const RequestError& error, std::string_view from, std::string_view to);

/// Appends a server-sent event that has a name. `data` is one line.
void add_event(std::string& events, std::string_view name, std::string_view data);

}  // namespace troupe
