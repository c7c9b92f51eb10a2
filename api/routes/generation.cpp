#include "api/routes/generation.hpp"

#include <atomic>
#include <future>

#include <boost/json/value.hpp>

#include "actors/server_port.hpp"
#include "api/routes/request_body.hpp"
#include "api/routes/sender.hpp"
#include "core/support/memory_reserve.hpp"

namespace troupe {
namespace {

constexpr std::int64_t large_reply_bytes = 1 << 20;

/// Gathers outputs on the engine's threads, so that the server's wakes only once.
class WholeReply {
 public:
  WholeReply(std::shared_ptr<Exchange> exchange, Generation& generation, ReplySize size,
             ErrorForm error_form, OnDisconnect cancel,
             std::shared_ptr<const std::atomic<bool>> has_left)
      : exchange_(std::move(exchange)),
        writer_(std::move(generation.writer)),
        n_(generation.request.n),
        size_(size),
        error_form_(error_form),
        cancel_(std::move(cancel)),
        has_left_(std::move(has_left)) {}

  static RequestCallbacks callbacks(const std::shared_ptr<WholeReply>& self) {
    return {.on_accepted =
                [self](PromptTokens prompts) {
                  self->choices_.resize(prompts.size() * self->n_);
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
    std::int64_t vector_bytes = 0;
    for (const ChoiceOutput& output : outputs) {
      if (output.pooled) vector_bytes += std::ssize(output.pooled->values) * bytes_per_pooled_value;
    }
    const std::int64_t num_bytes = std::ssize(outputs) * bytes_per_token + vector_bytes;
    vector_bytes_ += vector_bytes;
    gathered_bytes_ += num_bytes;
    try {
      // The engine's threads allocate what is gathered here, so they would meet the refusal.
      if (gathered_bytes_ > large_reply_bytes && memory_reserve::is_short()) throw std::bad_alloc();
      exchange_->responder().share().grow(num_bytes, "a reply that is not streamed");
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
      exchange->send_json(self->error_form_(500, failure_message(record), {}), 500);
    } else if (record.outcome == FinishReason::abort && *self->has_left_) {
      return;
    } else if (record.outcome == FinishReason::abort && !self->writer_->can_tell_abort()) {
      exchange->send_json(self->error_form_(503, failure_message(record), {}), 503);
    } else {
      const Lane lane = lane_for(self->size_.of_whole(record) + self->vector_bytes_);
      exchange->responder().post(lane, [self, record = std::move(record)] {
        if (const auto eviction = self->exchange_->responder().share().eviction())
          return self->exchange_->send_error(*eviction);
        self->send(record);
      });
    }
  }

  void send(const RequestRecord& record) {
    const auto write = [&] {
      const std::unique_ptr<ReplyWriter> writer = std::move(writer_);
      std::string body = writer->whole(prompts_, std::move(choices_), record);
      for (const auto& [name, value] : writer->headers()) exchange_->add_header(name, value);
      return body;
    };
    exchange_->send_written(write, writer_->content_type());
  }

  std::shared_ptr<Exchange> exchange_;
  std::unique_ptr<ReplyWriter> writer_;
  int n_;
  ReplySize size_;
  ErrorForm error_form_;
  OnDisconnect cancel_;
  std::shared_ptr<const std::atomic<bool>> has_left_;  ///< Its client.
  PromptTokens prompts_;
  std::vector<std::vector<ChoiceOutput>> choices_;
  std::int64_t gathered_bytes_ = 0;
  std::int64_t vector_bytes_ = 0;  ///< Of those, for pooled vectors.
  std::optional<RequestError> overflow_;
};

/// What a stream keeps, it writes up to four more times as it ends.
constexpr int copies_of_kept_output = 5;

/// Lives on one lane: the background, if one of its events may be long.
class StreamedReply {
 public:
  StreamedReply(std::shared_ptr<Exchange> exchange, Generation& generation, ReplySize size,
                OnDisconnect cancel)
      : exchange_(std::move(exchange)),
        writer_(std::move(generation.writer)),
        lane_(size.lane_of_stream()),
        kept_bytes_per_token_(copies_of_kept_output * size.of_kept_token()),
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
    std::string events = writer_->begin(prompts);
    if (const auto eviction = exchange_->responder().share().eviction())
      return exchange_->send_error(*eviction);  // The connection drops what is written after it.
    exchange_->begin_event_stream();
    send(std::move(events));
  }

  void write(const std::vector<ChoiceOutput>& outputs) {
    if (!writer_) return;
    try {
      if (kept_bytes_per_token_ > 0) {
        exchange_->responder().share().grow(std::ssize(outputs) * kept_bytes_per_token_,
                                            "the output that ends its stream");
      }
    } catch (const RequestError& error) {
      writer_.reset();
      return cancel_(error.what());
    }
    send(writer_->write(outputs));
  }

  void finish(const RequestRecord& record) {
    if (!writer_) return;
    send(std::exchange(writer_, nullptr)->end(record));
    exchange_->responder().end_stream();
  }

  void send(std::string events) {
    if (!events.empty()) exchange_->responder().write(std::move(events));
  }

  std::shared_ptr<Exchange> exchange_;
  std::unique_ptr<ReplyWriter> writer_;  ///< Null once there is no room for what it keeps.
  Lane lane_;
  std::int64_t kept_bytes_per_token_;
  OnDisconnect cancel_;
  /// Of the engine's threads. A stream that lost a part is left unfinished, and so is closed.
  bool has_gap_ = false;
};

}  // namespace

Serving serving_for(const Call& call, ToolParse::Api api) {
  Engine& engine = call.engine();
  const ServerPort port(engine);
  return {.tokenizer = engine.tokenizer(),
          .limits = port.limits(),
          .chat = call.options.chat,
          .max_model_len = engine.info().max_model_len,
          .style = ReplyStyle{.model = call.options.model_names.front(),
                              .include_metrics = call.options.per_request_metrics,
                              .include_cached_tokens = call.options.prompt_tokens_details},
          .id_header = call.exchange->request().header("x-request-id"),
          .force_include_usage = call.options.force_include_usage,
          .tokens_as_ids = call.options.tokens_as_ids,
          .skips_special_tokens =
              [port](const Request& request) { return port.skips_special_tokens(request); },
          .on_tool_parse =
              [port, api](bool is_streamed, bool found_call) {
                port.count_tool_parse({is_streamed, found_call, api});
              },
          .info = &engine.info(),
          .tokenizer_config = &port.tokenizer_config()};
}

void generate(const Call& call, const Dialect& dialect) {
  Serving serving = serving_for(call, dialect.counts_as);
  Generation parsed = parse_body(call, [&](const Field& body) {
    const std::string model = body["model"].string().value_or("");
    AdapterPtr adapter = model.empty() ? nullptr : require_served(call, model);
    if (adapter) serving.style.model = adapter->name;
    Generation generation = dialect.parse(body, serving);
    generation.request.adapter = std::move(adapter);
    return generation;
  });
  describe_sender(call, parsed.is_streamed, parsed.request);
  generate(call.engine(), dialect, std::move(parsed), call.exchange, call.route);
}

void generate(Engine& engine, const Dialect& dialect, Generation parsed,
              const std::shared_ptr<Exchange>& exchange, std::string_view route) {
  const ReplySize size(parsed.request, parsed.extras, engine.tokenizer());
  claim_room(parsed.request, size, ServerPort(engine).limits(), exchange->responder().share());
  std::promise<RequestId> id;  // An output may come before `submit` has returned.
  const auto has_left = std::make_shared<std::atomic<bool>>(false);
  const auto cancel = [&engine, has_left,
                       known = id.get_future().share()](const std::string& cause) {
    *has_left = true;
    if (cause.empty()) return engine.cancel(known.get());
    ServerPort(engine).lose_reply(known.get(), cause);
  };
  RequestCallbacks callbacks =
      parsed.is_streamed ? StreamedReply::callbacks(
                               std::make_shared<StreamedReply>(exchange, parsed, size, cancel))
                         : WholeReply::callbacks(std::make_shared<WholeReply>(
                               exchange, parsed, size, dialect.error_form, cancel, has_left));
  callbacks.on_rejected = [exchange, reword = dialect.reword](const RequestError& error) {
    exchange->send_error(reword(error));
  };
  exchange->mark_submitted();
  id.set_value(ServerPort(engine).submit(std::move(parsed.request), std::move(callbacks),
                                         {.id = exchange->id(), .route = std::string(route)}));
  exchange->responder().on_disconnect(cancel);
}

}  // namespace troupe
