// Where time and work went, and who pays, on a clock that makes every figure exact.
#include <map>

#include "tests/actors/books_audit.hpp"
#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

using Figures = std::map<std::string_view, double>;

/// The parts that are not zero, in milliseconds.
Figures causes_of(const Breakdown& breakdown) {
  Figures figures;
  for (const TimeCause cause : Breakdown::keys()) {
    if (breakdown[cause] != Duration::zero()) figures[name_of(cause)] = ms(breakdown[cause]);
  }
  return figures;
}

Figures fates_of(const WorkTokens& work) {
  Figures figures;
  for (const Fate fate : WorkTokens::keys()) {
    if (work[fate] != 0) figures[name_of(fate)] = static_cast<double>(work[fate]);
  }
  return figures;
}

Figures delays_of(const Client& client) {
  Figures figures;
  for (const Delay& delay : client.record->delayed_by) figures[delay.id] = ms(delay.time);
  return figures;
}

/// A step takes 50 ms and 1 ms for each row, and the engine has seen enough steps to know it.
struct Books {
  explicit Books(RigOptions options) : rig(audited(std::move(options))) {
    enter("warm-up", request_for(letters(5, 25), 2));
    rig.run();
  }

  RigOptions audited(RigOptions options) {
    options.row_time = 1ms;
    loggers = options.loggers;
    loggers->add({.name = "audit", .logger = audit});
    return options;
  }

  const Client& enter(std::string id, Request request) {
    request.id = std::move(id);
    const Client& client = rig.submit(std::move(request));
    rig.settle();
    return client;
  }

  void close() {
    rig.run();
    rig.check_identities();
    loggers->stop(1min);
    audit->check();
  }

  std::shared_ptr<BooksAudit> audit = std::make_shared<BooksAudit>();
  std::shared_ptr<LoggerSet> loggers;
  Rig rig;
};

TEST_CASE("a neighbour's prompt is the cause of a stream's stall, and pays for it") {
  const int depth = GENERATE(1, 2);
  Books books({.steps_in_flight = depth, .num_ranks = GENERATE(1, 2)});
  const Client& stream = books.enter("stream", request_for(letters(10), 5));
  books.rig.step();
  Request long_prompt = request_for(letters(200, 1), 1);
  long_prompt.tenant = "loud";
  const Client& neighbour = books.enter("neighbour", long_prompt);
  books.close();

  CHECK(causes_of(stream.record->breakdown) ==
        Figures{{"own", 60 + 4 * 51}, {"others_prefill", 200}});
  CHECK(delays_of(stream) == Figures{{"neighbour", 200}});
  CHECK(stream.record->delayed_by.at(0).tenant == "loud");
  // It sat out the steps that were planned before it came, though a slot was free.
  CHECK(causes_of(neighbour.record->breakdown) ==
        Figures{{"own", 250}, {"others_decode", 51 * depth + 1}});
  // They halve the 50 ms of the step that they share.
  CHECK(ms(stream.record->bill.device_time) == Approx(60 + 3 * 51 + 26));
  CHECK(ms(neighbour.record->bill.device_time) == Approx(225));
  CHECK(ms(books.audit->billed["loud"].device_time) == Approx(225));
  CHECK(fates_of(stream.record->work) == Figures{{"delivered", 10 + 4}});
}

TEST_CASE("two streams delay each other by no more than their rows add") {
  Books books({.steps_in_flight = GENERATE(1, 2)});
  books.enter("long", request_for(letters(4), 40));
  books.rig.steps(2);
  const Client& brief = books.enter("brief", request_for(letters(4, 1), 11));
  books.close();
  CHECK(ms(brief.record->breakdown[TimeCause::own]) == 54 + 10 * 51);
  CHECK(ms(brief.record->breakdown[TimeCause::others_decode] % 51ms) == 11);
}

