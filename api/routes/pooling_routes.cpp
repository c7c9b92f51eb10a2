// The routes for embeddings, scores and classes. Each answers only for a model that has its task.
#include <algorithm>

#include <fmt/core.h>

#include "api/pooling/dialects.hpp"
#include "api/routes/generation.hpp"
#include "api/routes/routes.hpp"

namespace troupe::route {
namespace {

using Offer = std::optional<PoolingOffer>;

template <PoolingTask task>
bool has_task(const Offer& offer) {
  return offer && std::ranges::count(offer->tasks, task) > 0;
}

bool has_scores(const Offer& offer) {
  return offer && pooling::scoring_task(*offer);
}

bool has_pooling(const Offer& offer) {
  return offer.has_value();
}

bool has_generation(const Offer& offer) {
  return !offer;
}

std::string_view what_model_does(const Offer& offer) {
  if (!offer) return "generates text. To embed with it, start the server with --convert embed";
  if (has_task<PoolingTask::embed>(offer))
    return "embeds: it has /v1/embeddings, /v2/embed, /score, /rerank and /pooling";
  if (has_scores(offer)) return "scores: it has /score, /rerank, /classify and /pooling";
  if (has_task<PoolingTask::classify>(offer))
    return "classifies among several labels: it has /classify and /pooling";
  return "gives a vector for each token: it has /pooling";
}

template <const Dialect& dialect, bool (*is_offered)(const Offer&)>
void if_offered(const Call& call) {
  const Offer& offer = call.engine().info().pooling;
  if (is_offered(offer)) return generate(call, dialect);
  call.exchange->send_error(404, fmt::format("this model has no route {}, since it {}", call.route,
                                             what_model_does(offer)));
}

}  // namespace

Routes pooling_routes() {
  using namespace pooling;
  const auto row = [](std::string_view path, void (*handle)(const Call&)) {
    return Route{"POST", path, Access::api_key, handle, true};
  };
  return {
      row("/v1/embeddings", if_offered<embeddings_dialect, has_task<PoolingTask::embed>>),
      row("/v2/embed", if_offered<cohere_dialect, has_task<PoolingTask::embed>>),
      row("/pooling", if_offered<pooling_dialect, has_pooling>),
      row("/classify", if_offered<classify_dialect, has_task<PoolingTask::classify>>),
      row("/score", if_offered<score_dialect, has_scores>),
      row("/v1/score", if_offered<score_dialect, has_scores>),
      row("/rerank", if_offered<rerank_dialect, has_scores>),
      row("/v1/rerank", if_offered<rerank_dialect, has_scores>),
      row("/v2/rerank", if_offered<rerank_dialect, has_scores>),
      row("/generative_scoring", if_offered<label_dialect, has_generation>),
  };
}

}  // namespace troupe::route
