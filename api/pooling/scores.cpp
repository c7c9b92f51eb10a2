// The replies of /score and /rerank.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "api/pooling/dialects.hpp"
#include "api/pooling/results.hpp"
#include "api/pooling/score_parsing.hpp"
#include "api/pooling/vector_format.hpp"
#include "core/support/json.hpp"
#include "metrics/stat_logger.hpp"

namespace troupe::pooling {
namespace {

namespace json = boost::json;

/// 0 if either is all zeros.
float cosine(const std::vector<float>& left, const std::vector<float>& right) {
  const auto dot = [](const std::vector<float>& one, const std::vector<float>& other) {
    return std::inner_product(one.begin(), one.end(), other.begin(), 0.0, std::plus<double>(),
                              std::multiplies<double>());
  };
  const double lengths = std::sqrt(dot(left, left) * dot(right, right));
  return lengths == 0 ? 0 : static_cast<float>(dot(left, right) / lengths);
}

/// One for each document.
std::vector<float> scores_of(const Results& results, std::size_t num_queries) {
  std::vector<float> scores;
  for (std::size_t index = num_queries; index < results.size(); ++index) {
    const std::vector<float>& own = results.pooled(index).values;
    const std::size_t query = num_queries == 1 ? 0 : index - num_queries;
    scores.push_back(num_queries == 0 ? own.front() : cosine(results.pooled(query).values, own));
  }
  return scores;
}

class ScoreWriter final : public WholeWriter {
 public:
  ScoreWriter(ReplyStyle style, int num_queries)
      : WholeWriter(std::move(style)), num_queries_(num_queries) {}

 private:
  std::string body(const Results& results) override {
    const std::vector<float> scores = scores_of(results, num_queries_);
    return results.list(scores.size(), [&](std::size_t index, json::object& entry) {
      entry["object"] = "score";
      entry["score"] = shortest(scores[index]);
    });
  }

  int num_queries_;
};

class RankWriter final : public WholeWriter {
 public:
  RankWriter(ReplyStyle style, int num_queries, std::vector<std::string> documents, int top_n)
      : WholeWriter(std::move(style)),
        num_queries_(num_queries),
        documents_(std::move(documents)),
        top_n_(top_n) {}

 private:
  std::string body(const Results& results) override {
    const std::vector<float> scores = scores_of(results, num_queries_);
    std::vector<std::size_t> order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](std::size_t index) { return scores[index]; });
    if (top_n_ > 0 && top_n_ < order.size()) order.resize(top_n_);
    JsonObjectWriter reply;
    reply.add_members({{"id", results.record.id},
                       {"model", results.style.model},
                       {"usage", results.token_counts()}});
    reply.add_array("results", order.size(), [&](std::size_t rank) {
      const std::size_t index = order[rank];
      return json::object{{"index", index},
                          {"document", {{"text", documents_[index]}, {"multi_modal", nullptr}}},
                          {"relevance_score", shortest(scores[index])}};
    });
    json::object closing;
    results.style.add_metrics(closing, results.record);
    reply.add_members(closing);
    return std::move(reply).finish();
  }

  int num_queries_;
  std::vector<std::string> documents_;
  std::size_t top_n_;
};

Generation parse_score(const Field& body, const Serving& serving) {
  const PoolingTask task = scoring_task(*serving.info->pooling).value();
  ScoreRequest parsed = parse_score_request(body, task, context_of(serving));
  return {.request = std::move(parsed.request),
          .writer = std::make_unique<ScoreWriter>(serving.style, parsed.num_queries)};
}

Generation parse_rerank(const Field& body, const Serving& serving) {
  const PoolingTask task = scoring_task(*serving.info->pooling).value();
  auto [request, num_queries, documents, top_n] =
      parse_rerank_request(body, task, context_of(serving));
  Generation generation{std::move(request)};
  for (const std::string& text : documents) generation.extras.settings_bytes += escaped_size(text);
  generation.writer =
      std::make_unique<RankWriter>(serving.style, num_queries, std::move(documents), top_n);
  return generation;
}

/// A prompt is made of two fields, so neither is blamed.
RequestError reword_for_scores(const RequestError& error) {
  return about_inputs(error, "");
}

}  // namespace

const Dialect score_dialect{parse_score, reword_for_scores, error_object};
const Dialect rerank_dialect{parse_rerank, reword_for_scores, error_object};

std::optional<PoolingTask> scoring_task(const PoolingOffer& offer) {
  if (std::ranges::count(offer.tasks, PoolingTask::embed) > 0) return PoolingTask::embed;
  if (std::ranges::count(offer.tasks, PoolingTask::classify) > 0 && offer.width == 1)
    return PoolingTask::classify;
  return std::nullopt;
}

}  // namespace troupe::pooling
