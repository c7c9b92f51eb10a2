// Each target is a header, so that all of them compile and lint for the price of one file.
#include <stdexcept>

#include "tests/fuzz/adapter_target.hpp"
#include "tests/fuzz/batch_target.hpp"
#include "tests/fuzz/dialect_targets.hpp"
#include "tests/fuzz/gguf_target.hpp"
#include "tests/fuzz/mutator.hpp"
#include "tests/fuzz/pooler_target.hpp"
#include "tests/fuzz/pooling_target.hpp"
#include "tests/fuzz/request_target.hpp"
#include "tests/fuzz/safetensors_target.hpp"
#include "tests/fuzz/schema_target.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/fuzz/template_target.hpp"
#include "tests/fuzz/tokenizer_target.hpp"
#include "tests/fuzz/tokens_target.hpp"
#include "tests/fuzz/tool_call_target.hpp"

namespace troupe::fuzz {

Target make_target(std::string_view name) {
  if (name == "adapter") return adapter_target();
  if (name == "batch") return batch_target();
  if (name == "flag_json") return flag_json_target();
  if (name == "gguf") return gguf_target();
  if (name == "messages") return messages_target();
  if (name == "pooler") return pooler_target();
  if (name == "pooling") return pooling_target();
  if (name == "request") return request_target();
  if (name == "responses") return responses_target();
  if (name == "safetensors") return safetensors_target();
  if (name == "schema") return schema_target();
  if (name == "template") return template_target();
  if (name == "tokenizer") return tokenizer_target();
  if (name == "tokens") return tokens_target();
  if (name == "tool_call") return tool_call_target();
  throw std::invalid_argument("there is no fuzz target " + quote(name));
}

std::string Target::mutate(std::string input, std::uint64_t seed) const {
  return Mutator(*this, seed).mutate(std::move(input));
}

}  // namespace troupe::fuzz
