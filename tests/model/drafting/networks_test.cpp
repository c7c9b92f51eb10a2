#include "model/drafting/draft_model.hpp"
#include "model/drafting/mtp_drafter.hpp"
#include "tests/model/drafting/decoding.hpp"
#include "tests/model/test_devices.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

std::shared_ptr<const DrafterSource> drafts_by(const std::string& name) {
  TinyModel draft(name);
  return model_drafting(draft.config, std::move(draft.weights), 4);
}

/// Notes the first row of all the logits that it samples.
class LogitSpy final : public WrappedDevice {
 public:
  using WrappedDevice::WrappedDevice;

  void sample(Buffer logits, const SampleJob& job, std::span<DrawnToken> results) override {
    seen.push_back(read(logits, 1));
    WrappedDevice::sample(logits, job, results);
  }

  std::vector<std::vector<float>> seen;
};

/// For each token of the model's greedy output, the drafts that follow it.
boost::json::array mtp_reference(const std::string& name) {
  return parse_json(read_file(fixture("models/mtp.json"))).at(name).as_array();
}

void check_drafts(const LogitSpy& spy, const boost::json::value& position) {
  for (std::size_t depth = 0; const boost::json::value& draft : position.at("drafts").as_array()) {
    const std::vector<float>& logits = spy.seen.at(depth++);
    CHECK(std::ranges::max_element(logits) - logits.begin() == draft.at("token").as_int64());
    for (std::size_t at = 0; const boost::json::value& logit : draft.at("logits").as_array())
      CHECK(logits[at++] == Approx(logit.to_number<double>()).margin(1e-3));
  }
}

}  // namespace

TEST_CASE("a model that drafts for itself has every draft accepted, under any rules") {
  const std::string name =
      GENERATE("llama", "gpt2", "mistral", "gemma4_e", "qwen3_5", "lfm2", "deepseek_v3");
  const TinyModel model(name);
  std::vector<SlotStart> starts = demanding_starts(model);
  starts[0].max_tokens = 33;  // Drafts that follow an end token are void.
  const std::vector<Decoded> plain = decode(model, starts);
  const std::vector<Decoded> drafted =
      decode(model, starts, drafts_by(name), std::make_unique<GraphDevice>(exact_cpu()));
  for (std::size_t i = 0; i < starts.size(); ++i) {
    CHECK(drafted[i].tokens == plain[i].tokens);
    CHECK(drafted[i].logprobs == plain[i].logprobs);
    CHECK(drafted[i].num_accepted == drafted[i].num_drafted);
    CHECK(drafted[i].num_drafted >= (starts[i].max_tokens - 1) / 5 * 4);
  }
}

TEST_CASE("a draft model of another kind changes no token") {
  const auto [name, draft] = GENERATE(table<std::string, std::string>(
      {{"llama", "qwen3_5"}, {"nemotron_h", "mistral"}, {"gemma4_e", "gpt2"}}));
  const TinyModel model(name);
  const std::vector<SlotStart> starts = demanding_starts(model);
  const std::vector<Decoded> plain = decode(model, starts);
  const std::vector<Decoded> drafted = decode(model, starts, drafts_by(draft));
  for (std::size_t i = 0; i < starts.size(); ++i) {
    CHECK(drafted[i].tokens == plain[i].tokens);
    CHECK(drafted[i].logprobs == plain[i].logprobs);
  }
  // At a high temperature, the same random number mostly picks the same of three tokens.
  CHECK(drafted[1].num_accepted > drafted[1].num_drafted / 2);
  // Two random models never agree on the likeliest, and the offers soon say so.
  CHECK(drafted[2].offers.at(15).at(0) < 0.3F);
}

TEST_CASE("an MTP head's logits are those of the reference, for the first draft and later ones") {
  const std::string name = GENERATE("qwen3_5_hub", "qwen3_5_moe_hub", "qwen3_next_hub",
                                    "deepseek_v3_hub", "glm4_moe_lite_hub");
  const TinyModel model(name);
  const boost::json::array positions = mtp_reference(name);
  auto device = std::make_unique<LogitSpy>(exact_cpu());
  LogitSpy& spy = *device;
  ModelRunner runner =
      model.runner(std::move(device), drafting_options(mtp_drafting(model.config, 3)));
  Decoding decoding(runner, {start_for(0, {.temperature = 0}, model.prompt(30), 20)});
  const std::vector<TokenId>& tokens = decoding.so_far()[0].tokens;
  while (tokens.size() <= positions.size()) {
    const boost::json::value& position = positions[tokens.size() - 1];
    REQUIRE(tokens.back() == position.at("token").to_number<int>());
    spy.seen.clear();
    decoding.step();
    check_drafts(spy, position);
  }
}

TEST_CASE("a sibling that forks gets the MTP head's keys and values too") {
  const TinyModel model("qwen3_5_hub");
  auto device = std::make_unique<LogitSpy>(exact_cpu());
  LogitSpy& spy = *device;
  ModelRunner runner =
      model.runner(std::move(device), drafting_options(mtp_drafting(model.config, 3)));
  StepPlan fork{.copies = {{0, 8}, {1, 9}}};
  add_start(fork, start_for(0, {.temperature = 0}, model.prompt(30), 20), blocks_from(0));
  fork.starts.push_back(start_for(1, {.temperature = 0}, model.prompt(30), 20));
  fork.draws.push_back({29, Slot{1}});
  const StepResult forked = run(runner, fork);
  REQUIRE(forked.proposals.size() == 2);

  StepPlan next{.draws = {{0, Slot{1}, 3}}};
  add_segment(next, std::vector{forked.drawn[1].token, 0, 0, 0}, 30, blocks_from(8));
  spy.seen.clear();
  run(runner, next);
  check_drafts(spy, mtp_reference("qwen3_5_hub").at(0));
}

TEST_CASE("an MTP head changes no token, with graphs too") {
  const TinyModel model(GENERATE("qwen3_5_moe_hub", "deepseek_v3_hub"));
  const std::vector<SlotStart> starts = demanding_starts(model);
  const std::vector<Decoded> plain = decode(model, starts);
  const std::vector<Decoded> eager = decode(model, starts, mtp_drafting(model.config, 4));
  const std::vector<Decoded> replayed = decode(model, starts, mtp_drafting(model.config, 4),
                                               std::make_unique<GraphDevice>(exact_cpu()));
  for (std::size_t i = 0; i < starts.size(); ++i) {
    CHECK(eager[i].tokens == plain[i].tokens);
    CHECK(eager[i].logprobs == plain[i].logprobs);
    CHECK(replayed[i].offers == eager[i].offers);
  }
  CHECK(eager[1].num_accepted > 0);
}

TEST_CASE("a model with no MTP head says so") {
  CHECK_THROWS_WITH(mtp_drafting(TinyModel("llama").config, 1), contains("type is llama"));
  const TinyModel model("qwen3_5");
  CHECK_THROWS_WITH(model.runner(exact_cpu(), drafting_options(mtp_drafting(model.config, 1))),
                    contains("has no mtp.fc.weight"));
}

}  // namespace troupe::test
