// The stat logger that writes each record as a line of JSON. docs/stat-loggers.md has the format.
#pragma once

#include <memory>

#include "metrics/loggers/line_output.hpp"
#include "metrics/stat_logger.hpp"

namespace troupe {

class JsonLinesLogger final : public StatLogger {
 public:
  explicit JsonLinesLogger(std::shared_ptr<LineOutput> output) : output_(std::move(output)) {}

  void on_start(const EngineInfo& info) override;
  void on_step(const StepStats& stats) override;
  void on_request(const RequestRecord& record) override;
  void on_rejected_request(const RejectionRecord& record) override;
  void flush() override { output_->maintain(); }

 private:
  std::shared_ptr<LineOutput> output_;
};

}  // namespace troupe
