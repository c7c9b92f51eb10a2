// Runs a mixture of experts: each expert once, on all the rows that chose it.
//
// A visit is one row's passage through one expert. The visits are sorted by expert, and done in
// waves of a bounded size. So a row meets its experts in order of id, however the waves fall.
#pragma once

#include <span>
#include <vector>

#include "cpu/experts/router.hpp"
#include "cpu/matmul/linear.hpp"
#include "cpu/runtime/memory.hpp"
#include "cpu/runtime/rows.hpp"
#include "cpu/runtime/thread_pool.hpp"

namespace troupe::cpu {

struct PackedMixture {
  const Routing& routing;
  std::span<const PackedMatrix> up;
  std::span<const PackedMatrix> down;
};

class Experts {
 public:
  Experts(Linear& linear, ThreadPool& pool) : linear_(linear), pool_(pool) {}

  /// Makes room for this mixture too.
  void reserve(const PackedMixture& mixture, int max_rows);

  /// Device::mix_experts.
  void run(const Rows& in, const Rows& logits, const PackedMixture& mixture, const Rows& out);

 private:
  /// Rows of any shape for which room has been made.
  class Room {
   public:
    void reserve(int count, int width);
    Rows rows(int count, int width) const;

   private:
    Mapping memory_;
  };

  void route(const Rows& logits, const Routing& routing);
  void sort_visits(int rows, const RoutingRule& rule);
  void multiply(Range wave, const Rows& in, std::span<const PackedMatrix> matrices,
                const Rows& out);
  void add_results(Range wave, const Rows& results, int top_k, const Rows& sums);

  Linear& linear_;
  ThreadPool& pool_;
  Room routing_;                      ///< A row for each thread.
  Room inputs_;                       ///< A copy, since the sums may take their place.
  Room outer_;                        ///< A wave's inputs, and then its results.
  Room inner_;                        ///< What lies between its two products.
  std::vector<ChosenExpert> chosen_;  ///< [rows, top k]
  std::vector<int> visit_of_;         ///< [rows, top k]
  std::vector<int> row_of_;           ///< [visits]
  std::vector<Range> visits_to_;      ///< [experts]
  std::vector<Product> products_;
};

}  // namespace troupe::cpu
