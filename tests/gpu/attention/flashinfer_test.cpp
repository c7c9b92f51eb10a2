// Only for the program that runs FlashInfer's own source on the emulator.
#include "tests/gpu/emulation.hpp"
#include "tests/gpu/families.hpp"

namespace troupe::test {
namespace {

bool takes_fast_path(CudaOptions options, const FamilyLayer& layer) {
  bool has_passed = false;
  options.on_fast_path = [&](const FastPathVerdict& verdict) {
    if (verdict.path == "attention") has_passed = verdict.kind == FastPathVerdict::Kind::passed;
  };
  const Families families(options, layer, {{}}, 16);
  return has_passed;
}

TEST_CASE("each variant of FlashInfer passes the comparison at start", "[planned]") {
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const bool is_fp8 = GENERATE(false, true);
  const int head_size = GENERATE(64, 128, 256);
  CAPTURE(dtype, is_fp8, head_size);
  CHECK(takes_fast_path({.dtype = dtype, .fp8_cache = is_fp8}, {{2, 1, head_size}}));
}

TEST_CASE("shapes that FlashInfer has no variant for go to the simple kernel", "[planned]") {
  const AttentionShape shape = GENERATE(AttentionShape{2, 1, 96}, AttentionShape{65, 1, 256},
                                        AttentionShape{2, 1, 64, KvKind::latent});
  CHECK_FALSE(takes_fast_path({}, {shape}));
}

}  // namespace
}  // namespace troupe::test
