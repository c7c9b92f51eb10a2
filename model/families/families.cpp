#include "model/families/families.hpp"

#include <array>

namespace troupe {

std::span<const Family> families() {
  static constexpr std::array all{
      Family{"gemma3", read_gemma3},     Family{"gemma3_text", read_gemma3_text},
      Family{"gpt2", read_gpt2},         Family{"llama", read_llama},
      Family{"ministral", read_mistral}, Family{"mistral", read_mistral},
      Family{"opt", read_opt},           Family{"phi3", read_phi3},
      Family{"qwen2", read_qwen2},       Family{"qwen3", read_qwen3},
  };
  return all;
}

}  // namespace troupe
