// The reply of /v2/embed, in Cohere's form.
#include <utility>

#include "api/pooling/dialects.hpp"
#include "api/pooling/results.hpp"
#include "api/pooling/vector_parsing.hpp"
#include "core/support/json.hpp"
#include "metrics/stat_logger.hpp"

namespace troupe::pooling {
namespace {

namespace json = boost::json;

/// A bit for each value, set unless it is negative. The first is a byte's highest, and zeros fill
/// the last byte.
json::array packed_signs(std::span<const float> values, int offset) {
  json::array bytes;
  for (std::size_t start = 0; start < values.size(); start += 8) {
    int byte = 0;
    for (std::size_t at = start; at < start + 8; ++at)
      byte = 2 * byte + (at < values.size() && values[at] >= 0 ? 1 : 0);
    bytes.emplace_back(byte + offset);
  }
  return bytes;
}

json::value in_cohere_type(std::span<const float> values, CohereType type) {
  if (type == CohereType::numbers) return to_numbers(values);
  if (type == CohereType::base64)
    return json::string(to_base64(to_bytes(values, {.endianness = "little"})));
  return packed_signs(values, type == CohereType::binary ? -128 : 0);
}

class CohereWriter final : public WholeWriter {
 public:
  CohereWriter(ReplyStyle style, std::vector<CohereType> types, std::vector<std::string> texts)
      : WholeWriter(std::move(style)), types_(std::move(types)), texts_(std::move(texts)) {}

 private:
  std::string body(const Results& results) override {
    json::object reply{{"id", results.record.id}};
    json::object& embeddings = reply["embeddings"].emplace_object();
    for (const CohereType type : types_) {
      json::array& list = embeddings[cohere_type_names[static_cast<int>(type)]].emplace_array();
      for (std::size_t index = 0; index < results.size(); ++index)
        list.push_back(in_cohere_type(results.pooled(index).values, type));
    }
    if (!texts_.empty()) reply["texts"] = json::array(texts_.begin(), texts_.end());
    json::object& meta = reply["meta"].emplace_object();
    meta["api_version"].emplace_object()["version"] = "2";
    meta["billed_units"] = {{"input_tokens", results.record.prompt_tokens}, {"image_tokens", 0}};
    reply["response_type"] = "embeddings_by_type";
    results.style.add_metrics(reply, results.record);
    return to_json_text(std::move(reply));
  }

  std::vector<CohereType> types_;
  std::vector<std::string> texts_;
};

Generation parse_cohere(const Field& body, const Serving& serving) {
  auto [request, types, texts] = parse_cohere_request(body, context_of(serving));
  Generation generation{std::move(request)};
  for (const std::string& text : texts) generation.extras.settings_bytes += escaped_size(text);
  generation.writer =
      std::make_unique<CohereWriter>(serving.style, std::move(types), std::move(texts));
  return generation;
}

RequestError reword_for_cohere(const RequestError& error) {
  const RequestError named = renamed(renamed(error, "dimensions", "output_dimension"),
                                     "truncate_prompt_tokens", "max_tokens");
  return about_inputs(named, "texts", R"(set truncate to "END" to cut it)");
}

}  // namespace

const Dialect cohere_dialect{parse_cohere, reword_for_cohere, error_object};

}  // namespace troupe::pooling
