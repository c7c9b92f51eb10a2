// How the scheduler shares a few seats among many adapters.
#include <string>

#include "tests/core/scheduling/driver.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

AdapterPtr adapter_named(const std::string& name, std::uint64_t id) {
  return std::make_shared<const Adapter>(Adapter{.id = id, .name = name});
}

struct Adapters {
  AdapterPtr red = adapter_named("red", 1);
  AdapterPtr green = adapter_named("green", 2);
  AdapterPtr blue = adapter_named("blue", 3);
};

SchedulerConfig with_seats(int max_loras) {
  SchedulerConfig config = small_config();
  config.max_loras = max_loras;
  return config;
}

AcceptedRequest adapted(const AdapterPtr& adapter, int max_tokens, const std::string& tenant = "") {
  return {.prompts = {counting_prompt(2, max_tokens)}, .tenant = tenant, .adapter = adapter};
}

TEST_CASE_METHOD(Adapters, "a step names each adapter once, and a third waits for a seat") {
  Driver driver(with_seats(2));
  for (const AdapterPtr& adapter : {green, AdapterPtr(), red, blue, green})
    driver.add(adapted(adapter, adapter == red ? 2 : 9));
  driver.step();
  CHECK(driver.plan.adapters == std::vector{green, red});
  std::vector<int> indices;
  indices.reserve(driver.plan.segments.size());
  for (const Segment& segment : driver.plan.segments) indices.push_back(segment.adapter);
  CHECK(indices == std::vector{0, -1, 1, 0});
  CHECK(driver.report.totals.num_deferred == 1);

  driver.steps(2);
  CHECK(driver.plan.adapters == std::vector{green, blue});
  CHECK(driver.report.totals.num_deferred == 0);
}

TEST_CASE_METHOD(Adapters, "however many are deferred, they keep no slot and block nobody") {
  Driver driver(with_seats(1));
  driver.add(adapted(red, 50));
  for (int i = 0; i < 500; ++i) driver.add(adapted(green, 1));
  for (int i = 0; i < 7; ++i) driver.add(adapted(i % 2 == 0 ? red : nullptr, 50));
  driver.step();
  CHECK(driver.plan.segments.size() == 8);
  CHECK(driver.report.totals.num_deferred == 500);
}

TEST_CASE_METHOD(Adapters, "an endless flow on a seated adapter starves no other") {
  SchedulerConfig config = with_seats(1);
  config.policy = GENERATE(SchedulingPolicy::fair, SchedulingPolicy::fcfs);
  const std::string tenant = GENERATE("", "other");
  Driver driver(config);
  const auto flow = [&](int num_steps) {
    for (int step = 0; step < num_steps; ++step) {
      if (step % 2 == 0) driver.add(adapted(red, 10));
      driver.step();
    }
  };
  flow(100);
  const RequestId id = driver.add(adapted(green, 1, tenant));
  flow(20);  // Those that were running end, and then those that passed it.
  CHECK(driver.count<event::Sampled>(id) == 1);
}

TEST_CASE_METHOD(Adapters, "an adapter that was closed opens when its rival's request is aborted") {
  Driver driver(with_seats(1));
  driver.add(adapted(red, 1));
  const RequestId rival = driver.add(adapted(green, 1));
  driver.add(adapted(red, 50));
  driver.step();
  const RequestId late = driver.add(adapted(red, 1));
  driver.step();
  CHECK(driver.report.totals.num_deferred == 2);
  driver.scheduler.abort(rival);
  driver.step();
  CHECK(driver.count<event::Sampled>(late) == 1);
}

TEST_CASE_METHOD(Adapters, "no prefix is shared across adapters, or across loads of one") {
  Driver driver(with_seats(4));
  const auto rows_for = [&](const AdapterPtr& adapter) {
    driver.add({.prompts = {counting_prompt(9, 1)}, .adapter = adapter});
    return driver.run().at(0);
  };
  for (const AdapterPtr& adapter : {AdapterPtr(), red, green, adapter_named("red", 4)}) {
    CHECK(rows_for(adapter) == 9);
    CHECK(rows_for(adapter) == 1);
  }
}

}  // namespace
}  // namespace troupe::test
