#include "model/families/rope_config.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "model/families/config_fields.hpp"

namespace troupe {
namespace {

constexpr double max_factor = 1e6;

std::optional<double> read_theta(const JsonFields& fields, const char* key = "rope_theta") {
  return fields.number(key, 1.001, 1e30);
}

const char* type_key(const JsonFields& settings) {
  return settings.find("rope_type") != nullptr ? "rope_type" : "type";
}

std::string read_type(const JsonFields& settings) {
  const std::optional<std::string> type = settings.text(type_key(settings));
  // `transformers` would drop the scaling, and the model would degrade without a word.
  if (!type && (settings.find("factor") != nullptr || settings.find("long_factor") != nullptr)) {
    settings.refuse("rope_type", "it must say how the factor is applied");
  }
  // For text alone, the three axes of M-RoPE all hold the position.
  return !type || type == "mrope" ? "default" : *type;
}

double yarn_gain(double factor, double weight) {
  return 0.1 * weight * std::log(std::max(factor, 1.0)) + 1;
}

/// Rounds where `transformers` does: an error here is multiplied by the position.
std::vector<float> plain_frequencies(double theta, int width) {
  std::vector<float> frequencies(width / 2);
  for (int i = 0; i < width / 2; ++i) {
    const float exponent = static_cast<float>(2 * i) / static_cast<float>(width);
    frequencies[i] = 1 / static_cast<float>(std::pow(theta, exponent));
  }
  return frequencies;
}

/// One rope, from its plain frequencies to its scaled ones.
class ScaledRope {
 public:
  /// `width` is the part of a head that is rotated. A base in `settings` overrides `theta`.
  ScaledRope(const JsonFields& config, const JsonFields& settings, const std::string& type,
             double theta, int width, int trained_context)
      : config_(config),
        settings_(settings),
        theta_(read_theta(settings).value_or(theta)),
        rope_{plain_frequencies(theta_, width)},
        context_(trained_context) {
    if (type == "linear") {
      scale_linearly();
    } else if (type == "dynamic") {
      scale_dynamically();
    } else if (type == "llama3") {
      scale_like_llama3();
    } else if (type == "yarn") {
      scale_like_yarn();
    } else if (type == "longrope") {
      scale_like_longrope();
    } else if (type != "default") {
      settings.refuse(
          type_key(settings),
          "the supported types are default, linear, dynamic, llama3, yarn and longrope");
    }
  }

  const RopeConfig& rope() const { return rope_; }
  int context() const { return static_cast<int>(std::min<double>(context_, max_context)); }

 private:
  /// What the model was trained on before it was scaled.
  int original_context() const {
    constexpr const char* key = "original_max_position_embeddings";
    const JsonFields& holder = config_.find(key) != nullptr ? config_ : settings_;
    return holder.integer(key, 2, max_context).value_or(context());
  }

  std::optional<double> read_attention_factor() const {
    return settings_.number("attention_factor", 0, max_factor);
  }

  void scale_linearly() {
    const double factor = settings_.required_number("factor", 1, max_factor);
    for (float& frequency : rope_.frequencies) frequency /= static_cast<float>(factor);
    context_ *= factor;
  }

  /// The trained context has the plain frequencies. Past it the base grows with the length, and
  /// this takes the base of the longest.
  void scale_dynamically() {
    require_absent(settings_, "alpha");
    require_absent(settings_, "max_trained_positions");
    const double factor = settings_.required_number("factor", 1, max_factor);
    const int width = 2 * static_cast<int>(rope_.frequencies.size());
    const double growth = std::pow(factor * factor - (factor - 1), width / (width - 2.0));
    rope_.short_context = context();
    rope_.short_frequencies =
        std::exchange(rope_.frequencies, plain_frequencies(theta_ * growth, width));
    context_ *= factor;
  }

