#include "gpu/attention/planner.hpp"

#include <algorithm>
#include <map>
#include <random>

#include <catch2/catch.hpp>

#include "core/support/arithmetic.hpp"

namespace troupe::cuda {
namespace {

/// Llama-3.1-8B's heads on 132 multiprocessors.
constexpr PlanLimits large_gpu{
    .block_size = 16, .rows_per_task = 32, .queries_per_row = 4, .wave = 33, .max_slots = 4096};

struct MadeStep {
  /// Its table starts with so many blocks of an earlier segment's.
  void add(int first_position, int count, int parent = 0, int shared_blocks = 0) {
    const auto offset = static_cast<int>(blocks.size());
    for (int i = 0; i < divide_up(first_position + count, limits.block_size); ++i) {
      const BlockId block = i < shared_blocks ? blocks[segments[parent].table_offset + i]
                                              : static_cast<BlockId>(blocks.size() + 1);
      blocks.push_back(block);
    }
    segments.push_back({rows, count, first_position, offset});
    rows += count;
  }

  int first_visible(int position) const {
    return sight.window > 0 ? std::max(0, position + 1 - sight.window) : 0;
  }

  /// As the scheduler does, which leaves the same reserved block in all the tables.
  void free_behind_windows() {
    for (const Segment& segment : segments) {
      std::fill_n(&blocks[segment.table_offset],
                  first_visible(segment.first_position) / limits.block_size, 0);
    }
  }

  AttentionPlan plan() const {
    AttentionPlan made;
    Planner(limits).make({segments, blocks, sight}, made);
    return made;
  }

  PlanLimits limits = large_gpu;
  Sight sight;
  std::vector<Segment> segments;
  std::vector<BlockId> blocks;
  int rows = 0;
};

/// The places in the cache that a row reads, as a count and a sum of hashes.
struct Places {
  void add(const MadeStep& step, int first_block, int first, int last) {
    const BlockId* table = &step.blocks.at(first_block);
    for (int key = first, size = step.limits.block_size; key <= last; ++key) {
      const std::uint64_t place = std::uint64_t{1} * table[key / size] * size + key % size;
      const std::uint64_t mixed = (place + 1) * 0x9E3779B97F4A7C15U;
      digest += mixed * (mixed >> 29);
      ++count;
    }
  }

  bool operator==(const Places&) const = default;

