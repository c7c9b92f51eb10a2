#include "model/families/expert_fields.hpp"

#include <fmt/core.h>

#include "model/families/config_fields.hpp"

namespace troupe {

RoutedSpec read_routed(const JsonFields& fields, const MlpSpec& mlp, const char* count_key,
                       const char* top_key) {
  const int count = read_count(fields, either(fields, "num_local_experts", count_key));
  return {.rule = {count, fields.required_integer(top_key, 1, count)},
          .size = mlp.size,
          .activation = mlp.activation};
}

RoutedSpec read_grouped_routed(const JsonFields& fields, const MlpSpec& mlp) {
  require_text(fields, "scoring_func", {"sigmoid"});
  require_text(fields, "topk_method", {"noaux_tc"});
  RoutedSpec spec = read_routed(fields, mlp, "n_routed_experts");
  spec.names.merit_bias = "gate.e_score_correction_bias";
  spec.scale = read_routed_scale(fields);
  RoutingRule& rule = spec.rule;
  rule.score = RoutingRule::Score::sigmoid;
  rule.renormalizes = read_flag(fields, "norm_topk_prob");
  rule.sum_epsilon = 1e-20F;
  rule.num_groups = read_count(fields, "n_group");
  const int group_size = rule.num_experts / rule.num_groups;
  if (rule.num_experts % rule.num_groups != 0 || group_size < 2) {
    fields.refuse("n_group", fmt::format("it must divide the {} experts into groups of 2 or more",
                                         rule.num_experts));
  }
  rule.top_groups = fields.required_integer(
      "topk_group", (rule.top_k + group_size - 1) / group_size, rule.num_groups);
  return spec;
}

float read_routed_scale(const JsonFields& fields) {
  return static_cast<float>(fields.required_number("routed_scaling_factor", 0, max_width));
}

}  // namespace troupe
