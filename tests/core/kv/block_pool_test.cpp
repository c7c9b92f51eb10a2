#include "core/kv/block_pool.hpp"

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

const BlockHash root = root_hash("", 0);

/// Allocates and publishes a block of one token.
BlockId fill(BlockPool& pool, TokenId token) {
  const BlockId id = pool.allocate();
  pool.publish(id, chain_hash(root, {&token, 1}), {&token, 1});
  return id;
}

std::optional<BlockId> find(const BlockPool& pool, TokenId token) {
  return pool.find(chain_hash(root, {&token, 1}), {&token, 1});
}

TEST_CASE("the cached block that was released longest ago is evicted first, once none is free") {
  BlockPool pool(4, true);
  const std::vector ids{fill(pool, 10), fill(pool, 11), fill(pool, 12)};
  for (const int i : {1, 0, 2}) pool.release(ids[i]);
  pool.share(ids[1]);  // Used again, so now the most recent.
  pool.release(ids[1]);
  CHECK(pool.usage().cached == 3);

  CHECK(pool.allocate() == 3);
  CHECK(pool.allocate() == ids[0]);
  CHECK(!find(pool, 10));
  CHECK(find(pool, 12) == ids[2]);
  CHECK(pool.allocate() == ids[2]);
  CHECK(pool.allocate() == ids[1]);
  CHECK_THROWS_AS(pool.allocate(), std::logic_error);
}

TEST_CASE("without prefix caching a block is found only while it has an owner") {
  BlockPool pool(2, false);
  const BlockId id = fill(pool, 10);
  pool.share(id);
  pool.release(id);
  CHECK(find(pool, 10) == id);
  pool.release(id);
  CHECK(!find(pool, 10));
  CHECK(pool.usage().free == 2);
  CHECK_THROWS_AS(pool.release(id), std::logic_error);
}

TEST_CASE("a matching hash with other tokens is no hit") {
  BlockPool pool(1, true);
  fill(pool, 10);
  CHECK(!pool.find(chain_hash(root, std::vector{10}), std::vector{11}));
}

TEST_CASE("a hash depends on the blocks before, the salt and the seed") {
  const std::vector tokens{1, 2, 3};
  CHECK(chain_hash(root, tokens) == chain_hash(root_hash("", 0), tokens));
  CHECK(chain_hash(root, tokens) != chain_hash(chain_hash(root, tokens), tokens));
  CHECK(chain_hash(root, tokens) != chain_hash(root_hash("salt", 0), tokens));
  CHECK(chain_hash(root, tokens) != chain_hash(root_hash("", 1), tokens));
}

TEST_CASE("surplus free blocks are given up once, and those kept are reused first") {
  BlockPool pool(8, true);
  for (BlockId id = 0; id < 4; ++id) pool.allocate();
  for (BlockId id = 0; id < 4; ++id) pool.release(id);
  CHECK(pool.take_surplus(1) == std::vector{1, 2, 3});
  CHECK(pool.take_surplus(1).empty());
  CHECK(pool.usage().free == 8);
  CHECK(pool.allocate() == 0);
}

}  // namespace
}  // namespace troupe
