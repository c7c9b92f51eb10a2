// Under overload, a request that would be late is refused at once.
#include <array>

#include "tests/actors/traffic.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// Clients that come at random and leave once their time is up.
struct Stream {
  Habit habit;
  double load = 2;  ///< As a share of the engine's capacity.
  Duration time_out = 8s;
  bool is_streamed = false;
  bool states_time_out = true;
};

struct Drill {
  const char* name;
  RigOptions options;
  std::vector<Stream> streams;
  int batch = 0;  ///< The choices that can run at once, if they are fewer than the slots.
  Duration time = 70s;
};

struct Tally {
  double delivered = 0;  ///< As a share of the engine's capacity.
  int num_sent = 0;
  int num_refused = 0;
};

class DrillRun {
 public:
  explicit DrillRun(const Drill& drill)
      : drill_(drill), rig_(drill.options), tallies_(drill.streams.size()) {
    for (const Stream& stream : drill.streams)
      sources_.push_back({Customer(stream.habit, sources_.size() + 1), start_});
  }

  /// What ends in the first ten seconds does not count.
  std::vector<Tally> run() {
    while (rig_.now() < start_ + drill_.time) {
      for (std::size_t index = 0; index < sources_.size(); ++index) send_due(index);
      if (!rig_.step()) rig_.pass_time(5ms);
      std::erase_if(open_, [this](const Sent& sent) { return is_over(sent); });
    }
    for (const Sent& sent : open_) rig_.cancel(*sent.client);
    rig_.run();
    rig_.check_identities();
    return tallies_;
  }

 private:
  static constexpr Duration warm_up = 10s;

  struct Source {
    Customer customer;
    TimePoint next;
  };

  struct Sent {
    std::size_t stream;
    const Client* client;
    TimePoint time;
  };

  /// The seconds that a request takes of an engine whose steps are as large as they can be.
  double work_of(const Habit& habit, double num_outputs) const {
    const RigOptions& options = drill_.options;
    const int batch = drill_.batch > 0 ? drill_.batch : options.max_num_seqs;
    return (habit.prompt_tokens + num_outputs - habit.n) * to_seconds(options.row_time) +
           num_outputs * to_seconds(options.step_time) / batch;
  }

  void send_due(std::size_t index) {
    const Stream& stream = drill_.streams[index];
    const Habit& habit = stream.habit;
    const std::chrono::duration<double> gap(work_of(habit, habit.n * habit.mean_output) /
                                            stream.load);
    for (auto& [customer, next] = sources_[index]; next <= rig_.now();) {
      Request request = customer.request();
      request.arrival = next;
      if (stream.states_time_out)
        (stream.is_streamed ? request.patience.first_output : request.patience.whole_reply) =
            stream.time_out;
      open_.push_back({index, &rig_.submit(std::move(request)), next});
      ++tallies_[index].num_sent;
      next += std::chrono::round<Duration>(gap * customer.exponential());
    }
  }

  bool is_over(const Sent& sent) {
    const Stream& stream = drill_.streams[sent.stream];
    const Client& client = *sent.client;
    Tally& tally = tallies_[sent.stream];
    const bool is_hearing = stream.is_streamed && !client.first_seen.empty();
    if (client.error) {
      CHECK(client.error->reason() == RejectReason::overloaded);
      ++tally.num_refused;
    } else if (rig_.now() > sent.time + stream.time_out && !is_hearing) {
      rig_.cancel(client);
    } else if (!client.record) {
      return false;
    } else if (rig_.now() >= start_ + warm_up) {
      tally.delivered += work_of(stream.habit, client.record->timeline.output_tokens) /
                         to_seconds(drill_.time - warm_up);
    }
    return true;
  }

  const Drill& drill_;
  Rig rig_;
  TimePoint start_ = rig_.now();
  std::vector<Source> sources_;
  std::vector<Sent> open_;
  std::vector<Tally> tallies_;
};

double delivered_in(const Drill& drill) {
  double total = 0;
  for (const Tally& tally : DrillRun(drill).run()) total += tally.delivered;
  return total;
}