TEST_CASE("a wait for KV names the request that held the blocks") {
  Books books({.steps_in_flight = GENERATE(1, 2), .num_blocks = 4});
  const Client& holder = books.enter("holder", request_for(letters(49), 4));
  const Client& waiter = books.enter("waiter", request_for(letters(10, 1), 1));
  books.close();
  // Only once the first step has ended does the scheduler find that the blocks are short.
  CHECK(causes_of(waiter.record->breakdown) ==
        Figures{{"others_prefill", 99}, {"waiting_for_kv", 3 * 51}, {"own", 60}});
  CHECK(delays_of(waiter) == Figures{{"holder", 99 + 3 * 51}});
  CHECK(holder.record->bill.kv_block_seconds == Approx(4 * 0.252));
  CHECK(waiter.record->bill.kv_block_seconds == Approx(1 * 0.060));
}

TEST_CASE("a wait for a slot names the three that held one longest") {
  Books books({.steps_in_flight = GENERATE(1, 2), .max_num_seqs = 1});
  for (const int length : {2, 4, 1, 3})
    books.enter(std::to_string(length), request_for(letters(1, length), length));
  const Client& last = books.enter("last", request_for(letters(1), 1));
  books.close();
  CHECK(causes_of(last.record->breakdown) == Figures{{"waiting_for_slot", 510}, {"own", 51}});
  CHECK(delays_of(last) == Figures{{"4", 204}, {"3", 153}, {"2", 102}});
  CHECK(last.record->delayed_by.at(0).id == "4");
}

TEST_CASE("a preemption's stall and its recomputed positions are accounted for") {
  const int lag = GENERATE(0, 1);
  Books books(
      {.steps_in_flight = 1 + lag, .num_blocks = 4, .admission = AdmissionPolicy::optimistic});
  books.enter("elder", request_for(letters(8), 30));
  const Client& younger = books.enter("younger", request_for(letters(33 + lag, 1), 10 - lag));
  books.close();
  // It runs beside the elder up to step 9, and resumes after step 30 with 16 positions cached.
  const int num_shared_steps = 8 - lag;
  const int num_fresh = 40 + 2;
  CHECK(causes_of(younger.record->breakdown) ==
        Figures{{"others_prefill", 58},
                {"others_decode", 51 * lag + num_shared_steps},
                {"preempted", 21 * 51},
                {"own", 50 * (10 - lag) + num_fresh + 24}});
  CHECK(fates_of(younger.record->work) == Figures{{"delivered", num_fresh}, {"recomputed", 24}});
  CHECK(delays_of(younger) == Figures{{"elder", 58 + 8 + 21 * 51}});
}

TEST_CASE("followers own their leader's prompt, and a later wave waits for a slot") {
  Books books({.steps_in_flight = GENERATE(1, 2), .max_num_seqs = 2, .max_num_batched_tokens = 8});
  const Client& client = books.enter("waves", request_for(letters(20), 3, 3));
  books.close();
  const RequestRecord& record = *client.record;
  const int first_wave = 58 + 58 + 54 + 52 + 52;
  const int second_wave = 54 + 51 + 51;
  CHECK(causes_of(record.choices[0].breakdown) == Figures{{"own", first_wave}});
  CHECK(causes_of(record.choices[1].breakdown) == Figures{{"own", first_wave}});
  CHECK(causes_of(record.breakdown) ==
        Figures{{"waiting_for_slot", first_wave}, {"own", second_wave}});
  CHECK(record.delayed_by.empty());
  CHECK(record.stragglers.at(0).index == 2);
  CHECK(ms(record.stragglers.at(0).idle_slot_time) == 2 * second_wave);
  CHECK(ms(record.bill.device_time) == first_wave + second_wave);
  CHECK(record.choices[2].seed == 2);
}

TEST_CASE("a prompt that others cut into chunks owns only the steps that it would take alone") {
  Books books({.max_num_batched_tokens = 100, .long_prefill_token_threshold = 20});
  books.enter("stream", request_for(letters(4), 40));
  const Client& client = books.enter("chunked", request_for(letters(100, 1), 1));
  books.close();
  // Four chunks each pay for a fifth of a step, and the last for a whole one.
  CHECK(ms(client.record->breakdown[TimeCause::own]) == 100 + 4 * 10 + 50);
}

