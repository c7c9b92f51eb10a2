#include "tests/gpu/benchmark/workloads.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/support/arithmetic.hpp"

namespace troupe::test {
namespace {

struct Lengths {
  int prompt = 8192;
  int context = 32768;
  int turn = 50;
  int brief = 1024;
  int crowd = 256;
  int choices = 16;
};

constexpr Lengths tiny_lengths{
    .prompt = 32, .context = 96, .turn = 5, .brief = 8, .crowd = 16, .choices = 2};

}  // namespace

Workload& Workload::add(int count, int cached, int rows, int shared) {
  const BlockId first_shared = num_blocks;
  const int shared_blocks = shared / block_size;
  num_blocks += shared_blocks;
  num_positions += shared + count * (cached + rows - shared);
  longest = std::max(longest, cached + rows);
  for (int sequence = 0; sequence < count; ++sequence) {
    segments.push_back({this->rows(), rows, cached, static_cast<int>(tables.size())});
    for (int row = 0; row < rows; ++row) positions.push_back(cached + row);
    for (int block = 0; block < divide_up(cached + rows, block_size); ++block) {
      tables.push_back(block < shared_blocks ? first_shared + block : num_blocks++);
    }
  }
  return *this;
}

double Workload::pairs() const {
  double count = 0;
  for (const int position : positions) count += position + 1;
  return count;
}

std::vector<Workload> list_workloads(bool is_tiny) {
  const auto [prompt, context, turn, brief, crowd, choices] = is_tiny ? tiny_lengths : Lengths{};
  std::vector<Workload> all;
  const auto add = [&](bool is_headline, const std::string& name) -> Workload& {
    return all.emplace_back(Workload{name, is_headline});
  };
  add(true, fmt::format("prefill of {}", prompt)).add(1, 0, prompt);
  add(false, fmt::format("prefill of {}", prompt / 4)).add(1, 0, prompt / 4);
  add(false, fmt::format("prefill of {} after {}", prompt, context - prompt))
      .add(1, context - prompt, prompt);
  add(true, fmt::format("prefill of {} after {}", turn, context)).add(1, context, turn);
  for (const int rows : {1, crowd / 8, crowd}) {
    add(rows != crowd / 8, fmt::format("decode of {} from {}", rows, brief)).add(rows, brief, 1);
  }
  add(false, fmt::format("decode of {} from {} with top-k and top-p", crowd / 8, brief))
      .add(crowd / 8, brief, 1)
      .cuts = true;
  add(true, fmt::format("decode of {} from {}, but one from {}", crowd / 8, brief, context))
      .add(1, context, 1)
      .add(crowd / 8 - 1, brief, 1);
  const int length = prompt + turn;
  add(true, fmt::format("decode of 1 choice on {}", prompt)).add(1, length, 1);
  add(true, fmt::format("decode of {} choices on {}", choices, prompt))
      .add(choices, length, 1, prompt);
  Workload& groups =
      add(false, fmt::format("decode of {0} times {0} choices on {1}", choices, prompt));
  for (int request = 0; request < choices; ++request) groups.add(choices, length, 1, prompt);
  return all;
}

std::vector<BlockCopy> filling_copies(const Workload& first, int num_blocks) {
  std::vector<BlockCopy> copies;
  for (BlockId block = first.num_blocks; block < num_blocks; ++block) {
    copies.push_back({block % first.num_blocks, block});
  }
  return copies;
}

}  // namespace troupe::test
