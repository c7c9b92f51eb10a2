#include "api/generation.hpp"

#include <boost/json/value.hpp>

#include "api/chat/message_writer.hpp"
#include "api/reply_writer.hpp"
#include "core/json.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

std::string event_of(json::object data) {
  return "data: " + to_json_text(std::move(data)) + "\n\n";
}

json::object failure_of(const RequestRecord& record) {
  return error_object(500, "the request could not be finished: " + record.error);
}

/// Gathers outputs on the engine's threads, so that the server's wakes only once.
class WholeReply {
 public:
  WholeReply(std::shared_ptr<Exchange> exchange, ReplyOptions options, const Tokenizer& tokenizer)
      : exchange_(std::move(exchange)), options_(std::move(options)), tokenizer_(tokenizer) {}

  static RequestCallbacks callbacks(const std::shared_ptr<WholeReply>& self) {
    return {.on_accepted =
                [self](PromptTokens prompts) {
                  self->choices_.resize(prompts.size() * self->options_.n);
                  self->prompts_ = std::move(prompts);
                },
            .on_outputs =
                [self](std::vector<ChoiceOutput> outputs) {
                  for (ChoiceOutput& output : outputs)
                    self->choices_[output.index].push_back(std::move(output));
                },
            .on_finished = [self](RequestRecord record) { finish(self, std::move(record)); }};
  }

 private:
  static void finish(const std::shared_ptr<WholeReply>& self, RequestRecord record) {
    const std::shared_ptr<Exchange>& exchange = self->exchange_;
    if (record.outcome == FinishReason::error) {
      exchange->send_json(failure_of(record), 500);
    } else if (record.outcome != FinishReason::abort) {  // Only a client that has left aborts.
      const std::int64_t num_values = self->options_.num_values(
          record.prompt_tokens, record.timeline.output_tokens, std::ssize(record.choices));
      exchange->send_json_later(num_values, [self, record = std::move(record)] {
        return ReplyWriter(self->options_, self->tokenizer_, self->prompts_)
            .whole(self->choices_, record);
      });
    }
  }

  std::shared_ptr<Exchange> exchange_;
  ReplyOptions options_;
  const Tokenizer& tokenizer_;
  PromptTokens prompts_;
  std::vector<std::vector<ChoiceOutput>> choices_;
};

/// Lives on one lane: the background, if its choices repeat a prompt that may be long.
class StreamedReply {
 public:
  StreamedReply(std::shared_ptr<Exchange> exchange, ReplyOptions options,
                const Tokenizer& tokenizer)
      : exchange_(std::move(exchange)), options_(std::move(options)), tokenizer_(tokenizer) {}

  static RequestCallbacks callbacks(const std::shared_ptr<StreamedReply>& self) {
    return {.on_accepted = posting(self, &StreamedReply::begin),
            .on_outputs = posting(self, &StreamedReply::write),
            .on_finished = posting(self, &StreamedReply::finish)};
  }

 private:
  template <class Argument>
  static std::function<void(Argument)> posting(const std::shared_ptr<StreamedReply>& self,
                                               void (StreamedReply::*method)(const Argument&)) {
    return [self, method](Argument argument) {
      self->exchange_->responder().post(
          self->options_.repeats_prompt() ? Lane::background : Lane::server,
          [self, method, argument = std::move(argument)] { ((*self).*method)(argument); });
    };
  }

  void begin(const PromptTokens& prompts) {
    num_open_ = static_cast<int>(prompts.size()) * options_.n;
    writer_.emplace(options_, tokenizer_, prompts);
    exchange_->begin_event_stream();
  }

  void write(const std::vector<ChoiceOutput>& outputs) {
    std::string events;
    for (const ChoiceOutput& output : outputs) {
      json::object chunk = writer_->chunk(output);
      if (output.finish_reason && --num_open_ == 0 && !options_.include_usage) {
        last_chunk_ = std::move(chunk);
      } else {
        events += event_of(std::move(chunk));
      }
    }
    exchange_->responder().write(std::move(events));
  }

  void finish(const RequestRecord& record) {
    json::object last = std::move(last_chunk_);
    if (record.outcome == FinishReason::error) {
      last = failure_of(record);
    } else if (options_.include_usage) {
      last = writer_->usage_chunk(record);
    } else {
      writer_->add_metrics(last, record);
    }
    exchange_->responder().write(event_of(std::move(last)) + "data: [DONE]\n\n");
    exchange_->responder().end_stream();
  }

  std::shared_ptr<Exchange> exchange_;
  ReplyOptions options_;
  const Tokenizer& tokenizer_;
  std::optional<ReplyWriter> writer_;
  int num_open_ = 0;
  json::object last_chunk_;  ///< Held for the metrics, where no usage chunk will carry them.
};

template <class Reply>
RequestCallbacks callbacks_of(const std::shared_ptr<Exchange>& exchange, ReplyOptions options,
                              const Tokenizer& tokenizer) {
  return Reply::callbacks(std::make_shared<Reply>(exchange, std::move(options), tokenizer));
}

}  // namespace

void generate(Engine& engine, GenerationRequest parsed, const std::shared_ptr<Exchange>& exchange) {
  if (has_special_tags(parsed.reply.message, engine.tokenizer()))
    parsed.request.skip_special_tokens = false;
  const auto make_callbacks =
      parsed.reply.stream ? callbacks_of<StreamedReply> : callbacks_of<WholeReply>;
  RequestCallbacks callbacks =
      make_callbacks(exchange, std::move(parsed.reply), engine.tokenizer());
  callbacks.on_rejected = [exchange](const RequestError& error) { exchange->send_error(error); };
  parsed.request.arrival = exchange->request().arrival;
  parsed.request.traceparent = exchange->request().header("traceparent");
  const RequestId id = engine.submit(std::move(parsed.request), std::move(callbacks));
  exchange->responder().on_disconnect([&engine, id] { engine.cancel(id); });
}

}  // namespace troupe