  /// Slows the frequencies that turned fewer than `low` times in the original context, keeps those
  /// that turned more than `high` times, and blends in between.
  void scale_like_llama3() {
    const double factor = settings_.required_number("factor", 1, max_factor);
    const double low = settings_.required_number("low_freq_factor", 0, max_factor);
    const double high = settings_.required_number("high_freq_factor", low, max_factor);
    const int original = original_context();
    for (float& frequency : rope_.frequencies) {
      const double turns = original * double{frequency} / (2 * std::numbers::pi);
      if (turns >= high) continue;
      const double kept = turns <= low ? 0 : (turns - low) / (high - low);
      frequency = static_cast<float>(std::lerp(frequency / factor, double{frequency}, kept));
    }
  }

  /// Like llama3, but the blend is linear in the frequency's index, and attention is sharpened.
  void scale_like_yarn() {
    const int original = original_context();
    const double factor = settings_.number("factor", 1, max_factor).value_or(context_ / original);
    const auto count = static_cast<double>(rope_.frequencies.size());
    const auto index_that_turns = [&](const char* key, double usual) {
      const double turns = settings_.number(key, 1e-6, max_factor).value_or(usual);
      return count * std::log(original / (turns * 2 * std::numbers::pi)) / std::log(theta_);
    };
    const bool truncate = settings_.flag("truncate").value_or(true);
    const double fast = index_that_turns("beta_fast", 32);
    const double slow = index_that_turns("beta_slow", 1);
    const double first = std::max(truncate ? std::floor(fast) : fast, 0.0);
    const double last = std::min(truncate ? std::ceil(slow) : slow, 2 * count - 1);
    for (int i = 0; i < count; ++i) {
      const double slowed = std::clamp((i - first) / (last == first ? 1e-3 : last - first), 0., 1.);
      const double frequency = rope_.frequencies[i];
      rope_.frequencies[i] = static_cast<float>(std::lerp(frequency, frequency / factor, slowed));
    }
    rope_.scale = static_cast<float>(read_attention_factor().value_or(yarn_scale(factor)));
    context_ = original * factor;
  }

  double yarn_scale(double factor) const {
    const double over = settings_.number("mscale", 0, max_factor).value_or(0);
    const double under = settings_.number("mscale_all_dim", 0, max_factor).value_or(0);
    return over > 0 && under > 0 ? yarn_gain(factor, over) / yarn_gain(factor, under)
                                 : yarn_gain(factor, 1);
  }

  /// Each frequency has a divisor for the original context, and another for longer ones.
  void scale_like_longrope() {
    require_absent(settings_, "short_mscale");
    require_absent(settings_, "long_mscale");
    const int original = original_context();
    rope_.short_context = std::min(original, context());
    rope_.short_frequencies = divided_by("short_factor");
    rope_.frequencies = divided_by("long_factor");
    const double factor = settings_.number("factor", 0, max_factor).value_or(context_ / original);
    const double usual = std::sqrt(1 + std::log(std::max(factor, 1.0)) / std::log(original));
    rope_.scale = static_cast<float>(read_attention_factor().value_or(usual));
  }

  std::vector<float> divided_by(const char* key) const {
    std::vector<float> frequencies = rope_.frequencies;
    const std::vector<double> divisors =
        settings_.required_numbers(key, frequencies.size(), 1 / max_factor, max_factor);
    for (std::size_t i = 0; i < frequencies.size(); ++i) {
      frequencies[i] = static_cast<float>(frequencies[i] / divisors[i]);
    }
    return frequencies;
  }

