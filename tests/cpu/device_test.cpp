#include <sys/mman.h>
#include <unistd.h>

#include "core/error.hpp"
#include "cpu/runtime/memory.hpp"
#include "tests/cpu/helpers.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a bad option is refused by name") {
  CHECK_THROWS_AS(make_cpu_device({.kv_dtype = DType::bf16}), SetupError);
  CHECK_THROWS_WITH(make_cpu_device({.kv_dtype = DType::bf16}), contains("bf16"));
  CHECK_THROWS_WITH(make_cpu_device({.threads = -1}), contains("--threads is -1"));
}

TEST_CASE("a head size that the kernels lack is refused by name") {
  const auto device = make_cpu_device({.threads = 1});
  CHECK_THROWS_AS(device->reserve(uniform_cache({1, 1, 72}, 1, 16, DType::f16), {1, 1, 1, 1}),
                  SetupError);
  CHECK_THROWS_WITH(device->require_support({1, 1, 72}), contains("head size is 72"));
  CHECK_THROWS_WITH(device->require_support({1, 1, 656}), contains("head size is 656"));
}

TEST_CASE("a matrix that is larger than the memory is refused before any of it is read") {
  constexpr int side = 1 << 28;
  const MatrixSpec spec{.parts = {{.rows = side, .cols = side}}};
  CHECK_THROWS_WITH(make_cpu_device({.threads = 1})->load_matrix(spec), contains("do not fit"));
}

TEST_CASE("head norms of the wrong width fail a check on the calling thread") {
  const auto device = make_cpu_device({.threads = 2});
  const Norm norm = device->load_norm({.weight = Values(32, 1)});
  const Buffer qkv = device->allocate(1, 6 * 16);
  device->reserve(uniform_cache({2, 2, 16}, 1, 16, DType::f16), {1, 1, 1, 16});
  const std::vector zero{0};
  device->upload({zero, zero, std::vector<Segment>{{.num_rows = 1}}, zero});
  CHECK_THROWS_AS(device->rope_and_store(qkv, HeadNorms{norm, norm}, std::nullopt, 0, 1),
                  std::logic_error);
}

TEST_CASE("a layer needs the bytes of its keys and values, and no more") {
  const DType dtype = GENERATE(DType::f16, DType::f32);
  const auto reserve = [&](std::int64_t block_bytes) {
    const auto device = make_cpu_device({1, dtype});
    device->reserve({16, block_bytes, {}, {{{9, 3, 64}}}}, {1, 1, 1, 16});
    CHECK(device->kv_dtype() == dtype);
  };
  const std::int64_t bytes = size_of(dtype) * 2 * 3 * 64 * 16;
  reserve(bytes);
  CHECK_THROWS_AS(reserve(bytes - cache_alignment), std::logic_error);
}

TEST_CASE("the default cache is at most 4 GiB") {
  const std::int64_t bytes = make_cpu_device({})->default_kv_bytes();
  CHECK(bytes > 0);
  CHECK(bytes <= std::int64_t{4} << 30);
}

TEST_CASE("the description names the instruction set and the threads") {
  on_every_target([] {
    CHECK(make_cpu_device({.threads = 3})->description() ==
          "cpu (" + std::string(cpu::instruction_set()) + ", 3 threads)");
  });
}

TEST_CASE("gather copies the rows that it is given") {
  const auto device = make_cpu_device({.threads = 1});
  const Buffer out = device->allocate(3, 2);
  device->gather(make_buffer(*device, Values{1, 2, 3, 4, 5, 6}, 2), std::vector{2, 0, 2}, out);
  CHECK(device->read(out, 3) == Values{5, 6, 1, 2, 5, 6});
}

TEST_CASE("pages are committed when touched, and given back only if wholly discarded") {
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  const cpu::Mapping memory(6 * page, cpu::Pages::small);
  const auto resident = [&] {
    std::vector<unsigned char> pages(6);
    REQUIRE(mincore(memory.data(), memory.size(), pages.data()) == 0);
    std::string picture;
    for (const unsigned char flags : pages) picture += (flags & 1) != 0 ? '#' : '.';
    return picture;
  };
  CHECK(resident() == "......");
  std::fill_n(memory.data<char>() + page, 4 * page, 1);
  CHECK(resident() == ".####.");
  memory.discard(page + 1, 3 * page);
  CHECK(resident() == ".#..#.");
}

TEST_CASE("an arena's allocations lie end to end on cache lines") {
  cpu::Arena arena;
  const char* first = arena.allocate<char>(65);
  CHECK(arena.allocate<char>(1) == first + 128);
}

}  // namespace
}  // namespace troupe::test