  std::uint64_t digest = 0;
  int count = 0;
};

/// Follows the plan as the kernels do: tasks fill slots or rows, and merges gather slots.
std::vector<Places> places_read(const MadeStep& step, const AttentionPlan& plan) {
  std::vector<Places> of_row(step.rows);
  std::vector<int> writes(step.rows);
  std::map<int, std::pair<int, Places>> of_slot;
  for (const AttentionTask& task : plan.tasks) {
    REQUIRE((task.num_rows > 0 && task.num_rows <= step.limits.rows_per_task));
    REQUIRE((task.num_keys > 0 && task.first_seen <= task.last_seen));
    REQUIRE((task.lists_rows == 0 || task.first_slot != no_slot));
    REQUIRE(task.first_slot + task.num_rows <= std::max(step.limits.max_slots, task.num_rows));
    // All that it loads has been written, seen or not.
    REQUIRE(step.blocks.at(task.first_block) != 0);
    for (int i = 0; i < task.num_rows; ++i) {
      const int row = task.lists_rows != 0 ? plan.lists.at(task.first_row + i) : task.first_row + i;
      Places places;
      places.add(step, task.first_block, std::max(0, task.first_seen + i),
                 std::min(task.num_keys - 1, task.last_seen + i));
      if (task.first_slot == no_slot) {
        of_row.at(row) = places;
        ++writes[row];
      } else if (!of_slot.try_emplace(task.first_slot + i, row, places).second) {
        FAIL("two tasks write one slot");
      }
    }
  }
  for (const auto& [row, slots_at, num_slots] : plan.merges) {
    ++writes.at(row);
    for (int i = 0; i < num_slots; ++i) {
      const auto& [owner, places] = of_slot.at(plan.lists.at(slots_at + i));
      if (owner != row) FAIL("a row takes another's slot");
      of_row[row] = {of_row[row].digest + places.digest, of_row[row].count + places.count};
    }
  }
  REQUIRE(std::ranges::count(writes, 1) == step.rows);
  return of_row;
}

std::vector<Places> places_seen(const MadeStep& step) {
  std::vector<Places> of_row;
  for (const Segment& segment : step.segments) {
    const int end = segment.first_position + segment.num_rows;
    for (int position = segment.first_position; position < end; ++position) {
      of_row.emplace_back().add(step, segment.table_offset, step.first_visible(position),
                                step.sight.is_bidirectional ? end - 1 : position);
    }
  }
  return of_row;
}

MadeStep random_step(unsigned seed) {
  std::mt19937 random(seed);
  const auto pick = [&](const std::vector<int>& options) {
    return options[random() % options.size()];
  };
  MadeStep step;
  const int size = pick({16, 16, 48, 256});
  const int queries = pick({1, 4, 7, 32, 128});
  step.limits = {size, 128 / queries, queries, pick({1, 4, 33, 264}), pick({0, 9, 60, 4096, 4096})};
  step.sight.window = pick({0, 0, 0, 1, 100, 300, 700});
  step.sight.is_bidirectional = step.sight.window == 0 && random() % 8 == 0;
  for (int count = pick({1, 2, 5, 24}), i = 0; i < count; ++i) {
    const int rows = pick({1, 1, 1, 1, 1, 2, 5, 40});
    if (i == 0 || random() % 4 == 0) {
      step.add(static_cast<int>(random() % pick({20, 1500})), rows);
      continue;
    }
    const int parent = static_cast<int>(random() % i);
    const int whole = step.segments[parent].first_position / size;
    const int shared = random() % 2 == 0 ? whole : static_cast<int>(random() % (whole + 1));
    step.add(shared * size + static_cast<int>(random() % pick({1, 16, 300})), rows, parent, shared);
  }
  step.free_behind_windows();
  return step;
}

std::int64_t keys_read(const AttentionPlan& plan) {
  std::int64_t keys = 0;
  for (const AttentionTask& task : plan.tasks) keys += task.num_keys;
  return keys;
}

TEST_CASE("a plan gives each row each position that it sees once, within the plan's limits") {
  int sharing = 0;
  int sharing_in_windows = 0;
  int cutting = 0;
  for (unsigned seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    const MadeStep step = random_step(seed);
    const AttentionPlan plan = step.plan();
    REQUIRE(places_read(step, plan) == places_seen(step));
    REQUIRE(std::ssize(plan.tasks) <= step.limits.max_tasks(step.rows, step.sight));
    REQUIRE(std::ssize(plan.lists) <= step.limits.max_list_entries());
    const bool shares = std::ranges::any_of(plan.tasks, &AttentionTask::lists_rows);
    sharing += shares ? 1 : 0;
    sharing_in_windows += shares && step.sight.window > 0 ? 1 : 0;
    cutting += !shares && !plan.merges.empty() ? 1 : 0;
  }
  CHECK(std::min({sharing, sharing_in_windows, cutting}) >= 10);
}

TEST_CASE("a system prompt is read once, and each request's prompt once") {
  MadeStep step;
  step.add(3072 + 9, 1);
  for (int request = 1; request < 4; ++request) step.add(3072 + 9, 1, 0, 1024 / 16);
  for (int sibling = 0; sibling < 28; ++sibling) step.add(3072 + 9, 1, sibling % 4, 3072 / 16);
  CHECK(keys_read(step.plan()) == 1024 + 4 * 2048 + 32 * 10);
}

TEST_CASE("a first block that every request has does not keep siblings from sharing") {
  MadeStep step;
  step.add(1024, 1);
  step.add(1024, 1, 0, 1);
  for (int parent = 0; parent < 2; ++parent) step.add(1024, 3, parent, 1024 / 16);
  CHECK(keys_read(step.plan()) == 2 * (1024 + 1 + 3));
}

TEST_CASE("siblings share the whole blocks of their window") {
  MadeStep step{.sight = {.window = 1024}};
  for (int sibling = 0; sibling < 16; ++sibling) step.add(8192 + 4, 1, 0, sibling > 0 ? 512 : 0);
  step.free_behind_windows();
  CHECK(keys_read(step.plan()) == 1008 + 16 * (16 + 5));
}

TEST_CASE("a few rows on a long context are cut to fill one wave evenly") {
  MadeStep step;
  step.add(32768, GENERATE(1, 4, 50));
  const AttentionPlan plan = step.plan();
  CHECK(std::ssize(plan.tasks) <= large_gpu.wave);
  CHECK(plan.tasks.front().num_keys * large_gpu.wave <= 1.1 * keys_read(plan));
}

TEST_CASE("a step that is already even, or that fills many waves, is not cut") {
  MadeStep step;
  const auto [segments, first_position, rows] =
      GENERATE(table<int, int, int>({{32, 1000, 1}, {256, 1000, 1}, {1, 0, 8192}}));
  for (int i = 0; i < segments; ++i) step.add(first_position, rows);
  CHECK(step.plan().merges.empty());
}

TEST_CASE("one long row among short ones leaves no task over twice the mean") {
  MadeStep step;
  const int others = GENERATE(1, 7, 31, 255, 1023);
  const int length = GENERATE(64, 200, 1000);
  CAPTURE(others, length);
  for (int i = 0; i < others; ++i) step.add(length, 1);
  step.add(32768, 1);
  const AttentionPlan plan = step.plan();
  CHECK(plan.tasks.front().num_keys * std::ssize(plan.tasks) <= 2 * keys_read(plan));
}

}  // namespace
}  // namespace troupe::cuda