TEST_CASE("a client that leaves in the middle of a step is told the cause, and its tenant pays") {
  Books books({});
  Request request = request_for(letters(10), 50);
  request.tenant = "hasty";
  const Client& client = books.enter("hasty", request);
  books.enter("neighbour", request_for(letters(199, 1), 1));
  books.rig.step();
  books.rig.pass_time(100ms);  // Of a step of 250.
  books.rig.cancel(client);
  books.close();
  CHECK(causes_of(client.record->breakdown) ==
        Figures{{"own", 60 + 51 * 0.4}, {"others_prefill", 79.6}});
  CHECK(fates_of(client.record->work) == Figures{{"delivered", 10}});
  CHECK(fates_of(books.audit->late_work) == Figures{{"abandoned", 1}});
  CHECK(ms(client.record->bill.device_time) == 60);
  CHECK(ms(books.audit->billed["hasty"].device_time) == Approx(60 + 26));
}

TEST_CASE("a whole reply whose client left delivered nothing, and a stream what it had sent") {
  Books books({.max_num_seqs = 1});
  Request request = request_for(letters(10), 3, 2);
  request.is_streamed = GENERATE(true, false);
  const Client& client = books.enter("left", request);
  books.rig.steps(4);  // The first choice has finished, and the second has a token.
  books.rig.cancel(client);
  books.close();
  CHECK(fates_of(client.record->work) ==
        Figures{{request.is_streamed ? "delivered" : "abandoned", 12 + 10}});
}

TEST_CASE("what is computed for a stream after its reply is lost is abandoned") {
  Books books({});
  RequestRecord record;
  books.rig.submit(request_for(letters(10), 9),
                   {.on_finished = [&](RequestRecord last) { record = std::move(last); }});
  books.rig.steps(2);
  books.rig.hold(books.rig.find(Role::intake));  // So the scheduler does not hear of it.
  books.rig.lose_reply(RequestId{2}, "it was not read");
  books.rig.run();
  books.rig.hold(std::nullopt);
  CHECK(fates_of(record.work) == Figures{{"delivered", 11}, {"abandoned", 7}});
}

TEST_CASE("steps past a stop string are discarded, and a slow reader's time is the engine's") {
  Books books({.script = next_letter});
  Request request = request_for(letters(3), 50);
  request.stop = {"e"};
  books.rig.hold(books.rig.find(Role::detokenizer));
  const Client& client = books.enter("stopped", request);
  books.rig.run();  // The scheduler gets four steps ahead, two more than are needed.
  books.rig.pass_time(1s);
  books.rig.hold(std::nullopt);
  books.close();
  CHECK(causes_of(client.record->breakdown) ==
        Figures{{"own", 53 + 51}, {"engine", 2 * 51 + 1000}});
  CHECK(fates_of(client.record->work) == Figures{{"delivered", 4}});
  CHECK(books.audit->late_work[Fate::discarded] == books.audit->computed - 6 - 4);
  CHECK(books.audit->late_work[Fate::discarded] >= 2);
}

TEST_CASE("a shared block is divided among its owners for as long as they share it") {
  Books books({});
  const Client& first = books.enter("first", request_for(letters(33), 4));
  const Client& second = books.enter("second", request_for(letters(33), 1));
  books.close();
  REQUIRE(second.record->cached_tokens == 32);
  // Steps of 83, 52, 51 and 51 ms. In the second, each has one block and half of two more.
  CHECK(first.record->bill.kv_block_seconds == Approx(3 * 0.083 + 2 * 0.052 + 3 * 0.102));
  CHECK(second.record->bill.kv_block_seconds == Approx(2 * 0.052));
}

TEST_CASE("when the engine fails, the open requests' time and work are still accounted for") {
  Books books({.max_num_seqs = 1});
  Request whole = request_for(letters(10), 9);
  whole.is_streamed = false;
  const Client& running = books.enter("running", whole);
  const Client& waiting = books.enter("waiting", request_for(letters(10, 1), 9));
  books.rig.steps(2);
  books.rig.fail_next_step();
  books.close();
  CHECK(causes_of(running.record->breakdown) == Figures{{"own", 111}});
  CHECK(fates_of(running.record->work) == Figures{{"abandoned", 11}});
  CHECK(causes_of(waiting.record->breakdown) == Figures{{"waiting_for_slot", 111}});
}

}  // namespace
}  // namespace troupe::test
