// Reads the bodies that ask for vectors: OpenAI's, vLLM's /pooling, and Cohere's.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "api/pooling/input_parsing.hpp"
#include "api/pooling/vector_format.hpp"

namespace troupe::pooling {

struct VectorRequest {
  Request request;
  VectorFormat format;
};

VectorRequest parse_vector_request(const Field& body, PoolingTask task, std::string_view id_prefix,
                                   const Context& context);

enum class CohereType : std::uint8_t { numbers, binary, ubinary, base64 };

inline const std::vector<std::string_view> cohere_type_names{"float", "binary", "ubinary",
                                                             "base64"};

struct CohereRequest {
  Request request;
  std::vector<CohereType> types;   ///< Each once.
  std::vector<std::string> texts;  ///< To send back; none if they came as `inputs`.
};

CohereRequest parse_cohere_request(const Field& body, const Context& context);

}  // namespace troupe::pooling
