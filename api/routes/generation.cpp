#include "api/routes/generation.hpp"

#include <future>

#include <boost/json/value.hpp>

#include "actors/server_port.hpp"
#include "api/openai/reply_size.hpp"
#include "api/openai/reply_writer.hpp"
#include "core/support/json.hpp"
#include "core/support/memory_reserve.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

std::string event_of(json::object data) {
  return "data: " + to_json_text(std::move(data)) + "\n\n";
}

json::object failure_of(const RequestRecord& record) {
  return error_object(500, "the request could not be finished: " + record.error);
}

constexpr std::int64_t large_reply_bytes = 1 << 20;

/// Gathers outputs on the engine's threads, so that the server's wakes only once.
class WholeReply {
 public:
  WholeReply(std::shared_ptr<Exchange> exchange, ReplyOptions options, ReplySize size,
             const Tokenizer& tokenizer, OnDisconnect cancel)
      : exchange_(std::move(exchange)),
        options_(std::move(options)),
        size_(size),
        tokenizer_(tokenizer),
        cancel_(std::move(cancel)) {}

  static RequestCallbacks callbacks(const std::shared_ptr<WholeReply>& self) {
    return {.on_accepted =
                [self](PromptTokens prompts) {
                  self->choices_.resize(prompts.size() * self->options_.n);
                  self->prompts_ = std::move(prompts);
                },
            .on_outputs =
                [self](std::vector<ChoiceOutput> outputs) { self->gather(std::move(outputs)); },
            .on_finished = [self](RequestRecord record) { finish(self, std::move(record)); }};
  }

 private:
  void gather(std::vector<ChoiceOutput> outputs) {
    if (overflow_) return;
    const std::int64_t bytes_per_token = std::int64_t{sizeof(ChoiceOutput)} + size_.of_token();
    gathered_bytes_ += std::ssize(outputs) * bytes_per_token;
    try {
      // The engine's threads allocate what is gathered here, so they would meet the refusal.
      if (gathered_bytes_ > large_reply_bytes && memory_reserve::is_short()) throw std::bad_alloc();
      exchange_->responder().share().grow(std::ssize(outputs) * bytes_per_token,
                                          "a reply that is not streamed");
      for (ChoiceOutput& output : outputs) choices_[output.index].push_back(std::move(output));
    } catch (const RequestError& error) {
      give_up(error);
    } catch (const std::bad_alloc&) {
      choices_.clear();  // The error needs memory too.
      give_up(no_memory_for_reply());
    }
  }

  void give_up(const RequestError& error) {
    choices_.clear();
    overflow_ = error;
    cancel_(error.what());
  }

  static void finish(const std::shared_ptr<WholeReply>& self, RequestRecord record) {
    const std::shared_ptr<Exchange>& exchange = self->exchange_;
    if (!self->overflow_) self->overflow_ = exchange->responder().share().eviction();
    if (self->overflow_) {
      exchange->send_error(*self->overflow_);
    } else if (record.outcome == FinishReason::error) {
      exchange->send_json(failure_of(record), 500);
    } else if (record.outcome != FinishReason::abort) {  // Or else its client has left.
      const Lane lane = lane_for(self->size_.of_whole(record));
      exchange->responder().post(lane, [self, record = std::move(record)] {
        if (const auto eviction = self->exchange_->responder().share().eviction())
          return self->exchange_->send_error(*eviction);
        self->exchange_->send_written([&] {
          ReplyWriter writer(std::move(self->options_), self->tokenizer_, self->prompts_);
          return writer.whole(std::move(self->choices_), record);
        });
      });
    }
  }

  std::shared_ptr<Exchange> exchange_;
  ReplyOptions options_;
  ReplySize size_;
  const Tokenizer& tokenizer_;
  OnDisconnect cancel_;
  PromptTokens prompts_;
  std::vector<std::vector<ChoiceOutput>> choices_;
  std::int64_t gathered_bytes_ = 0;
  std::optional<RequestError> overflow_;
};

/// Lives on one lane: the background, if its choices repeat a prompt that may be long.
class StreamedReply {
 public:
  StreamedReply(std::shared_ptr<Exchange> exchange, ReplyOptions options, ReplySize size,
                const Tokenizer& tokenizer, OnDisconnect cancel)
      : exchange_(std::move(exchange)),
        options_(std::move(options)),
        lane_(size.repeats_request() ? Lane::background : Lane::server),
        tokenizer_(tokenizer),
        cancel_(std::move(cancel)) {}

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
      if (self->has_gap_) return;
      try {
        self->exchange_->responder().post(
            self->lane_,
            [self, method, argument = std::move(argument)] { ((*self).*method)(argument); });
      } catch (const std::bad_alloc&) {
        self->has_gap_ = true;
        self->cancel_(no_memory_for_reply().what());
      }
    };
  }

  void begin(const PromptTokens& prompts) {
    num_open_ = static_cast<int>(prompts.size()) * options_.n;
    writer_.emplace(options_, tokenizer_, prompts);
    if (const auto eviction = exchange_->responder().share().eviction())
      return exchange_->send_error(*eviction);  // The connection drops what is written after it.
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
      if (!last.empty()) exchange_->responder().write(event_of(std::move(last)));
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
  Lane lane_;
  const Tokenizer& tokenizer_;
  OnDisconnect cancel_;
  /// Of the engine's threads. A stream that lost a part is left unfinished, and so is closed.
  bool has_gap_ = false;
  std::optional<ReplyWriter> writer_;
  int num_open_ = 0;
  json::object last_chunk_;  ///< Held for the metrics, where no usage chunk will carry them.
};

}  // namespace

void generate(Engine& engine, GenerationRequest parsed, const std::shared_ptr<Exchange>& exchange,
              std::string_view route) {
  parsed.reply.skip_special_tokens = ServerPort(engine).skips_special_tokens(parsed.request);
  const ReplySize size(parsed.request, parsed.reply, engine.tokenizer());
  claim_room(parsed.request, size, ServerPort(engine).limits(), exchange->responder().share());
  std::promise<RequestId> id;  // An output may come before `submit` has returned.
  const auto cancel = [&engine, known = id.get_future().share()](const std::string& cause) {
    if (cause.empty()) return engine.cancel(known.get());
    ServerPort(engine).lose_reply(known.get(), cause);
  };
  RequestCallbacks callbacks =
      parsed.reply.stream
          ? StreamedReply::callbacks(std::make_shared<StreamedReply>(
                exchange, std::move(parsed.reply), size, engine.tokenizer(), cancel))
          : WholeReply::callbacks(std::make_shared<WholeReply>(exchange, std::move(parsed.reply),
                                                               size, engine.tokenizer(), cancel));
  callbacks.on_rejected = [exchange](const RequestError& error) { exchange->send_error(error); };
  exchange->mark_submitted();
  id.set_value(ServerPort(engine).submit(std::move(parsed.request), std::move(callbacks),
                                         {.id = exchange->id(), .route = std::string(route)}));
  exchange->responder().on_disconnect(cancel);
}

}  // namespace troupe
