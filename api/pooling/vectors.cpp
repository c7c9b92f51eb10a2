// The replies of /v1/embeddings and /pooling.
#include <ctime>
#include <utility>

#include <fmt/core.h>

#include "api/pooling/dialects.hpp"
#include "api/pooling/foreign_ids.hpp"
#include "api/pooling/results.hpp"
#include "api/pooling/vector_parsing.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "metrics/stat_logger.hpp"

namespace troupe::pooling {
namespace {

namespace json = boost::json;

/// JSON for a header, where anything but ASCII would be read in several ways.
std::string to_ascii_json(const json::value& value) {
  const std::string text = to_json_text(value);
  std::string ascii;
  for (std::string_view rest = text; !rest.empty();) {
    const std::uint32_t code = take_character(rest);
    if (code < 0x7F) {
      ascii += static_cast<char>(code);
    } else if (code <= 0xFFFF) {
      ascii += fmt::format("\\u{:04x}", code);
    } else {
      ascii += fmt::format("\\u{:x}\\u{:x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
    }
  }
  return ascii;
}

class VectorWriter final : public WholeWriter {
 public:
  /// Each entry is an `object`, and has its vector under `key`.
  VectorWriter(ReplyStyle style, const VectorRequest& parsed, const char* object, const char* key)
      : WholeWriter(std::move(style)),
        format_(parsed.format),
        task_(parsed.request.pooling->task),
        object_(object),
        key_(key) {}

  std::string content_type() const override {
    return format_.is_binary() ? "application/octet-stream" : "application/json";
  }
  Headers headers() const override { return headers_; }

 private:
  bool is_by_token() const {
    return task_ == PoolingTask::token_embed || task_ == PoolingTask::token_classify;
  }

  std::string body(const Results& results) override {
    if (format_.is_binary()) return binary_body(results);
    return results.list(results.size(), [&](std::size_t index, json::object& entry) {
      entry["object"] = object_;
      entry[key_] = encoded(results.pooled(index));
    });
  }

  json::value encoded(const Pooled& pooled) const {
    if (format_.encoding == VectorFormat::Encoding::base64)
      return json::string(to_base64(to_bytes(pooled.values, format_)));
    if (!is_by_token()) return to_numbers(pooled.values);
    json::array rows;
    for (std::size_t start = 0; start < pooled.values.size(); start += pooled.width)
      rows.push_back(to_numbers(std::span(pooled.values).subspan(start, pooled.width)));
    return rows;
  }

  std::string binary_body(const Results& results) {
    std::string bytes;
    json::array entries;
    for (std::size_t index = 0; index < results.size(); ++index) {
      const Pooled& pooled = results.pooled(index);
      const std::size_t start = bytes.size();
      bytes += to_bytes(pooled.values, format_);
      json::array shape;
      if (is_by_token()) shape.emplace_back(pooled.values.size() / pooled.width);
      shape.emplace_back(pooled.width);
      entries.push_back(json::object{{"index", index},
                                     {"embed_dtype", format_.type.name},
                                     {"endianness", format_.endianness},
                                     {"start", start},
                                     {"end", bytes.size()},
                                     {"shape", std::move(shape)}});
    }
    if (format_.encoding == VectorFormat::Encoding::bytes_only) return bytes;
    headers_.emplace_back("metadata",
                          to_ascii_json(json::object{{"id", results.record.id},
                                                     {"created", std::time(nullptr)},
                                                     {"model", results.style.model},
                                                     {"data", std::move(entries)},
                                                     {"usage", results.token_counts()}}));
    return bytes;
  }

  VectorFormat format_;
  PoolingTask task_;
  const char* object_;
  const char* key_;
  Headers headers_;
};

Generation parse_embeddings(const Field& body, const Serving& serving) {
  VectorRequest parsed =
      parse_vector_request(body, PoolingTask::embed, "embd-", context_of(serving));
  // Only here, where LangChain sends them: other routes may get ids that a model drew.
  if (body["add_special_tokens"].boolean().value_or(true))
    require_own_splits(body["input"], parsed.request.prompts, serving.tokenizer);
  auto writer = std::make_unique<VectorWriter>(serving.style, parsed, "embedding", "embedding");
  return {.request = std::move(parsed.request), .writer = std::move(writer)};
}

Generation parse_pooling(const Field& body, const Serving& serving) {
  const PoolingTask task = parse_task(body["task"], serving.info->pooling->tasks);
  VectorRequest parsed = parse_vector_request(body, task, "pooling-", context_of(serving));
  auto writer = std::make_unique<VectorWriter>(serving.style, parsed, "pooling", "data");
  return {.request = std::move(parsed.request), .writer = std::move(writer)};
}

RequestError reword_for_vectors(const RequestError& error) {
  return about_inputs(error, "input");
}

}  // namespace

const Dialect embeddings_dialect{parse_embeddings, reword_for_vectors, error_object};
const Dialect pooling_dialect{parse_pooling, reword_for_vectors, error_object};

}  // namespace troupe::pooling