  const JsonFields& config_;
  const JsonFields& settings_;
  double theta_;
  RopeConfig rope_;
  double context_;
};

bool is_nested(const boost::json::key_value_pair& member) {
  return member.value().is_object();
}

/// Where a config has both spellings, `transformers` takes the older.
JsonFields find_settings(const JsonFields& config) {
  const bool has_older = !config.object_or_empty("rope_scaling").members().empty();
  const char* key = has_older ? "rope_scaling" : "rope_parameters";
  JsonFields settings = config.object_or_empty(key);
  if (std::ranges::any_of(settings.members(), is_nested)) {
    config.refuse(key, "settings that differ between layers are not supported in this family");
  }
  return settings;
}

void require_whole_heads(const JsonFields& fields) {
  if (fields.number("partial_rotary_factor", 0, 1).value_or(1) != 1) {
    fields.refuse("partial_rotary_factor", "only 1 is supported in this family");
  }
}

int read_rotated_width(const JsonFields& config, const JsonFields& settings, int head_size) {
  constexpr const char* key = "partial_rotary_factor";
  const JsonFields& holder = settings.find(key) != nullptr ? settings : config;
  const auto width = static_cast<int>(head_size * holder.number(key, 0, 1).value_or(1));
  if (width == 0 || width % 2 != 0) {
    holder.refuse(key, fmt::format("it must leave an even part of a head of {}", head_size));
  }
  return width;
}

/// The exponents run over the whole head, but only the first of its pairs turn.
RopeConfig read_proportional(const JsonFields& settings, double theta, int head_size) {
  RopeConfig rope{plain_frequencies(read_theta(settings).value_or(theta), head_size)};
  const double share = settings.number("partial_rotary_factor", 0, 1).value_or(1);
  const auto factor = static_cast<float>(settings.number("factor", 1, max_factor).value_or(1));
  const auto turning = static_cast<int>(share * head_size / 2);
  for (int i = 0; float& frequency : rope.frequencies)
    frequency = i++ < turning ? frequency / factor : 0;
  return rope;
}

void read_query_growth(const JsonFields& settings, const RopeRules& rules, RopeConfig& rope) {
  constexpr const char* key = "llama_4_scaling_beta";
  if (!rules.grows_queries) return require_absent(settings, key);
  rope.query_growth = static_cast<float>(settings.required_number(key, 0, max_factor));
  rope.query_period = settings.required_integer("original_max_position_embeddings", 1, max_context);
}

int index_of(const RopeConfig& rope, ModelConfig& model) {
  const auto index = std::ranges::find(model.ropes, rope) - model.ropes.begin();
  if (index == std::ssize(model.ropes)) model.ropes.push_back(rope);
  return static_cast<int>(index);
}

}  // namespace

int add_rope(const JsonFields& config, const RopeRules& rules, ModelConfig& model) {
  const JsonFields settings = find_settings(config);
  require_absent(config, "llama_4_scaling");
  if (!rules.may_be_partial) {
    require_whole_heads(config);
    require_whole_heads(settings);
  }
  std::string type = read_type(settings);
  if (rules.has_older_longrope && (type == "su" || type == "yarn")) type = "longrope";
  const ScaledRope scaled(config, settings, type, read_theta(config).value_or(rules.theta),
                          read_rotated_width(config, settings, rules.head_size),
                          model.max_positions);
  model.max_positions = scaled.context();
  RopeConfig rope = scaled.rope();
  read_query_growth(settings, rules, rope);
  return index_of(rope, model);
}

int add_gemma_rope(const JsonFields& config, bool slides, int head_size, ModelConfig& model) {
  const JsonFields by_layer = config.object_or_empty("rope_parameters");
  for (const auto& member : by_layer.members()) {
    if (member.key() != "full_attention" && member.key() != "sliding_attention") {
      config.refuse("rope_parameters", "its keys must be full_attention and sliding_attention");
    }
  }
  JsonFields settings = by_layer.object_or_empty(slides ? "sliding_attention" : "full_attention");
  if (const auto older = config.object("rope_scaling"); older && !slides)
    settings = older->with_defaults(settings);
  const double theta = slides ? read_theta(config, "rope_local_base_freq").value_or(10'000)
                              : read_theta(config).value_or(1e6);
  const std::string type = read_type(settings);
  if (type == "proportional") return index_of(read_proportional(settings, theta, head_size), model);
  require_whole_heads(config);
  require_whole_heads(settings);
  return index_of(ScaledRope(config, settings, type, theta, head_size, model.max_positions).rope(),
                  model);
}

double read_yarn_sharpening(const JsonFields& config) {
  const JsonFields settings = find_settings(config);
  const double weight = settings.number("mscale_all_dim", 0, max_factor).value_or(0);
  if (weight == 0 || read_type(settings) == "default") return 1;
  return std::pow(yarn_gain(settings.required_number("factor", 1, max_factor), weight), 2);
}

}  // namespace troupe
