// What Gemma 3 and Gemma 4 have in common.
#pragma once

#include <cmath>

#include "model/families/decoder.hpp"

namespace troupe {

/// Scaled embeddings, norms of each head, and a norm after each sublayer as well as before it.
inline Decoder read_gemma_decoder(const JsonFields& fields) {
  Decoder decoder = Decoder::read_rotary(fields);
  decoder.config.embedding_scale = static_cast<float>(std::sqrt(decoder.config.hidden_size));
  decoder.norms = {"input_layernorm", "pre_feedforward_layernorm", "post_attention_layernorm",
                   "post_feedforward_layernorm"};
  add_head_norms(decoder.attention);
  read_attention_bias(fields, decoder.attention);
  return decoder;
}

}  // namespace troupe
