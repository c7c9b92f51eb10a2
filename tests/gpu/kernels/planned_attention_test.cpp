#include "tests/gpu/families.hpp"

namespace troupe::test {
namespace {

/// Runs `test` on the kernels that would serve, and again on the simple ones if those differ. A
/// fast path must pass its own comparison.
void with_each_kernel(CudaOptions options, const std::function<void(const CudaOptions&)>& test) {
  bool has_fast_path = false;
  options.on_fast_path = [&](const FastPathVerdict& verdict) {
    if (verdict.path != "attention") return;
    CAPTURE(verdict.detail);
    CHECK(verdict.kind != FastPathVerdict::Kind::failed);
    has_fast_path = true;
  };
  test(options);
  if (!has_fast_path) return;
  INFO("with the simple kernels");
  options.simple_kernels = true;
  test(options);
}

/// Two requests on one system prompt: 0 with the siblings 1 and 2, and 3 with 4. 5 is a stranger.
std::vector<Lineage> two_requests() {
  return {{}, {0, 336}, {0, 336}, {0, 144}, {3, 288}, {}};
}

TEST_CASE("rows that share prefixes and are split match float64", "[planned][sanitizer]") {
  constexpr DType bf16 = DType::bf16;
  constexpr DType f16 = DType::f16;
  const auto [dtype, is_fp8, layer] = GENERATE_COPY(
      table<DType, bool, FamilyLayer>({{f16, false, {{4, 1, 128}}},
                                       {bf16, false, {{6, 2, 64}, 48, 300, true}},
                                       {bf16, false, {{2, 1, 256}}},
                                       {bf16, true, {{3, 1, 128}, 16, 0, true}},
                                       {f16, true, {{4, 2, 64}, 16, 200}},
                                       {f16, true, {{3, 1, 256}, 48}},
                                       {f16, false, {{2, 2, 24}, 16, 0, true}},
                                       {f16, false, {{3, 1, 576, KvKind::latent}}},
                                       {bf16, true, {{4, 1, 48, KvKind::latent}, 48}}}));
  CAPTURE(dtype, is_fp8, layer.shape.head_size, layer.window);
  with_each_kernel({.dtype = dtype, .fp8_cache = is_fp8}, [own = layer](const auto& options) {
    Families families(options, own, two_requests(), 420);
    families.fill({341, 336, 390, 300, 288, 401});
    // Single rows, with the siblings apart; then drafts and a chunk of a prompt among them.
    for (const std::vector<Chunk>& step :
         {std::vector<Chunk>{{1, 336}, {3, 300}, {5, 401}, {0, 341}, {4, 288}, {2, 390}},
          {{2, 391, 3}, {5, 402, 6}, {4, 289, 2}, {0, 342}, {1, 337, 4}}}) {
      CAPTURE(step.size());
      check_close(families.attend(step), families.expected(step));
    }
  });
}

TEST_CASE("more heads and siblings than a thread block holds match float64", "[planned]") {
  const auto [layer, siblings] =
      GENERATE(table<FamilyLayer, int>({{{{20, 1, 64}}, 8}, {{{130, 1, 16, KvKind::latent}}, 2}}));
  CAPTURE(layer.shape.num_heads);
  std::vector<Lineage> lineages(siblings, {0, 128});
  lineages[0] = {};
  std::vector<Chunk> step(siblings);
  for (int sequence = 0; sequence < siblings; ++sequence) step[sequence] = {sequence, 128};
  with_each_kernel({.dtype = DType::f16}, [&, own = layer](const auto& options) {
    Families families(options, own, lineages, 129);
    families.fill({128});
    check_close(families.attend(step), families.expected(step));
  });
}

TEST_CASE("one graph follows its rows' lengths and what they share", "[planned][sanitizer]") {
  const int window = GENERATE(0, 280);
  CAPTURE(window);
  with_each_kernel({.dtype = DType::f16}, [&](const auto& options) {
    Families families(options, {{2, 1, 64}, 16, window}, two_requests(), 420);
    families.fill({341, 336, 390, 300, 288, 401});
    const std::vector<Chunk> eager{{5, 100, 2}};
    for (const std::vector<Chunk>& step : {std::vector<Chunk>{{5, 0}, {0, 0}, {5, 1}},
                                           {{1, 336}, {2, 390}, {0, 341}},
                                           {{5, 401}, {3, 300}, {0, 7}},
                                           {{4, 288, 2}, {3, 301}},
                                           {{5, 3}, {0, 2}, {5, 4}}}) {
      check_close(families.replay(step), families.expected(step));
      check_close(families.attend(eager), families.expected(eager));
    }
  });
}

TEST_CASE("bidirectional rows see their whole segment, and no other", "[planned]") {
  const auto [head_size, length] = GENERATE(table<int, int>({{32, 261}, {64, 131}}));
  CAPTURE(head_size);
  const FamilyLayer layer{.shape = {1, 1, head_size}, .is_bidirectional = true};
  const std::vector<Chunk> step{{0, 0, 19}, {1, 0, 1}, {2, 0, length}};
  with_each_kernel({.dtype = DType::f16}, [&](const auto& options) {
    Families families(options, layer, {{}, {}, {}}, 300);
    check_close(families.attend(step), families.expected(step));
  });
}

}  // namespace
}  // namespace troupe::test
