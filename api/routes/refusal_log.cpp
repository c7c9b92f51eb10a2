#include "api/routes/refusal_log.hpp"

#include <algorithm>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "metrics/log_fields.hpp"

namespace troupe {

std::optional<std::int64_t> LineAllowance::take(TimePoint now) {
  const TimePoint full_at = std::max(full_at_, now) + interval;
  if (full_at > now + burst * interval) {
    ++num_skipped_;
    return std::nullopt;
  }
  full_at_ = full_at;
  return std::exchange(num_skipped_, 0);
}

void RefusalLog::write(std::string_view id, std::string_view method, std::string_view route,
                       int status, const RequestError& error) {
  std::unique_lock lock(mutex_);
  const auto num_skipped = allowances_[{route, status}].take(std::chrono::steady_clock::now());
  lock.unlock();
  if (!num_skipped) return;
  std::string message = fmt::format("request {} refused with {}: {}, route {}",
                                    quote(to_valid_utf8(id)), status, method, route);
  boost::json::object fields{{"id", id}, {"method", method}, {"route", route}, {"status", status}};
  if (!error.field().empty()) {
    message += ", field " + quote(error.field());
    fields["field"] = error.field();
  }
  // The words about an invalid field quote its value, which may be part of a prompt.
  if (error.field().empty() || error.reason() != RejectReason::invalid) {
    message += ", " + quote(to_valid_utf8(error.what()));
    fields["error"] = error.what();
  }
  if (*num_skipped > 0) {
    message += fmt::format("; {} more like it were not logged", *num_skipped);
    fields["num_skipped"] = *num_skipped;
  }
  log_with_fields(status < 500 ? spdlog::level::info : spdlog::level::warn, message, fields);
}

}  // namespace troupe
