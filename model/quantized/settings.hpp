// Turns each method's settings into formats. Lists of modules to quantize or to leave alone are not
// read, since the tensors show that.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "model/checkpoint/json_fields.hpp"
#include "model/quantized/format.hpp"

namespace troupe {

using ReadSettings = std::vector<Format>(const JsonFields& settings);

ReadSettings read_awq_settings;
ReadSettings read_compressed_tensors_settings;
ReadSettings read_fp8_settings;
ReadSettings read_gptq_settings;
ReadSettings read_modelopt_settings;
ReadSettings read_mxfp4_settings;

std::string lower_case_setting(const JsonFields& settings, std::string_view key);
/// In lower case, and the first choice if it is absent.
std::string read_choice(const JsonFields& settings, std::string_view key,
                        std::initializer_list<std::string_view> supported);
/// It may be absent, false or empty.
void require_unset(const JsonFields& settings, std::string_view key);
/// 4 or 8.
int read_code_bits(const JsonFields& settings, std::string_view key);
/// From a number of inputs, or -1 for all.
Tile read_group_tile(const JsonFields& settings, std::string_view key);
/// From a list of outputs and inputs.
Tile read_block_tile(const JsonFields& settings, std::string_view key);

}  // namespace troupe
