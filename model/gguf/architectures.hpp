// The GGUF architectures, and the steps that they share. Each gets a translation that has the
// sizes and the rules of a plain decoder, and adds what is its own.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include <boost/json/value.hpp>

#include "model/gguf/translation.hpp"

namespace troupe::gguf {

/// Throws SetupError for an architecture or a setting that is not supported.
Translation translate(const Header& header);

void translate_llama(Translation& model);
void translate_mistral3(Translation& model);
void translate_qwen2(Translation& model);
void translate_qwen3(Translation& model);
void translate_qwen3_moe(Translation& model);
void translate_qwen3_5(Translation& model);
void translate_qwen3_5_moe(Translation& model);
void translate_gemma3(Translation& model);
void translate_gemma4(Translation& model);
void translate_gpt_oss(Translation& model);

/// The sizes that are the same in every layer: those of the KV heads and of the MLP.
void add_layer_sizes(Translation& model);
/// `names` are those of an expert's gate, up and down matrices, with "{}" for its number.
void add_experts(Translation& model, std::string_view router,
                 const std::array<std::string_view, 3>& names = {"mlp.experts.{}.gate_proj",
                                                                 "mlp.experts.{}.up_proj",
                                                                 "mlp.experts.{}.down_proj"});

/// The settings of the rope, as `rope_parameters` has them.
boost::json::object read_rope(Translation& model, double usual_base = 1e4);
/// What the tensor rope_freqs divides each frequency by. Empty if there is none.
std::vector<float> take_rope_divisors(Translation& model);
/// One rope for all layers, which turns whole heads.
boost::json::object& add_whole_rope(Translation& model);

}  // namespace troupe::gguf
