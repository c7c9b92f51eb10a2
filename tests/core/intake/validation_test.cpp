#include "core/intake/validation.hpp"

#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using test::contains;
using Tokens = std::vector<TokenId>;

AcceptedRequest admit(Request request, const Tokens& prompt = {1, 2, 3}) {
  const RequestPolicy policy{.max_model_len = 10,
                             .num_tokens = 50,
                             .defaults = {.temperature = 0.5F, .top_k = 7, .end_tokens = {9}}};
  request.prompts = {Prompt{prompt}};
  request.seed = 0;
  request.arrival = TimePoint();
  validate(request, policy);
  encode_prompts(
      request,
      [](const Prompt& given, std::optional<int>) { return std::get<Tokens>(given.content); },
      policy);
  return accept({}, request, policy);
}

SamplingRules rules_of(const Request& request) {
  return *admit(request).prompts[0].rules;
}

TEST_CASE("prompts that leave different room share one set of rules") {
  const AcceptedRequest accepted =
      accept({}, {.prompts = {{Tokens{1}}, {Tokens{1, 2}}}, .seed = 0, .arrival = TimePoint()},
             {.max_model_len = 10, .num_tokens = 50});
  CHECK(accepted.prompts[0].max_tokens == 9);
  CHECK(accepted.prompts[1].max_tokens == 8);
  CHECK(accepted.prompts[0].rules == accepted.prompts[1].rules);
}

TEST_CASE("a value out of range is refused with its field, its limit and itself") {
  CHECK_THROWS_WITH(admit({.n = 0}), "n must be at least 1, got 0");
  CHECK_THROWS_WITH(admit({.n = 1025}), contains("1025 choices") && contains("1024"));
  CHECK_THROWS_WITH(admit({.max_tokens = 2, .min_tokens = 3}),
                    "min_tokens must be at most max_tokens (2), got 3");
  CHECK_THROWS_WITH(admit({.temperature = -1}), contains("temperature") && contains("-1"));
  CHECK_THROWS_WITH(admit({.temperature = std::nan("")}), contains("temperature"));
  CHECK_THROWS_WITH(admit({.top_p = 0}), contains("top_p"));
  CHECK_THROWS_WITH(admit({.repetition_penalty = 1e-60}), contains("repetition_penalty"));
  CHECK_THROWS_WITH(admit({.presence_penalty = 2.5}),
                    "presence_penalty must be between -2 and 2, got 2.5");
  CHECK_THROWS_WITH(admit({.logit_bias = {{50, 1}}}),
                    contains("logit_bias") && contains("0 to 49"));
  CHECK_THROWS_WITH(admit({.min_tokens = 1, .allowed_token_ids = Tokens{9}}),
                    contains("min_tokens cannot be met"));
  Tokens vocabulary(50);
  std::iota(vocabulary.begin(), vocabulary.end(), 0);
  CHECK_THROWS_WITH(admit({.min_tokens = 1, .stop_token_ids = vocabulary}),
                    contains("min_tokens cannot be met"));
  CHECK_NOTHROW(admit({.stop_token_ids = Tokens(1024)}));
  CHECK_THROWS_WITH(
      admit({.stop_token_ids = Tokens(1025)}),
      "stop_token_ids must be at most 1024 tokens long (--max-stop-token-ids), got 1025");
  CHECK_THROWS_WITH(admit({.logit_bias = std::vector<std::pair<TokenId, double>>(1025)}),
                    "logit_bias must be at most 1024 tokens long (--max-logit-biases), got 1025");
  CHECK_THROWS_WITH(admit({.stop = {""}}), contains("stop"));
  CHECK_THROWS_WITH(admit({.logprobs = 21}), contains("between 0 and 20"));
  CHECK_THROWS_WITH(admit({}, {-1}), contains("prompt") && contains("-1"));
  CHECK_THROWS_WITH(admit({}, {}), "prompt has no tokens");
}

TEST_CASE("a prompt and its output must fit the context, and are never cut unasked") {
  CHECK(admit({}).prompts[0].max_tokens == 7);
  CHECK(admit({.max_tokens = 7}).prompts[0].max_tokens == 7);
  CHECK_THROWS_WITH(admit({.max_tokens = 8}),
                    contains("is 10 tokens") && contains("3 in the prompt and 8 for"));
  CHECK_THROWS_WITH(admit({}, Tokens(10, 1)), contains("needs 11"));
  CHECK(*admit({.truncate_prompt_tokens = 2}).prompts[0].tokens == Tokens{2, 3});
  CHECK(*admit({.max_tokens = 9, .truncate_prompt_tokens = -1}).prompts[0].tokens == Tokens{3});
}

TEST_CASE("the model's defaults stand in only for unset fields") {
  CHECK(rules_of({}).temperature == 0.5F);
  CHECK(rules_of({}).top_k == 7);
  CHECK(rules_of({.temperature = 0}).temperature == 0);
  CHECK(admit({.stop_token_ids = {12, 4, 12}}).stop_token_ids == Tokens{4, 12});
  CHECK(rules_of({.top_k = -1}).top_k == 0);
  CHECK(rules_of({.stop_token_ids = {12, 4, 12}}).end_tokens == Tokens{4, 9, 12});
  CHECK(rules_of({.stop_token_ids = {4}, .ignore_eos = true}).end_tokens == Tokens{4});
}

}  // namespace
}  // namespace troupe
