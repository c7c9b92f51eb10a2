// Reads the parts of config.json that several families have in common. Every failure is a
// SetupError.
#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "model/checkpoint/json_fields.hpp"
#include "model/config.hpp"

namespace troupe {

// Far beyond any real model, and small enough that a few widths, or three times the heads times
// their size, fit an int. A width times a count does not.
inline constexpr int max_width = 1 << 20;
inline constexpr int max_count = 1 << 12;
inline constexpr int max_context = 1 << 26;

/// The class defaults of `transformers`. They fill in absent fields only: null means "none".
JsonFields with_defaults(const JsonFields& fields, std::string_view defaults_json);

/// For a field with two names: the first if it is given, and else the second.
const char* either(const JsonFields& fields, const char* first, const char* second);

/// Refuses what no family implements.
void require_plain_decoder(const JsonFields& fields);
/// An absent flag counts as the supported one.
void require_flag(const JsonFields& fields, const char* key, bool supported);
void require_absent(const JsonFields& fields, const char* key);
/// An absent text counts as a supported one.
void require_text(const JsonFields& fields, const char* key,
                  std::initializer_list<std::string_view> supported);

int read_width(const JsonFields& fields, const char* key);
int read_count(const JsonFields& fields, const char* key);
/// False if it is absent.
bool read_flag(const JsonFields& fields, const char* key);

Activation read_activation(const JsonFields& fields, const char* key);
float read_epsilon(const JsonFields& fields, const char* key);
float usual_attention_scale(double head_size);

/// 0 for none.
int read_window(const JsonFields& fields);
/// Of a causal convolution.
int read_taps(const JsonFields& fields, const char* key);

using LayerTest = std::function<bool(int layer)>;

/// For each layer, whether the list at `key` gives it the type `special` and not `usual`. With no
/// list, `is_special` says.
std::vector<bool> read_layer_types(const JsonFields& fields, const char* key, int num_layers,
                                   std::string_view usual, std::string_view special,
                                   const LayerTest& is_special);
/// For each layer, `window` if it slides and else 0.
std::vector<int> read_windows(const JsonFields& fields, int num_layers, int window,
                              const LayerTest& slides);

}  // namespace troupe
