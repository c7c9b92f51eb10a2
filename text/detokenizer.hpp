// Turns a step's tokens into reasoning and other text, and alone decides how each choice ends.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/accepted_request.hpp"
#include "core/output.hpp"
#include "core/report.hpp"
#include "text/stop_matcher.hpp"
#include "text/stream_decoder.hpp"
#include "text/syntax/reasoning_reader.hpp"
#include "text/tokenizer.hpp"

namespace troupe {

struct RequestOutputs {
  RequestId id{};
  std::vector<ChoiceOutput> outputs;
  bool is_last = false;
};

/// The first error of a request that had started to run.
struct RequestFailure {
  std::shared_ptr<const AcceptedRequest> request;
  std::string cause;
};

struct DetokenizedReport {
  /// The scheduler's report, with token times set and with nothing after a choice's end.
  StepReport report;
  std::vector<RequestOutputs> requests;
  std::vector<ChoiceId> stopped;  ///< Ended by a stop string, which the scheduler has yet to learn.
  std::vector<RequestFailure> failures;
};

class Detokenizer {
 public:
  /// `tokenizer` must outlive it.
  explicit Detokenizer(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  void open(std::shared_ptr<const AcceptedRequest> request,
            const std::shared_ptr<const StopStrings>& stops);
  DetokenizedReport process(const StepReport& report, TimePoint now);

 private:
  struct OpenChoice {
    StreamDecoder decoder;
    std::unique_ptr<ReasoningReader> reasoning;  ///< Null where there can be none.
    StopMatcher matcher;                         ///< Sees only what is not reasoning.
    std::shared_ptr<const std::vector<Logprobs>> prompt_logprobs;  ///< Until its first output.
    std::shared_ptr<const Pooled> pooled;                          ///< Likewise.
    int num_tokens = 0;
    bool has_ended = false;
  };

  struct OpenRequest {
    std::shared_ptr<const AcceptedRequest> accepted;
    std::vector<OpenChoice> choices;
    int num_open = 0;
    bool has_started = false;
    bool has_failed = false;
  };

  void process(const ChoiceEvent& event, TimePoint now, DetokenizedReport& result);
  ChoiceOutput decode(OpenRequest& request, int index, const event::Sampled& sampled) const;
  static std::optional<std::string> write(OpenChoice& choice, std::string text, bool is_last,
                                          bool may_stop, ChoiceOutput& output);
  bool is_special_marker(const AcceptedRequest& request, const OpenChoice& choice,
                         TokenId token) const;
  bool is_hidden_stop(const AcceptedRequest& request, TokenId token) const;
  void deliver(OpenRequest& request, ChoiceId id, ChoiceOutput&& output, DetokenizedReport& result);

  const Tokenizer& tokenizer_;
  std::unordered_map<RequestId, OpenRequest> requests_;
};

}  // namespace troupe
