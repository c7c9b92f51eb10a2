#include "tools/batch/runner.hpp"

#include <fstream>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"

namespace troupe::batch {
namespace {

using OnReply = std::function<void(HttpReply)>;

/// A batch of numbered lines, whose bodies are sent back as their replies.
struct EchoBatch {
  explicit EchoBatch(int num_lines) {
    std::ofstream lines(input.path);
    for (int number = 0; number < num_lines; ++number) {
      lines << R"({"custom_id": )" << number << R"(, "url": "/score", "body": {"n": )" << number
            << "}}\n";
    }
  }

  void resume() const {
    Input lines(input);
    Output output(answers);
    output.resume(lines);
    output.begin();
    run(lines, output, options);
  }

  test::ScratchFolder folder;
  InputOptions input{folder.path() / "in", "model", 8, 1000};
  std::string answers = folder.path() / "out";
  int num_sent = 0;
  RunOptions options{.max_in_flight = 2,
                     .max_held_bytes = 1 << 20,
                     .retry_delay = {},
                     .send =
                         [this](const HttpRequest& request, const OnReply& on_reply) {
                           ++num_sent;
                           on_reply({.body = request.body});
                         },
                     .has_engine_failed = [] { return false; },
                     .on_progress = [](std::int64_t) {}};
};

TEST_CASE("answers that were cut at any byte are completed, and only what is missing is run") {
  EchoBatch batch(3);
  batch.resume();
  const std::string whole = test::read_file(batch.answers);
  REQUIRE(std::ranges::count(whole, '\n') == 3);
  for (std::size_t size = 0; size <= whole.size(); ++size) {
    CAPTURE(size);
    std::ofstream(batch.answers) << whole.substr(0, size) << std::string(size % 3, '\0');
    batch.num_sent = 0;
    batch.resume();
    REQUIRE(test::read_file(batch.answers) == whole);
    REQUIRE(batch.num_sent == 3 - std::ranges::count(whole.substr(0, size), '\n'));
  }
}

TEST_CASE("a slow request holds up a bounded number of others, and the order stays") {
  EchoBatch batch(50);
  batch.resume();
  const std::string in_order = test::read_file(batch.answers);
  std::ofstream(batch.answers).flush();
  OnReply finish_first;
  int num_sent = 0;
  batch.options.send = [&](const HttpRequest& request, const OnReply& on_reply) {
    if (num_sent++ > 0) return on_reply({.body = request.body});
    finish_first = on_reply;
  };
  int num_sent_before = 0;
  batch.options.progress_interval = {};
  batch.options.on_progress = [&](std::int64_t) {  // Once nothing more is sent.
    if (std::exchange(num_sent_before, num_sent) != num_sent || !finish_first) return;
    CHECK(num_sent == 32);
    std::exchange(finish_first, nullptr)({.body = R"({"n":0})"});
  };
  batch.resume();
  CHECK(test::read_file(batch.answers) == in_order);
}

TEST_CASE("a server's error is tried once more, and is no answer if the engine has failed") {
  EchoBatch batch(2);
  std::map<std::string, int> tries;
  batch.options.send = [&](const HttpRequest& request, const OnReply& on_reply) {
    const bool fails = ++tries[request.body] == 1 || request.body == R"({"n":1})";
    on_reply({.status = fails ? 500 : 200, .body = "{}"});
  };
  SECTION("while it serves") {
    batch.resume();
    const std::string answers = test::read_file(batch.answers);
    CHECK(answers.find(R"("status_code":200)") < answers.find(R"("status_code":500)"));
    CHECK_THAT(answers, test::contains(R"("status_code":500)"));
    CHECK(tries == std::map<std::string, int>{{R"({"n":0})", 2}, {R"({"n":1})", 2}});
  }
  SECTION("once it has failed") {
    batch.options.has_engine_failed = [&] { return !tries.empty(); };
    CHECK_THROWS_WITH(batch.resume(), test::contains("the engine has failed"));
    CHECK(test::read_file(batch.answers).empty());
  }
}

}  // namespace
}  // namespace troupe::batch
