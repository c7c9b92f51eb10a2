#include "core/intake/replica_router.hpp"

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

const SchedulerConfig config{.num_blocks = 4096, .block_size = 16};

AcceptedRequest request_of(int prompt_size, TokenId token, int n = 1) {
  return {.prompts = {{std::make_shared<const std::vector<TokenId>>(prompt_size, token)}}, .n = n};
}

TEST_CASE("idle replicas take turns") {
  ReplicaRouter router(3, config);
  for (int i = 0; i < 6; ++i) {
    CHECK(router.route(request_of(40, i)) == i % 3);
    router.update(i % 3, {.ended = {ChoiceEnd{}}});
  }
}

TEST_CASE("a request goes to the replica with the fewest choices") {
  ReplicaRouter router(2, config);
  CHECK(router.route(request_of(4, 0, 4)) == 0);
  for (int i = 0; i < 4; ++i) CHECK(router.route(request_of(4, 0)) == 1);
  router.update(1, {.ended = {ChoiceEnd{}}});
  CHECK(router.route(request_of(4, 0)) == 1);
}

TEST_CASE(
    "a cached prefix of 1,024 tokens holds requests until its replica is four choices ahead") {
  ReplicaRouter router(2, config);
  for (int i = 0; i < 4; ++i) CHECK(router.route(request_of(1025, 7)) == 0);
  CHECK(router.route(request_of(1025, 7)) == 1);
}

TEST_CASE("a prefix attracts nothing under another salt, or with prefix caching off") {
  const bool is_salted = GENERATE(true, false);
  ReplicaRouter router(2, {.num_blocks = 4096, .enable_prefix_caching = is_salted});
  AcceptedRequest request = request_of(1025, 7);
  CHECK(router.route(request) == 0);
  if (is_salted) request.cache_salt = "another tenant";
  CHECK(router.route(request) == 1);
}

TEST_CASE("a prefix attracts nothing from another tenant, whatever its salt") {
  ReplicaRouter router(2, config);
  AcceptedRequest request = request_of(1025, 7);
  request.tenant = "key-12";
  CHECK(router.route(request) == 0);
  request.tenant = "key-1";
  request.cache_salt = GENERATE("", "2");
  CHECK(router.route(request) == 1);
}

TEST_CASE("a replica that is short of KV is passed over, whatever it has cached, unless all are") {
  ReplicaRouter router(2, config);
  CHECK(router.route(request_of(1025, 7)) == 0);
  CHECK(router.route(request_of(4, 0, 100)) == 1);
  router.update(0, {.is_short_of_kv = true});
  CHECK(router.route(request_of(1025, 7)) == 1);
  router.update(1, {.is_short_of_kv = true});
  CHECK(router.route(request_of(4, 0)) == 0);
}

}  // namespace
}  // namespace troupe
