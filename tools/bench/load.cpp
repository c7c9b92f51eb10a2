#include "tools/bench/load.hpp"

#include <algorithm>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "tools/bench/cpu_time.hpp"
#include "tools/bench/draft_counter.hpp"
#include "tools/bench/progress.hpp"
#include "tools/bench/reply_reader.hpp"

namespace troupe::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds progress_interval{250};

class Load {
 public:
  Load(const ClientOptions& options, const Server& server, const Workload& workload,
       const std::vector<PlannedRequest>& plan)
      : client_(options),
        workload_(workload),
        plan_(plan),
        calls_per_request_(server.split_n ? workload.n : 1),
        open_calls_(plan.size(), calls_per_request_),
        outcomes_(plan.size()) {}

  Round run(const std::string& label) {
    const Ticks ticks = read_ticks();
    const double cpu = cpu_seconds(CLOCK_THREAD_CPUTIME_ID);
    const TimePoint start = Clock::now();
    for (TimePoint next_report = start; num_ended_ < std::ssize(plan_);) {
      const TimePoint next_arrival = send_arrivals(start);
      const TimePoint now = Clock::now();
      if (now >= next_report) {
        show_status(fmt::format("{}: {} of {} requests, {} tokens, {:.0f} s", label, num_ended_,
                                plan_.size(), num_chunks_, to_seconds(now - start)));
        next_report = now + progress_interval;
      }
      client_.poll(std::min(next_arrival, next_report) - now);
    }
    const double seconds = to_seconds(Clock::now() - start);
    const double client_cpu = cpu_seconds(CLOCK_THREAD_CPUTIME_ID) - cpu;
    const Ticks after = read_ticks();
    show_status("");
    return {std::move(outcomes_), seconds, client_cpu,
            (after.stolen - ticks.stolen) / std::max(1.0, after.total - ticks.total)};
  }

 private:
  /// Returns when the next request is due, if there is room for it.
  TimePoint send_arrivals(TimePoint start) {
    const int limit = workload_.max_concurrency.value_or(workload_.num_prompts);
    for (; num_sent_ < std::ssize(plan_) && num_sent_ - num_ended_ < limit; ++num_sent_) {
      const TimePoint due = start + plan_[num_sent_].arrival;
      const TimePoint now = Clock::now();
      if (due > now) return due;
      // Timed from when it was sent, an arrival that a slow server held back would look quick.
      for (int call = 0; call < calls_per_request_; ++call)
        send(num_sent_, workload_.request_rate ? due : now);
    }
    return TimePoint::max();
  }

  void send(int index, TimePoint start) {
    const auto reader = std::make_shared<ReplyReader>(workload_.n / calls_per_request_, start);
    const auto on_bytes = [this, reader](std::string_view bytes) {
      num_chunks_ += reader->feed(bytes, Clock::now());
    };
    const auto on_end = [this, reader, index](std::string error) {
      merge(outcomes_[index], error.empty() ? reader->finish() : Outcome{std::move(error)});
      if (--open_calls_[index] == 0) ++num_ended_;
    };
    client_.start({plan_[index].url, plan_[index].body, on_bytes, on_end});
  }

  HttpClient client_;
  const Workload& workload_;
  const std::vector<PlannedRequest>& plan_;
  int calls_per_request_;
  std::vector<int> open_calls_;
  std::vector<Outcome> outcomes_;
  int num_sent_ = 0;
  int num_ended_ = 0;
  std::int64_t num_chunks_ = 0;
};

struct Page {
  std::string body;
  std::string error;  ///< Unless empty, the body means nothing.
};

Page read_page(const ClientOptions& options, const std::string& url) {
  std::string body;
  std::optional<std::string> error;
  HttpClient client(options);
  client.start({.url = url,
                .on_bytes =
                    [&](std::string_view bytes) {
                      if (body.append(bytes).size() > EventStream::max_event_bytes)
                        throw std::length_error("the reply is over the limit of 16 MiB");
                    },
                .on_end = [&](std::string cause) { error = std::move(cause); }});
  while (!error) client.poll(progress_interval);
  return {std::move(body), std::move(*error)};
}

std::string first_model(const ClientOptions& options, const Server& server) {
  const std::string url = server.url + "/models";
  Page page = read_page(options, url);
  if (page.error.empty()) {
    try {
      return std::string(parse_json(page.body).at("data").at(0).at("id").as_string());
    } catch (const std::exception&) {
      page.error = "it lists no model; name one with --model";
    }
  }
  throw SetupError(fmt::format("{}: cannot read {}: {}", server.name, url, page.error));
}

}  // namespace

Round run_round(const ClientOptions& options, const Server& server, const Workload& workload,
                const std::vector<PlannedRequest>& plan, const std::string& label) {
  return Load(options, server, workload, plan).run(label);
}

std::optional<std::int64_t> read_accepted_drafts(ClientOptions options, const Server& server) {
  if (!server.url.ends_with("/v1")) return std::nullopt;
  options.timeout = std::min<Duration>(options.timeout, std::chrono::seconds(5));
  const Page page = read_page(options, server.url.substr(0, server.url.size() - 3) + "/metrics");
  return page.error.empty() ? accepted_drafts_in(page.body) : std::nullopt;
}

void warm_up(const ClientOptions& options, Server& server, const RequestSource& source) {
  if (server.model.empty()) server.model = first_model(options, server);
  RequestSource own{.vocab_size = source.vocab_size, .extra_body = source.extra_body};
  if (!source.prompts.empty()) {  // Not one of the file's, which it would leave in the cache.
    own.prompts = parse_prompts("Hello", "", source.prompts.front().is_chat);
  }
  const Workload workload{.num_prompts = 1, .input_len = 8, .output_len = 8};
  const Round round = run_round(options, server, workload, plan_round(workload, own, server, 0),
                                server.name + ", warming up");
  if (const std::string& error = round.outcomes.front().error; !error.empty()) {
    const bool may_be_ids = own.prompts.empty() && error.starts_with("HTTP 400");
    throw SetupError(fmt::format(
        "{}: the warm-up request failed: {}{}", server.name, error,
        may_be_ids
            ? fmt::format("; its prompt was token ids below {} (--vocab-size)", own.vocab_size)
            : ""));
  }
}

}  // namespace troupe::bench
