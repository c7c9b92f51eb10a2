// Speculation on the real actors: it saves steps, and changes nothing that a client sees.
#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

RigOptions drafting_options(int max_drafts, int wrong_every) {
  return {.script = next_letter,
          .speculation = Speculation{max_drafts, /*is_fixed=*/true},
          .wrong_draft_every = wrong_every};
}

TEST_CASE("perfect drafts divide the steps, and their gaps are shared out evenly") {
  Rig rig(drafting_options(3, 0));
  const Client& client = rig.submit(request_for(letters(5), 1 + 4 * 4));
  rig.run();
  CHECK(rig.step_sizes() == std::vector{5, 4, 4, 4, 4});
  CHECK(client.choices[0].text == "fghijklmnopqrstuv");
  CHECK(rig.value("vllm:spec_decode_num_drafts_total") == 4);
  CHECK(rig.value("vllm:spec_decode_num_accepted_tokens_total") == 12);
  CHECK(rig.value("vllm:inter_token_latency_seconds") == Approx(4 * 0.05));
  rig.check_identities();
}

TEST_CASE("a stop string or an end token inside a run ends the choice there") {
  Rig rig(drafting_options(9, 0));
  Request request = request_for(letters(5), 20);
  const bool is_string = GENERATE(true, false);
  if (is_string) request.stop = {"i"};
  if (!is_string) request.stop_token_ids = {'i' - 'a'};
  const Client& client = rig.submit(request);
  rig.run();
  CHECK(client.choices[0].text == "fgh");
  CHECK(client.record->timeline.output_tokens == 4);
  rig.check_identities();
}

TEST_CASE("a later turn finds the same cached prefix whether or not the reply was drafted") {
  const RigLayers layers =
      GENERATE(RigLayers{}, RigLayers{.num_sliding = 1, .window = 6}, RigLayers{.state_heads = 1});
  const int wrong_every = GENERATE(0, 5);
  const auto cached_tokens = [&](bool speculates) {
    RigOptions options = drafting_options(6, wrong_every);
    options.layers = layers;
    options.num_blocks = 200;
    options.block_size = 4;
    options.snapshot_interval = 8;
    if (!speculates) options.speculation.reset();
    Rig rig(options);
    const Client& first = rig.submit(request_for(letters(5), 30));
    rig.run();
    CHECK((first.record->drafts.num_accepted() > 0) == speculates);
    const Client& next = rig.submit(request_for(letters(40), 3));
    rig.run();
    CHECK(next.choices[0].text == "opq");
    rig.check_identities();
    return next.record->cached_tokens;
  };
  // 34 positions were computed, and the last whole block and snapshot end at 32.
  CHECK(cached_tokens(false) == 32);
  CHECK(cached_tokens(true) == 32);
}

}  // namespace
}  // namespace troupe::test
