#include "actors/setup/devices.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/error.hpp"
#include "cpu/cpu_device.hpp"
#include "cpu/runtime/host_limits.hpp"
#include "gpu/cuda_backend.hpp"
#include "model/checks/self_check.hpp"
#include "model/device/dtype_names.hpp"
#include "model/device/group_check.hpp"
#include "model/hub/download_progress.hpp"
#include "model/layers/layer.hpp"

namespace troupe {
namespace {

/// Every stream waits for the whole of a step. This many take a 135M model under 1 s on two cores.
constexpr int cpu_token_budget = 512;

/// vLLM's defaults for a server. It found the larger ones slower on an A100 and a GB10.
void set_gpu_defaults(const CudaProbe& gpu, Devices& devices) {
  const std::int64_t gibibytes = gpu.memory_bytes >> 30;
  const auto is_named = [&](const char* name) { return gpu.name.find(name) != std::string::npos; };
  const bool is_large = gibibytes >= 70 && !is_named("A100") && !is_named("GB10");
  devices.default_token_budget = gibibytes >= 160 ? 16384 : is_large ? 8192 : 2048;
  if (is_large) devices.default_max_seqs = 1024;
}

/// Logs each path once when it first passes or is forbidden, and every failure.
void note_fast_path(const FastPathVerdict& verdict, std::map<std::string, bool>& in_use) {
  using enum FastPathVerdict::Kind;
  const auto [entry, is_new] = in_use.emplace(verdict.path, verdict.kind == passed);
  if (verdict.kind == failed) {
    entry->second = false;
    spdlog::warn("the fast path {} failed its check on GPU {}, so a slower kernel serves: {}",
                 verdict.path, verdict.gpu, verdict.detail);
  } else if (is_new && verdict.kind == passed) {
    spdlog::info("the fast path {} agrees with the simple kernel, for {}", verdict.path,
                 verdict.detail);
  } else if (is_new) {
    spdlog::info("the fast path {} is off, as --simple-kernels says", verdict.path);
  }
}

Devices make_cpu_devices(const EngineOptions& options, const ModelConfig& config) {
  const std::optional<DType> weights = parse_dtype(options.dtype);
  // An encoder's cache is only one layer of scratch, so the precision costs little.
  const DType kv =
      parse_kv_dtype(options.kv_cache_dtype)
          .value_or(weights == DType::f32 || config.is_encoder ? DType::f32 : DType::f16);
  Devices devices{.weight_dtype = weights,
                  .kv_cache_dtype = std::string(name_of(kv)),
                  .default_token_budget = cpu_token_budget};
  const CpuOptions cpu{.threads = options.threads,
                       .kv_dtype = kv,
                       .int8 = options.quantization == "int8",
                       .num_groups = options.data_parallel_size,
                       .narrow_products = true,
                       .int4 = options.quantization == "int4",
                       .byte_activations = weights != DType::f32};
  for (int replica = 0; replica < options.data_parallel_size; ++replica) {
    devices.replicas.push_back(make_cpu_ranks(cpu, options.tensor_parallel_size));
  }
  if (const auto bytes = cpu::available_memory_bytes())
    devices.weight_room_bytes = *bytes / options.data_parallel_size;
  return devices;
}

/// As in vLLM, `auto` takes bfloat16 unless the checkpoint is in float16 and its family fits that,
/// or is a float32 encoder.
DType gpu_dtype(const EngineOptions& options, const ModelConfig& config) {
  const bool suits_float16 =
      config.dtype == DType::f16 || (config.is_encoder && config.dtype == DType::f32);
  const bool keeps_float16 = suits_float16 && !config.overflows_float16;
  return parse_dtype(options.dtype).value_or(keeps_float16 ? DType::f16 : DType::bf16);
}

DType gpu_kv_dtype(const EngineOptions& options, DType dtype) {
  const DType kv = parse_kv_dtype(options.kv_cache_dtype).value_or(dtype);
  if (kv == dtype || kv == DType::fp8) return kv;
  throw SetupError(fmt::format(
      "--kv-cache-dtype is {}, but on a GPU it must be auto, fp8 or the same as --dtype, {}",
      options.kv_cache_dtype, name_of(dtype)));
}

/// A device that has been checked can load no model, so each GPU gets one just for this.
void check_gpus(CudaOptions cuda, int count, const ModelConfig& config, bool has_adapters) {
  cuda.use_graphs = cuda.replays_graphs();  // Lone ranks would, even where the group will not.
  cuda.num_ranks = 1;
  for (cuda.first_gpu = 0; cuda.first_gpu < count; ++cuda.first_gpu) {
    check_device(*make_cuda_ranks(cuda).front(),
                 *make_cpu_device({.threads = 1, .kv_dtype = DType::f32}), config, cuda.dtype,
                 has_adapters);
  }
}

Devices make_gpu_devices(const EngineOptions& options, const ModelConfig& config,
                         const CudaProbe& probe) {
  if (options.quantization == "int8") {
    throw SetupError(
        "--quantization is int8, but only the CPU has it; leave it out, or use int4 or --device "
        "cpu");
  }
  const int num_needed = options.tensor_parallel_size * options.data_parallel_size;
  if (probe.num_gpus < num_needed) {
    throw SetupError(fmt::format(
        "--tensor-parallel-size {} times --data-parallel-size {} needs {} GPUs, but the driver "
        "sees {}; lower them, or check CUDA_VISIBLE_DEVICES",
        options.tensor_parallel_size, options.data_parallel_size, num_needed, probe.num_gpus));
  }
  CudaOptions cuda{
      .num_ranks = options.tensor_parallel_size,
      .dtype = gpu_dtype(options, config),
      .memory_utilization = options.gpu_memory_utilization,
      .use_graphs = !options.enforce_eager,
      // It also bounds NCCL's start. A stalled step is the scheduler's to notice.
      .collective_timeout = std::max<Duration>(options.step_timeout, std::chrono::minutes(1))};
  const DType kv = gpu_kv_dtype(options, cuda.dtype);
  cuda.fp8_cache = kv == DType::fp8;
  cuda.simple_kernels = true;  // In the checks. A fast path is checked against these, and may fail.
  check_gpus(cuda, num_needed, config, options.enable_lora);
  Devices devices{
      .weight_dtype = cuda.dtype, .kv_cache_dtype = std::string(name_of(kv)), .steps_in_flight = 2};
  set_gpu_defaults(probe, devices);
  for (; cuda.first_gpu < num_needed; cuda.first_gpu += cuda.num_ranks) {
    if (cuda.num_ranks > 1) check_group(make_cuda_ranks(cuda));
    CudaOptions serving = cuda;  // The checks need their own matrices as they are.
    serving.int4 = options.quantization == "int4";
    serving.simple_kernels = options.simple_kernels;
    serving.on_fast_path = [in_use = devices.fast_paths](const FastPathVerdict& verdict) {
      note_fast_path(verdict, *in_use);
    };
    devices.replicas.push_back(make_cuda_ranks(serving));
  }
  // Until the weights are loaded, the cache's share is all that --gpu-memory-utilization leaves.
  if (!options.kv_cache_memory_bytes && !options.num_gpu_blocks_override) {
    devices.weight_room_bytes = 0;
    for (const auto& rank : devices.replicas[0])
      *devices.weight_room_bytes += rank->default_kv_bytes();
  }
  return devices;
}

}  // namespace

void require_room_for_weights(const Devices& devices, std::int64_t needed_bytes) {
  if (!devices.weight_room_bytes || needed_bytes <= *devices.weight_room_bytes) return;
  throw SetupError(fmt::format(
      "the weights do not fit in memory: they need at least {}, and a replica has {}. Use a "
      "quantized checkpoint, --quantization int4 or a 16-bit --dtype; on the CPU, int8 or a lower "
      "--data-parallel-size; on GPUs, a higher --tensor-parallel-size or --gpu-memory-utilization",
      format_bytes(needed_bytes), format_bytes(*devices.weight_room_bytes)));
}

Devices make_devices(const EngineOptions& options, const ModelConfig& config) {
  require_divisible(config, options.tensor_parallel_size);
  if (parse_dtype(options.dtype) == DType::f16 && config.overflows_float16) {
    throw SetupError(fmt::format(
        "--dtype is {}, but a model of type {} overflows float16; use bfloat16, or float32 on the "
        "CPU",
        options.dtype, config.family));
  }
  if (options.device == "cpu") {
    spdlog::info("using the CPU, as --device says");
    return make_cpu_devices(options, config);
  }
  const CudaProbe probe = probe_cuda();
  if (probe.num_gpus > 0) {
    spdlog::info("using CUDA, since the driver sees {} GPU(s)", probe.num_gpus);
    return make_gpu_devices(options, config, probe);
  }
  if (options.device == "cuda")
    throw SetupError(fmt::format("--device is cuda, but there is no GPU ({}); use --device cpu",
                                 probe.why_none));
  spdlog::info("using the CPU, since there is no GPU ({})", probe.why_none);
  return make_cpu_devices(options, config);
}

}  // namespace troupe
