// The flags for the device, the KV cache and the scheduler.
#include "tools/cli/serve_sections.hpp"

namespace troupe {

void add_engine_flags(Section section, EngineOptions& engine) {
  section.value("--device", engine.device,
                "cpu, cuda, or auto, which takes CUDA if the driver sees a GPU.");
  section.value("--gpu-memory-utilization", engine.gpu_memory_utilization,
                "The share of each GPU's memory to fill; the KV cache gets what the model leaves.");
  section.flag("--enforce-eager", engine.enforce_eager, "Replay no CUDA graphs.");
  section.flag(
      "--simple-kernels", engine.simple_kernels,
      "On a GPU, use no fast path, but only the simple kernels that those are checked against.");
  section.value("--logprobs-mode", engine.logprobs_mode,
                "What logprobs are: raw_logprobs, raw_logits, or after penalties, temperature and "
                "cuts, processed_logprobs or processed_logits.");
  section.value("--threads", engine.threads,
                "Compute threads, shared among the ranks; 0 takes the cores that affinity and the "
                "cgroup allow.");
  section.value("--tensor-parallel-size", engine.tensor_parallel_size,
                "The ranks that share each layer's heads and MLP columns.");
  section.value("--data-parallel-size", engine.data_parallel_size,
                "Replicas of the model, each with its own scheduler and KV cache.");
  section
      .value(
          "--max-num-seqs", engine.max_num_seqs,
          "The most choices that run at once on a replica. Default: 256, or 1024 on a large GPU.")
      ->default_str("")
      ->check(between(1));
  section
      .value("--max-num-batched-tokens", engine.max_num_batched_tokens,
             "The most tokens in a step. A step takes fewer if they would stall streams. "
             "Default: 512 on the CPU, 2048 on a GPU, 8192 on a large one.")
      ->transform(with_suffix());
  section.value("--long-prefill-token-threshold", engine.long_prefill_token_threshold,
                "The most tokens of one prompt in a step, unless it is alone; 0 is no limit.");
  section.value("--block-size", engine.block_size, "Tokens in a KV block; a multiple of 16.");
  section.value("--kv-cache-dtype", engine.kv_cache_dtype,
                "fp8 holds nearly twice the tokens of 16 bits. Otherwise, on the CPU, float16 or "
                "float32, and auto is float16 unless --dtype is float32; on a GPU, as --dtype.");
  section
      .value("--kv-cache-memory-bytes", engine.kv_cache_memory_bytes,
             "The size of each rank's KV cache. Default on the CPU: 4G in all, or half of the free "
             "memory if that is less.")
      ->transform(with_suffix());
  section.value(
      "--num-gpu-blocks-override", engine.num_gpu_blocks_override,
      "The KV cache's size, in runs of --block-size tokens. Recurrent state comes out of it too.");
  section.flag("--enable-prefix-caching", engine.enable_prefix_caching,
               "Reuse the KV of earlier requests' prefixes.");
  section.value("--admission-policy", engine.admission_policy,
                "forecast admits a request once the KV cache is predicted to hold it to its end; "
                "optimistic admits whatever fits now, and preempts if that was too much.");
  section.value(
      "--scheduling-policy", engine.scheduling_policy,
      "fair shares the engine among tenants by weight, and among the requests of each; fcfs serves "
      "requests in order of arrival; priority, by their priority field, lowest first.");
  section.time<std::chrono::seconds>(
      "--step-timeout", engine.step_timeout,
      "Seconds after which a step counts as stalled and the server exits.");
}

}  // namespace troupe
