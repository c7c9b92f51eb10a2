#include "core/intake/outlook.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "core/admission/least_share.hpp"
#include "core/error.hpp"

namespace troupe {
namespace {

/// Estimates are rough, so a request is admitted only if it needs at most this much of its time.
constexpr double share_to_admit = 0.8;
/// Later ones may delay it until it needs this much of what it has left.
constexpr double share_to_keep = 0.9;
/// One that is gone in this part of another's remaining steps may take half its spare time instead.
constexpr double share_that_is_brief = 0.25;
/// A request is not refused for the sake of one that has this many times less patience.
constexpr int patience_of_equals = 4;
/// Lengths are remembered for so many idle tenants, since a library's caller may name any number.
constexpr std::size_t max_lines = 1024;
/// How much of what was known of cached prefixes is kept at each prompt.
constexpr double cache_memory = 0.95;

[[noreturn]] void refuse_as_overloaded(const std::string& cause, double seconds_over) {
  RequestError error("", "the server is overloaded: " + cause, RejectReason::overloaded);
  error.retry_after =
      std::chrono::seconds(std::lround(std::ceil(std::clamp(seconds_over, 1.0, 60.0))));
  throw RequestError(error);
}

/// One that would be late on an idle engine too is refused only if the load doubles its time.
void require_within(Duration patience, Duration waited, double needed, double needed_alone,
                    std::string_view what) {
  const double allowed = share_to_admit * to_seconds(patience - waited);
  const double limit = needed_alone > allowed ? 2 * needed_alone : allowed;
  if (needed <= limit) return;
  refuse_as_overloaded(
      fmt::format("{} would take about {:.3g} s, which is too near or past the request's time-out "
                  "of {:g} s",
                  what, needed + to_seconds(waited), to_seconds(patience)),
      needed - limit);
}

bool may_end_early(const AcceptedRequest& request) {
  const SamplingRules& rules = *request.prompts.front().rules;
  return !rules.end_tokens.empty() || !request.stop.empty() || rules.grammar;
}

}  // namespace

Outlook::Outlook(const SchedulerConfig& config)
    : config_(config),
      layout_(std::make_shared<const CacheLayout>(config)),
      room_(config.max_num_seqs) {}

void Outlook::Line::set_load(Open& request, const Load& changed) {
  load.add(request.load, -1);
  load.add(changed);
  request.load = changed;
}

void Outlook::add(const AcceptedRequest& request, TimePoint now) {
  Line& line = line_of(request);
  const OutputLengths::Samples lengths = lengths_of(line, request);
  Open open{.expected_length =
                static_cast<int>(std::accumulate(lengths.begin(), lengths.end(), std::int64_t{0}) /
                                 std::ssize(lengths)),
            .max_length = request.prompts.front().max_tokens,
            .may_end_early = may_end_early(request),
            .patience = request.patience.whole_reply,
            .arrival = request.arrival};
  Load& load = open.load;
  load.choices = load.assured_slots = request.num_choices();
  for (const AcceptedPrompt& prompt : request.prompts)
    load.prompt_tokens += std::ssize(*prompt.tokens);
  load.output_tokens = load.choices * open.expected_length;
  load.unread_prompts = std::ssize(request.prompts);
  load.unread_tokens = load.prompt_tokens;
  const Footing footing = footing_of(line, load);
  if (config_.policy == SchedulingPolicy::fair) {
    load.assured_slots = std::min<std::int64_t>(load.choices, least_request_share(footing.room));
    if (load.choices <= least_request_share(config_.max_num_seqs))
      load.small_choices = load.choices;
  }
  if (open.patience) {
    const double seconds = share_to_admit * to_seconds(*open.patience - (now - request.arrival));
    open.planned_length = planned_length(lengths, seconds, pace_, footing.room);
  }
  // A tenant with nothing open is never refused, so neither is anyone by an idle engine.
  const bool states_a_time = request.patience.first_output || request.patience.whole_reply;
  if (states_a_time && !line.open.empty() && num_steps_ > 0)
    require_in_time(line, footing, request, open, now);
  line.load.add(load);
  line.open.emplace(request.id, open);
  lines_by_request_.emplace(request.id, &line);
}

void Outlook::update(const QueueChange& change) {
  pace_ = change.pace;
  room_ = std::max(change.room, 1);
  is_short_of_kv_ = change.is_short_of_kv;
  num_steps_ = change.num_steps;
  time_ = change.time;
  for (const PromptRead& read : change.read) {
    Line& line = *lines_by_request_.at(read.request);
    Open& open = line.open.at(read.request);
    line.tokens_read = cache_memory * line.tokens_read + read.num_tokens;
    line.tokens_computed = cache_memory * line.tokens_computed + read.num_computed;
    if (!open.first_step) open.first_step = num_steps_;
    Load load = open.load;
    load.add({.unread_prompts = 1, .unread_tokens = read.num_tokens}, -1);
    line.set_load(open, load);
  }
  for (const ChoiceEnd& end : change.ended) {
    Line& line = *lines_by_request_.at(end.request);
    Open& open = line.open.at(end.request);
    if (open.may_end_early && end.num_outputs > 0)
      line.lengths.add({end.num_outputs, end.is_whole});
    Load load = open.load;
    load.prompt_tokens -= load.prompt_tokens / load.choices;
    load.add({.choices = 1, .output_tokens = open.expected_length}, -1);
    load.assured_slots = std::min(load.assured_slots, load.choices);
    load.small_choices = std::min(load.small_choices, load.choices);
    line.set_load(open, load.choices > 0 ? load : Load{});
    if (load.choices > 0) continue;
    line.open.erase(end.request);
    lines_by_request_.erase(end.request);
  }
}

Outlook::Line& Outlook::line_of(const AcceptedRequest& request) {
  const std::string name =
      config_.policy == SchedulingPolicy::fair ? request.tenant : std::to_string(request.priority);
  if (lines_.size() >= max_lines + lines_by_request_.size() && !lines_.contains(name))
    std::erase_if(lines_, [](const auto& each) { return each.second.open.empty(); });
  Line& line = lines_[name];
  line.weight = request.tenant_weight;
  return line;
}

OutputLengths::Samples Outlook::lengths_of(Line& line, const AcceptedRequest& request) const {
  const AcceptedPrompt& prompt = request.prompts.front();
  const int most = std::max(prompt.max_tokens, 1);
  const int least = may_end_early(request) ? std::clamp(prompt.rules->min_tokens, 1, most) : most;
  if (least < most && line.lengths.is_stale(num_steps_)) {
    std::vector<SeenLength> running;
    for (int left = config_.max_num_seqs; const auto& [id, open] : line.open) {
      if (left-- == 0) break;
      if (open.may_end_early && open.first_step)
        running.push_back({static_cast<int>(
            std::min<std::int64_t>(num_steps_ - *open.first_step + 1, open.max_length))});
    }
    line.lengths.refresh(std::move(running), num_steps_);
  }
  OutputLengths::Samples lengths = line.lengths.samples();
  for (int& length : lengths) length = std::clamp(length, least, most);
  return lengths;
}

void Outlook::require_in_time(const Line& line, const Footing& footing,
                              const AcceptedRequest& request, const Open& open,
                              TimePoint now) const {
  const Prospect prospect(config_, footing, open.load);
  const Prospect alone(
      config_,
      {.uncached_share = footing.uncached_share, .pace = pace_, .room = config_.max_num_seqs},
      open.load);
  const Duration waited = now - request.arrival;
  const auto& [first_output, whole_reply] = request.patience;
  if (first_output) {
    require_within(*first_output, waited, prospect.time_to_first_output(),
                   alone.time_to_first_output(), "the first token");
  }
  if (!whole_reply) return;
  require_within(*whole_reply, waited, prospect.time_to_end(open.planned_length),
                 alone.time_to_end(open.planned_length), "the reply");
  // One that waits for a slot makes no step larger, and without a queue there are few to look at.
  if (!prospect.waits_for_slots()) require_harmless(line, footing, prospect, open);
}

/// Every row makes the step slower for all, so one more can make another miss its time.
void Outlook::require_harmless(const Line& line, const Footing& footing, const Prospect& prospect,
                               const Open& open) const {
  const double step_without = Prospect(config_, footing, {}).step();
  const Duration least_patience = open.patience.value_or(Duration{}) / patience_of_equals;
  for (const auto& [id, other] : line.open) {
    if (!other.patience || *other.patience < least_patience) continue;
    const std::int64_t num_done = num_steps_ - other.first_step.value_or(num_steps_);
    if (num_done >= other.planned_length) continue;
    const int num_left = other.planned_length - static_cast<int>(num_done);
    const double time_left =
        to_seconds(*other.patience - std::max(time_ - other.arrival, Duration{}));
    const double needed_without = num_left * step_without;
    if (needed_without > time_left) continue;
    const int num_beside = std::min(num_left, open.planned_length);
    const double needed = prospect.time_to_generate(num_left, num_beside, step_without);
    double limit = share_to_keep * time_left;
    if (num_beside <= share_that_is_brief * num_left)
      limit = std::max(limit, std::midpoint(needed_without, time_left));
    if (needed > limit) {
      refuse_as_overloaded("one more request would make an earlier one miss its time-out",
                           needed - limit);
    }
  }
}

/// Under the other policies a priority is judged by its own load, which errs towards admitting.
Footing Outlook::footing_of(const Line& line, const Load& more) const {
  Footing footing{.own = line.load, .uncached_share = line.uncached_share(), .pace = pace_};
  if (config_.policy == SchedulingPolicy::fair) {
    for (const auto& [name, other] : lines_) {
      if (&other != &line && !other.open.empty())
        footing.rivals.push_back({other.load, other.weight / line.weight});
    }
  }
  footing.room = room_for(footing, more);
  return footing;
}

/// What stopped the first in order need not stop this tenant: its choices may be shorter, and only
/// the tenant that asks for the most is taken to be held back.
int Outlook::room_for(const Footing& footing, const Load& more) const {
  Load load = footing.own;
  load.add(more);
  if (is_short_of_kv_) {
    const auto length = static_cast<int>((load.prompt_tokens + load.output_tokens) / load.choices);
    const int num_that_fit = config_.num_blocks / layout_->blocks_for(std::max(length, 1));
    return std::clamp(num_that_fit, room_, config_.max_num_seqs);
  }
  const auto asks_for_more = [&](const Footing::Rival& rival) {
    return static_cast<double>(rival.load.choices) >
           rival.weight * static_cast<double>(load.choices);
  };
  return std::ranges::any_of(footing.rivals, asks_for_more) ? config_.max_num_seqs : room_;
}

}  // namespace troupe