std::vector<Drill> drills() {
  RigOptions short_of_kv = cpu_like(256);
  short_of_kv.num_blocks = 80;  // Each choice holds about two blocks on average.
  RigOptions cheap_tokens = cpu_like(64);
  cheap_tokens.row_time = 200us;
  cheap_tokens.steps_in_flight = 2;
  RigOptions fcfs = cpu_like(256);
  fcfs.policy = SchedulingPolicy::fcfs;
  const Habit varied{.sigma = 0.7};
  const Habit reader{.prompt_tokens = 300, .mean_output = 4};
  return {
      {"slow steps and no queue", cpu_like(256), {{.habit = {.max_tokens = 30}}}},
      {"lengths far below max_tokens", cpu_like(256), {{varied}}},
      {"a long tail of lengths", fcfs, {{.habit = {.sigma = 1}, .time_out = 20s}}, 0, 100s},
      {"a queue for slots", cpu_like(16), {{varied}}},
      {"a queue for KV", short_of_kv, {{.habit = {.sigma = 0.3, .max_tokens = 60}}}, 36},
      {"a queue of large requests",
       cpu_like(16),
       {{.habit = {.mean_output = 10, .max_tokens = 10, .n = 24}}}},
      {"streams", cpu_like(32), {{.habit = varied, .time_out = 3s, .is_streamed = true}}},
      {"long prompts", cpu_like(256), {{reader}}},
      {"prompts and outputs", cpu_like(256), {{reader, 1}, {varied, 1}}},
      {"cheap tokens", cheap_tokens, {{.habit = varied, .time_out = 5s}}, 0, 25s},
      {"two tenants",
       cpu_like(256),
       {{{.tenant = "a", .weight = 2, .sigma = 0.7}, 1},
        {{.tenant = "b", .prompt_tokens = 100, .mean_output = 10}, 1}}},
  };
}

TEST_CASE("at twice capacity, clients that state their time-out get at least 80% of capacity") {
  const Drill drill = GENERATE(from_range(drills()));
  CAPTURE(drill.name);
  const double delivered = delivered_in(drill);
  CHECK(delivered >= 0.8);
}

TEST_CASE("the same clients get little if they do not state it") {
  CHECK(
      delivered_in(
          {"", cpu_like(256), {{.habit = {.max_tokens = 30}, .states_time_out = false}}, 0, 40s}) <
      0.3);
}

TEST_CASE("at half of capacity nobody is refused, however far max_tokens is above the length") {
  const Habit habit = GENERATE(Habit{.sigma = 0.7, .max_tokens = 4000},
                               Habit{.prompt_tokens = 300, .mean_output = 4, .max_tokens = 4000});
  const Tally tally = DrillRun({"", cpu_like(256), {{habit, 0.5, 20s}}}).run()[0];
  CHECK(tally.num_sent > 50);
  CHECK(tally.num_refused == 0);
}

TEST_CASE("one tenant's flood gets none of another's requests refused, and most are in time") {
  const Stream flood{.habit = {.tenant = "flood", .sigma = 0.7},
                     .load = 3,
                     .states_time_out = GENERATE(true, false)};
  const Stream modest{.habit = {.tenant = "modest", .sigma = 0.3}, .load = 0.1};
  const Tally tally = DrillRun({"", cpu_like(GENERATE(16, 256)), {flood, modest}, 0, 50s}).run()[1];
  CHECK(tally.num_refused == 0);
  CHECK(tally.delivered >= 0.08);
}

TEST_CASE("an idle engine refuses nothing, and a busy one says when to try again") {
  Rig rig({.max_num_seqs = 1, .policy = SchedulingPolicy::fair});
  Request request = request_for(letters(4), 100);  // It takes 100 steps of 50 ms.
  request.ignore_eos = true;
  request.patience.whole_reply = 1ms;
  for (int round = 0; round < 2; ++round) {
    const Client& alone = rig.submit(request);
    rig.run();
    CHECK(alone.record);
  }
  request.patience.whole_reply = 15s;  // Of which 12 s may be planned on.
  const std::array clients{&rig.submit(request), &rig.submit(request), &rig.submit(request)};
  rig.run();
  CHECK(clients[1]->record);
  REQUIRE(clients[2]->error);
  CHECK(clients[2]->error->reason() == RejectReason::overloaded);
  CHECK((clients[2]->error->retry_after == 3s || clients[2]->error->retry_after == 4s));
  CHECK_THAT(clients[2]->error->what(), contains("time-out of 15 s"));
  CHECK(rig.value("troupe_requests_rejected_total", {{"reason", "overloaded"}}) == 1);
  CHECK(rig.step_sizes().size() == 400);
  rig.check_identities();
}

TEST_CASE("a short request is not refused for a large n or a long prompt that it would pass") {
  Rig rig(cpu_like(16));
  const Habit large = GENERATE(Habit{.mean_output = 100, .n = 200}, Habit{.prompt_tokens = 3000});
  rig.submit(Customer({}, 0).request());
  rig.run();
  rig.submit(Customer(large, 1).request());
  rig.steps(2);
  Request request = Customer({.mean_output = 4, .max_tokens = 4}, 2).request();
  request.patience.whole_reply = 2s;
  const Client& client = rig.submit(request);
  while (!client.is_answered()) rig.steps(1);
  REQUIRE(client.record);
  CHECK(client.record->timeline.e2e_time() < 2s);
}

}  // namespace
}  // namespace troupe::test
