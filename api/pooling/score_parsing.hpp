// Reads the bodies that ask how well texts go with a query.
#pragma once

#include <string>
#include <vector>

#include "api/pooling/input_parsing.hpp"

namespace troupe::pooling {

struct ScoreRequest {
  Request request;
  /// An embedding model's prompts are so many queries, then the documents. A cross-encoder's are
  /// pairs, and this is 0.
  int num_queries = 0;
  std::vector<std::string> documents;  ///< To send back with their ranks.
  int top_n = 0;                       ///< 0 is all.
};

/// `task` is `embed` for a cosine, or `classify` for a cross-encoder.
ScoreRequest parse_score_request(const Field& body, PoolingTask task, const Context& context);
ScoreRequest parse_rerank_request(const Field& body, PoolingTask task, const Context& context);

/// Scores by what a generating model would say next. The request's `logprob_token_ids` are the
/// labels, each once.
struct LabelRequest {
  Request request;
  bool among_labels = true;  ///< Or else the probability is among all tokens.
};

LabelRequest parse_label_request(const Field& body, const Context& context);

}  // namespace troupe::pooling
