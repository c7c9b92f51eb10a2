// Where time and work went, and who used them.
#include "metrics/catalogue/rows.hpp"

namespace troupe {

std::vector<MetricSpec> account_rows() {
  using enum MetricType;
  return {
      {.id = Metric::choice_time,
       .type = counter,
       .name = "troupe_choice_time_seconds_total",
       .help = "Arrival to finish of the choices of finished requests, by what the time went on.",
       .labels = {"cause"},
       .label_values = {"intake", "waiting_for_slot", "waiting_for_kv", "preempted", "own",
                        "others_prefill", "others_decode", "engine"}},
      {.id = Metric::work_tokens,
       .type = counter,
       .name = "troupe_work_tokens_total",
       .help = "Computed positions, by what became of them. With no request in flight they sum to "
               "troupe_computed_tokens_total.",
       .labels = {"fate"},
       .label_values = {"delivered", "abandoned", "recomputed", "discarded", "draft_rejected"}},
      {.id = Metric::kv_block_time,
       .type = counter,
       .name = "troupe_kv_block_seconds_total",
       .help = "KV blocks that choices owned, times how long they did."},
      {.id = Metric::tenant_requests,
       .type = counter,
       .name = "troupe_tenant_requests_total",
       .help = "Each tenant's part of troupe_requests_total.",
       .labels = {"tenant", "outcome"}},
      {.id = Metric::tenant_rejections,
       .type = counter,
       .name = "troupe_tenant_requests_rejected_total",
       .help = "Each tenant's part of troupe_requests_rejected_total.",
       .labels = {"tenant", "reason"},
       .scope = Scope::model},
      {.id = Metric::tenant_prompt_tokens,
       .type = counter,
       .name = "troupe_tenant_prompt_tokens_total",
       .help = "Each tenant's part of troupe_prompt_tokens_total.",
       .labels = {"tenant"}},
      {.id = Metric::tenant_output_tokens,
       .type = counter,
       .name = "troupe_tenant_output_tokens_total",
       .help = "Each tenant's part of vllm:generation_tokens_total.",
       .labels = {"tenant"}},
      {.id = Metric::tenant_device_time,
       .type = counter,
       .name = "troupe_tenant_device_seconds_total",
       .help = "Each tenant's part of the sum of troupe_step_seconds.",
       .labels = {"tenant"}},
      {.id = Metric::tenant_kv_block_time,
       .type = counter,
       .name = "troupe_tenant_kv_block_seconds_total",
       .help = "Each tenant's part of troupe_kv_block_seconds_total.",
       .labels = {"tenant"}},
  };
}

}  // namespace troupe
