// Counts what the thread blocks of attention do on the emulator.
#include "tests/gpu/emulation.hpp"
#include "tests/gpu/families.hpp"

namespace troupe::test {
namespace {

constexpr int bytes_per_position = 2 * 64 * 2;

struct Counted {
  std::vector<shim::BlockWork> blocks;
  shim::BlockWork total;
  shim::BlockWork most;
};

Counted count_work(Families& families, const std::vector<Chunk>& step, bool replays = false) {
  families.attend({{0, 0}});  // What came before has now run.
  shim::take_block_work();
  const Values results = replays ? families.replay(step) : families.attend(step);
  Counted counted{shim::take_block_work()};
  for (const auto& [bytes, products] : counted.blocks) {
    counted.total = {counted.total.copied_bytes + bytes, counted.total.products + products};
    counted.most = {std::max(counted.most.copied_bytes, bytes),
                    std::max(counted.most.products, products)};
  }
  CHECK(all_finite(results));
  return counted;
}

TEST_CASE("16 siblings on a long prompt read at most 1.3 times the KV of one", "[planned][long]") {
  constexpr int prompt = 4096;
  constexpr int length = prompt + 20;
  std::vector<Lineage> lineages(16, {0, prompt});
  lineages[0] = {};
  Families families({}, {{4, 1, 64}}, lineages, length + 1);
  families.fill(std::vector(16, length));
  const std::int64_t of_one = count_work(families, {{0, length}}).total.copied_bytes;
  CHECK(of_one >= (length + 1) * bytes_per_position);
  CHECK(of_one <= 1.02 * (length + 1) * bytes_per_position);
  std::vector<Chunk> step(16);
  for (int sibling = 0; sibling < 16; ++sibling) step[sibling] = {sibling, length};
  CHECK(count_work(families, step, /*replays=*/true).total.copied_bytes <= 1.3 * of_one);
}

TEST_CASE("beside a long row, no thread block does over twice the mean work", "[planned][long]") {
  const Emulation emulation({.multiprocessors = GENERATE(4, 64)});
  std::vector<int> lengths{4096};
  for (int i = 0; i < 15; ++i) lengths.push_back(40 + 11 * i);
  Families families({}, {{4, 1, 64}}, std::vector<Lineage>(16), 4097);
  families.fill(lengths);
  std::vector<Chunk> step(16);
  for (int sequence = 0; sequence < 16; ++sequence) step[sequence] = {sequence, lengths[sequence]};
  const auto [blocks, total, most] = count_work(families, step, /*replays=*/true);
  CHECK(total.copied_bytes >= 4096 * bytes_per_position);
  CHECK(most.copied_bytes * std::ssize(blocks) <= 2 * total.copied_bytes);
  CHECK(most.products * std::ssize(blocks) <= 2 * total.products);
}

}  // namespace
}  // namespace troupe::test
