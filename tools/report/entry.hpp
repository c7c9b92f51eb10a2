// What the report reads from one line of a JSON Lines log of stats.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "core/finish_reason.hpp"
#include "metrics/account.hpp"

namespace troupe::report {

struct StartEntry {
  std::string model_name;
};

struct StepEntry {
  std::optional<Duration> duration;  ///< Unset for a change between steps.
  std::int64_t computed_tokens = 0;
  std::int64_t discarded_tokens = 0;
  std::vector<Duration> first_token_times;
  std::vector<Duration> gaps;
  WorkTokens late_work;  ///< For requests whose records were already written.
  std::vector<std::pair<std::string, Bill>> bills;  ///< By tenant.
};

/// The part of a request's record that logs of earlier releases lack.
struct Accounts {
  Breakdown breakdown;
  std::vector<Delay> delayed_by;
  WorkTokens work;
  Bill bill;
};

struct RequestEntry {
  std::string id;
  std::string tenant;
  double arrival_time = 0;
  FinishReason outcome = FinishReason::stop;
  Duration e2e_time{};
  Duration queue_time{};  ///< Up to its end, if it never ran.
  Duration preempted_time{};
  std::vector<Duration> first_token_times;
  std::int64_t prompt_tokens = 0;
  std::int64_t output_tokens = 0;
  std::int64_t recomputed_tokens = 0;
  std::optional<Accounts> accounts;
  Breakdown time_of_choices;  ///< Summed.
};

struct RejectionEntry {
  std::string reason;
  std::string tenant;
};

struct Entry {
  double time = 0;
  /// Empty for a type that a later release added.
  std::variant<std::monostate, StartEntry, StepEntry, RequestEntry, RejectionEntry> content;
};

class BadEntry : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws JsonError, or BadEntry with the field at fault. The texts in the result are printable.
Entry parse_entry(std::string_view line);

}  // namespace troupe::report
