// The reply of /classify.
#include <algorithm>
#include <utility>

#include "api/pooling/dialects.hpp"
#include "api/pooling/results.hpp"
#include "api/pooling/vector_format.hpp"
#include "metrics/stat_logger.hpp"

namespace troupe::pooling {
namespace {

class ClassWriter final : public WholeWriter {
 public:
  /// `labels` are the engine's, and outlive the reply.
  ClassWriter(ReplyStyle style, std::span<const std::string> labels)
      : WholeWriter(std::move(style)), labels_(labels) {}

 private:
  std::string body(const Results& results) override {
    return results.list(results.size(), [&](std::size_t index, boost::json::object& entry) {
      const std::vector<float>& scores = results.pooled(index).values;
      const std::size_t best = std::ranges::max_element(scores) - scores.begin();
      entry["label"] = nullptr;
      if (best < labels_.size()) entry["label"] = labels_[best];
      entry["probs"] = to_numbers(scores);
      entry["num_classes"] = scores.size();
    });
  }

  std::span<const std::string> labels_;
};

Generation parse_classify(const Field& body, const Serving& serving) {
  const Context context = context_of(serving);
  Request request = parse_shared_fields(body, PoolingTask::classify, "classify-", context);
  request.prompts = parse_inputs(body, context);
  return {.request = std::move(request),
          .writer = std::make_unique<ClassWriter>(serving.style, serving.info->pooling->labels)};
}

RequestError reword_for_classes(const RequestError& error) {
  return about_inputs(error, "input");
}

}  // namespace

const Dialect classify_dialect{parse_classify, reword_for_classes, error_object};

}  // namespace troupe::pooling
