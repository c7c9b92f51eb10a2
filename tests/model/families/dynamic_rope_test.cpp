#include "tests/model/tiny_model.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

TEST_CASE("dynamic rope agrees with transformers at the trained context and at the longest") {
  TinyModel model("llama_biased");
  const boost::json::value expected = parse_json(model.folder.read("dynamic_rope.json"));
  model.config = parse_model_config(to_json_text(expected.at("config")));
  CHECK(model.config.default_positions() == 45);
  CHECK(model.config.max_positions == 90);

  RunnerOptions options = tiny_options();
  options.max_positions = GENERATE(45, 90);
  model.logprobs.clear();
  for (const auto& logprob : expected.at(std::to_string(options.max_positions)).as_array())
    model.logprobs.push_back(logprob.as_double());
  CHECK(model.max_error(model.score(exact_cpu(), options)) < 1e-4);
}

}  // namespace
}  // namespace troupe::test
