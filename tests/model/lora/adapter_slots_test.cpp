#include "model/lora/adapter_slots.hpp"

#include "model/device/idle_device.hpp"
#include "model/lora/adapter_weights.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

struct LoadCountingDevice : IdleDevice {
  void load_adapter(int /*slot*/, const std::vector<LowRankUpdate>& /*updates*/) override {
    ++num_loads;
  }

  int num_loads = 0;
};

TEST_CASE("an adapter keeps its slot until it has gone, or has been idle longest") {
  LoadCountingDevice device;
  AdapterSlots slots(device, {}, {}, {.num_slots = 3, .max_rank = 1}, 8);
  const auto make = [] {
    return std::make_shared<const Adapter>(Adapter{.weights = std::make_shared<AdapterWeights>()});
  };
  using Slots = std::vector<int>;
  const auto seat = [&](const std::vector<AdapterPtr>& adapters) {
    std::vector<Segment> segments(adapters.size() + 1);
    for (int index = 0; index < std::ssize(adapters); ++index) segments[index].adapter = index;
    slots.seat(adapters, segments);
    Slots seated;
    for (const Segment& segment : segments) seated.push_back(segment.adapter);
    return seated;
  };
  const AdapterPtr a = make();
  const AdapterPtr c = make();
  const AdapterPtr d = make();
  const AdapterPtr e = make();
  CHECK(seat({a, make()}) == Slots{0, 1, -1});
  CHECK(seat({c}) == Slots{1, -1});
  CHECK(seat({d}) == Slots{2, -1});
  // The first has been idle longest, but this step needs it.
  CHECK(seat({e, a}) == Slots{1, 0, -1});
  CHECK(seat({a, d, e}) == Slots{0, 2, 1, -1});
  CHECK(device.num_loads == 5);
}

}  // namespace
}  // namespace troupe::test
