#include "tools/cli/logging.hpp"

#include <cstdlib>
#include <future>

#include <boost/json/value.hpp>
#include <spdlog/async.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "metrics/log_fields.hpp"

namespace troupe {
namespace {

/// Writes a line's message, and any fields that it has, as members of a JSON object.
class JsonMessage final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& line, const std::tm& /*time*/,
              spdlog::memory_buf_t& out) override {
    std::string text(line.payload.data(), line.payload.size());
    if (line.logger_name != fields_logger_name)
      text = R"("message":)" + to_json_text(boost::json::string(to_valid_utf8(text)));
    out.append(text.data(), text.data() + text.size());
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<JsonMessage>();
  }
};

std::unique_ptr<spdlog::formatter> make_formatter(LogFormat format) {
  if (format == LogFormat::text)
    return std::make_unique<spdlog::pattern_formatter>("%Y-%m-%d %H:%M:%S.%e %^%-5l%$ %v");
  auto formatter = std::make_unique<spdlog::pattern_formatter>(spdlog::pattern_time_type::utc);
  formatter->add_flag<JsonMessage>('*').set_pattern(
      R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%*})");
  return formatter;
}

}  // namespace

void start_logging(const std::string& level, LogFormat format) {
  constexpr std::size_t max_queued_lines = 8192;  // Past this the oldest are lost.
  spdlog::init_thread_pool(max_queued_lines, 1);
  spdlog::set_default_logger(
      spdlog::create_async_nb<spdlog::sinks::stderr_color_sink_mt>("troupe"));
  if (format == LogFormat::json)
    spdlog::register_logger(spdlog::default_logger()->clone(fields_logger_name));
  spdlog::set_formatter(make_formatter(format));
  spdlog::set_level(spdlog::level::from_str(level));
}

void exit_now(int status) {
  // Ending the log's thread writes out its queue. The logger stays, for threads still running.
  const auto written =
      std::async(std::launch::async, [] { spdlog::details::registry::instance().set_tp(nullptr); });
  written.wait_for(std::chrono::seconds(1));
  std::_Exit(status);
}

}  // namespace troupe
