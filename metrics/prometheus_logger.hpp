// The stat logger behind /metrics: each catalogue row's observation.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "metrics/registry.hpp"
#include "metrics/stat_logger.hpp"
#include "metrics/windowed_rate.hpp"

namespace troupe {

class PrometheusLogger final : public StatLogger {
 public:
  /// Logs one replica. Rates are taken over windows that begin at `start`.
  PrometheusLogger(Registry::Writer registry, TimePoint start);

  void on_start(const EngineInfo& info) override;
  void on_step(const StepStats& stats) override;
  void on_request(const RequestRecord& record) override;
  void on_rejected_request(const RejectionRecord& record) override;

  /// Call it before a snapshot. Steps are far more frequent, so they leave the gauges alone.
  void set_gauges(TimePoint now);

 private:
  using Origin = std::shared_ptr<const SampleOrigin>;

  void set_state(const Gauges& gauges);
  void count_work(const StepWork& work);
  void count_tokens(const StepStats& stats);
  void count_accounts(const StepStats& stats);
  void observe_samples(const StepSamples& samples);
  void count_outcome(const RequestRecord& record);
  void observe_choice(const ChoiceRecord& choice, const Origin& origin);
  void observe_prompt(std::span<const ChoiceRecord> choices);
  void observe_time(Metric metric, std::optional<Duration> time, const Origin& origin,
                    LabelValues values = {});

  Registry::Writer registry_;
  ServiceObjectives objectives_;
  Gauges gauges_;
  WindowedRate prompt_rate_;
  WindowedRate generation_rate_;
};

}  // namespace troupe
