#include "model/config.hpp"

#include <fmt/format.h>

#include "model/checkpoint/checkpoint_files.hpp"
#include "model/device/dtype_names.hpp"
#include "model/families/families.hpp"

namespace troupe {
namespace {

std::optional<DType> read_dtype(const JsonFields& fields) {
  const char* key = fields.find("dtype") != nullptr ? "dtype" : "torch_dtype";
  const std::optional<std::string> name = fields.text(key);
  if (!name) return std::nullopt;
  if (const auto dtype = parse_dtype(*name)) return dtype;
  fields.refuse(key, "only bfloat16, float16 and float32 are supported");
}

/// Other weights may lie beside the ones that it names, and would be served in their place.
void require_usual_weights(const JsonFields& fields) {
  constexpr const char* key = "transformers_weights";
  const std::optional<std::string> file = fields.text(key);
  if (!file || file == single_weights_file || file == weights_index_file) return;
  fields.refuse(
      key, fmt::format("only {} and {} are supported", single_weights_file, weights_index_file));
}

}  // namespace

ModelConfig parse_model_config(std::string_view config_json) {
  const JsonFields fields(config_json, "config.json");
  require_usual_weights(fields);
  ModelConfig config = read_family(fields);
  std::optional<DType> dtype = read_dtype(fields);
  if (!dtype) dtype = read_dtype(fields.object_or_empty("text_config"));
  config.dtype = dtype.value_or(DType::f32);
  return config;
}

}  // namespace troupe
