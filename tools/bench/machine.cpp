#include "tools/bench/machine.hpp"

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "tools/bench/progress.hpp"
#include "tools/bench/report.hpp"

namespace troupe::bench {

void report_ceilings(const CeilingOptions& options, const std::string& output_json) {
  std::optional<Roofline> roofline;
  if (!options.model.empty()) roofline = Roofline::load(options);
  show_status("measuring the ceilings");
  const Ceilings ceilings = options.measure();
  show_status("");
  fmt::print("memory    {:6.1f} GB/s sustained, {:.1f} in the fastest pass\n",
             ceilings.bandwidth.sustained / 1e9, ceilings.bandwidth.burst / 1e9);
  fmt::print("float32   {:6.1f} GFLOP/s\n", ceilings.flops_per_second / 1e9);
  fmt::print("products  {:6.1f} GFLOP/s with weights of {} bits\n",
             ceilings.product_flops_per_second / 1e9, options.weight_bits);

  boost::json::object rates;
  for (const Workload& workload : roofline ? named_workloads() : std::vector<Workload>()) {
    if (!workload.input_len) continue;
    const double rate = roofline->tokens_per_second(workload, ceilings);
    fmt::print("{:10}{:6.1f} tokens/s at these ceilings\n", workload.name, rate);
    rates[workload.name] = rate;
  }
  boost::json::object report = to_json(ceilings);
  report["ceiling_options"] = to_json(options);
  report["tokens_per_second"] = std::move(rates);
  write_report(output_json, "ceilings", report);
}

}  // namespace troupe::bench
