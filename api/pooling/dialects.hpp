// The APIs that read a model's vectors and scores, as vLLM has them.
#pragma once

#include <optional>

#include "api/dialect/dialect.hpp"
#include "core/pooling.hpp"

namespace troupe::pooling {

extern const Dialect embeddings_dialect;
extern const Dialect pooling_dialect;
extern const Dialect cohere_dialect;
extern const Dialect classify_dialect;
extern const Dialect score_dialect;
extern const Dialect rerank_dialect;
extern const Dialect label_dialect;  ///< Of /generative_scoring.

/// An embedding model scores by cosine, and a classifier only if it has one label.
std::optional<PoolingTask> scoring_task(const PoolingOffer& offer);

}  // namespace troupe::pooling
