#include "tests/gpu/benchmark/ops.hpp"

#include <boost/json/array.hpp>
#include <boost/json/value.hpp>

#include "tests/gpu/benchmark/op_cases.hpp"

namespace troupe::test {
namespace {

/// A graph holds this many runs of an op at least, so that launching it adds little to each.
constexpr int least_runs = 16;
constexpr double round_seconds = 0.003;

struct OpTimes {
  std::vector<double> seconds;  ///< One for each step.
  bool has_fast_path = false;
};

StepLimits limits_of(const OpCase& op) {
  StepLimits limits{.max_rows = op.steps.front().work.rows()};
  for (const OpStep& step : op.steps) {
    limits.num_blocks = std::max(limits.num_blocks, step.work.num_blocks);
    limits.max_segments =
        std::max(limits.max_segments, static_cast<int>(step.work.segments.size()));
    limits.max_positions = std::max(limits.max_positions, step.work.longest);
  }
  return limits;
}

/// As in a server, a graph is replayed for few rows, but never for attention over a prompt.
double time_runs(Device& device, const OpCase& op, const LoadedOp& loaded, const Workload& work,
                 bool is_tiny) {
  const int runs = is_tiny ? 1 : std::max(op.copies, work.rows() > 1000 ? 1 : least_runs);
  const auto enqueue_runs = [&] {
    for (int run = 0; run < runs; ++run) loaded.run(run % op.copies, work.rows());
  };
  enqueue_runs();
  device.synchronize();
  std::optional<Graph> graph;
  if (op.can_record && (!loaded.store || work.rows() == std::ssize(work.segments))) {
    device.begin_graph();
    enqueue_runs();
    graph = device.end_graph();
  }
  const auto time_round = [&](int rounds, int repeats) {
    const double seconds = median_seconds(rounds, [&] {
      for (int repeat = 0; repeat < repeats; ++repeat)
        graph ? device.replay(*graph) : enqueue_runs();
      device.synchronize();
    });
    return seconds / repeats;
  };
  const double first = time_round(1, 1);
  if (is_tiny) return first;
  return time_round(5, std::clamp(static_cast<int>(round_seconds / first), 1, 100)) / runs;
}

OpTimes time_op(const OpCase& op, bool is_simple, bool is_tiny, Report& report) {
  OpTimes times;
  const auto note = [&](const FastPathVerdict& verdict) {
    times.has_fast_path = true;
    report.note(verdict);
  };
  const auto ranks = make_cuda_ranks(
      {.fp8_cache = op.has_fp8_cache, .simple_kernels = is_simple, .on_fast_path = note});
  Device& device = *ranks.front();
  const StepLimits limits = limits_of(op);
  OpRig rig(device, limits.max_rows);
  const LoadedOp loaded = op.load(rig);
  device.reserve(
      uniform_cache(op.attention, loaded.store ? op.copies : 1, block_size, device.kv_dtype()),
      limits);
  if (loaded.store) {
    const Workload& first = op.steps.front().work;
    rig.feed(first);
    loaded.store(first.rows());
    device.copy_blocks(filling_copies(first, limits.num_blocks));
  }
  for (const OpStep& step : op.steps) {
    rig.feed(step.work);
    times.seconds.push_back(time_runs(device, op, loaded, step.work, is_tiny));
  }
  return times;
}

std::string name_of(const OpCase& op, const OpStep& step) {
  return fmt::format("{}, {}", op.name, step.work.name);
}

}  // namespace

void time_ops(bool is_tiny, Report& report) {
  for (const OpCase& op : list_op_cases(is_tiny)) {
    const OpTimes served = time_op(op, false, is_tiny, report);
    const OpTimes simple = served.has_fast_path ? time_op(op, true, is_tiny, report) : OpTimes{};
    for (std::size_t at = 0; at < op.steps.size(); ++at) {
      const OpStep& step = op.steps[at];
      const double seconds = served.seconds[at];
      boost::json::object figure{{"name", name_of(op, step)},
                                 {"seconds", seconds},
                                 {"bytes_per_second", step.bytes / seconds},
                                 {"flops_per_second", step.flops / seconds}};
      std::string text = fmt::format("{:.1f} us, {:.0f} GB/s, {:.0f} TFLOP/s", seconds * 1e6,
                                     step.bytes / seconds / 1e9, step.flops / seconds / 1e12);
      if (served.has_fast_path) {
        figure["simple_seconds"] = simple.seconds[at];
        text += fmt::format("; simple {:.1f} us", simple.seconds[at] * 1e6);
      }
      report.add(figure, text, step.work.is_headline);
    }
  }
}

void print_ops(bool is_tiny) {
  for (const OpCase& op : list_op_cases(is_tiny)) {
    for (const OpStep& step : op.steps) {
      boost::json::object spec = op.spec;
      spec["name"] = name_of(op, step);
      spec["is_headline"] = step.work.is_headline;
      spec["copies"] = op.copies;
      boost::json::array& sequences = spec["sequences"].emplace_array();
      for (const Segment& segment : step.work.segments) {
        sequences.push_back({{"cached", segment.first_position}, {"rows", segment.num_rows}});
      }
      fmt::print("{}\n", to_json_text(spec));
    }
  }
}

}  // namespace troupe::test
