#include "model/config.hpp"

#include <fmt/format.h>

#include "model/checkpoint/checkpoint_files.hpp"
#include "model/device/dtype_names.hpp"
#include "model/families/config_fields.hpp"
#include "model/families/families.hpp"

namespace troupe {
namespace {

DType read_dtype(const JsonFields& fields) {
  const char* key = fields.find("dtype") != nullptr ? "dtype" : "torch_dtype";
  const std::string name = fields.text(key).value_or("float32");
  if (const auto dtype = parse_dtype(name)) return *dtype;
  fields.refuse(key, "only bfloat16, float16 and float32 are supported");
}

const Family& find_family(const JsonFields& fields) {
  const std::string model_type = fields.text("model_type").value_or("");
  std::vector<std::string_view> supported;
  for (const Family& family : families()) {
    if (family.model_type == model_type) return family;
    supported.push_back(family.model_type);
  }
  fields.refuse("model_type",
                fmt::format("the supported types are {}", fmt::join(supported, ", ")));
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
  const Family& family = find_family(fields);
  require_plain_decoder(fields);
  require_usual_weights(fields);
  ModelConfig config = family.read(fields);
  config.family = family.model_type;
  config.sliding.resize(config.num_layers);
  config.dtype = read_dtype(fields);
  return config;
}

}  // namespace troupe
