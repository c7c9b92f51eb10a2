// The metrics of speculation, adapters and fast paths.
#include "metrics/catalogue/rows.hpp"

namespace troupe {

std::vector<MetricSpec> feature_rows() {
  using enum MetricType;
  return {
      {.id = Metric::draft_steps,
       .type = counter,
       .name = "vllm:spec_decode_num_drafts_total",
       .help = "Times that a step checked at least one draft token of a choice.",
       .needs = Needs::speculation},
      {.id = Metric::draft_tokens,
       .type = counter,
       .name = "vllm:spec_decode_num_draft_tokens_total",
       .help = "Draft tokens that were checked.",
       .needs = Needs::speculation},
      {.id = Metric::accepted_tokens,
       .type = counter,
       .name = "vllm:spec_decode_num_accepted_tokens_total",
       .help = "Draft tokens that were accepted. The token that follows them is not counted.",
       .needs = Needs::speculation},
      {.id = Metric::accepted_tokens_by_position,
       .type = counter,
       .name = "vllm:spec_decode_num_accepted_tokens_per_pos_total",
       .help = "The accepted tokens again, by their place in the draft, from 0.",
       .labels = {"position"},
       .needs = Needs::speculation},
      {.id = Metric::adapters_in_use,
       .type = gauge,
       .name = "vllm:lora_requests_info",
       .help = "The Unix time of the scrape. The labels name the adapters of the running and the "
               "waiting choices, joined by commas.",
       .labels = {"max_lora", "running_lora_adapters", "waiting_lora_adapters"},
       .scope = Scope::process,
       .needs = Needs::lora},
      {.id = Metric::fast_paths,
       .type = gauge,
       .name = "troupe_fast_path_in_use",
       .help = "1 if a fast path serves. 0 if a simple kernel does, since the fast path failed its "
               "check when the weights were loaded or --simple-kernels is set.",
       .labels = {"path"},
       .scope = Scope::model,
       .needs = Needs::fast_paths},
  };
}

}  // namespace troupe
