// The reply of /generative_scoring: how likely the first label is as the next token.
#include <cmath>
#include <utility>

#include "api/pooling/dialects.hpp"
#include "api/pooling/results.hpp"
#include "api/pooling/score_parsing.hpp"
#include "core/support/check.hpp"

namespace troupe::pooling {
namespace {

class LabelWriter final : public WholeWriter {
 public:
  LabelWriter(ReplyStyle style, bool among_labels)
      : WholeWriter(std::move(style)), among_labels_(among_labels) {}

 private:
  std::string body(const Results& results) override {
    return results.list(results.size(), [&](std::size_t index, boost::json::object& entry) {
      entry["object"] = "score";
      entry["score"] = score_of(results.choices[index].front().logprobs.value().top);
    });
  }

  double score_of(const std::vector<Candidate>& labels) const {
    TROUPE_CHECK(!labels.empty());
    const double first = labels.front().logprob;
    if (!among_labels_) return std::exp(first);
    double odds = 0;  // It may overflow, and the score is then 0, as it should be.
    for (const Candidate& label : labels) odds += std::exp(label.logprob - first);
    return 1 / odds;
  }

  bool among_labels_;
};

Generation parse_label_scores(const Field& body, const Serving& serving) {
  auto [request, among_labels] = parse_label_request(body, context_of(serving));
  const ReplyExtras extras{.num_alternatives = static_cast<int>(request.logprob_token_ids.size())};
  return {.request = std::move(request),
          .extras = extras,
          .writer = std::make_unique<LabelWriter>(serving.style, among_labels)};
}

RequestError reword_for_labels(const RequestError& error) {
  return about_inputs(renamed(error, "logprob_token_ids", "label_token_ids"), "",
                      "a prompt is the query and one item");
}

}  // namespace

const Dialect label_dialect{parse_label_scores, reword_for_labels, error_object};

}  // namespace troupe::pooling
