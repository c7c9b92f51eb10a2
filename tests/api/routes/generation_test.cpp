#include "api/routes/generation.hpp"

#include <future>
#include <new>

#include "actors/setup/loading.hpp"
#include "api/openai/completion_writer.hpp"
#include "api/openai/dialect.hpp"
#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

/// Has no memory for one of the tasks that are posted, and runs the others at once.
class ShortOfMemory final : public Responder {
 public:
  ShortOfMemory(int failing_post, std::promise<std::string>& events)
      : posts_left_(failing_post), events_(events) {}
  ShortOfMemory(const ShortOfMemory&) = delete;
  ShortOfMemory& operator=(const ShortOfMemory&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): the promise is set only here.
  ~ShortOfMemory() override { events_.set_value(written_); }

  void send(HttpReply /*reply*/) override {}
  void begin_stream(HttpReply /*head*/) override {}
  void write(std::string data) override { written_ += data; }
  void end_stream() override {}
  void on_disconnect(OnDisconnect /*callback*/) override {}
  void post(Lane /*lane*/, std::function<void()> task) override {
    if (posts_left_-- == 0) throw std::bad_alloc();
    task();
  }
  BufferShare& share() override { return share_; }

 private:
  int posts_left_;
  std::promise<std::string>& events_;
  std::string written_;
  BufferBudget budget_{1 << 20};
  BufferShare share_{budget_, [] {}};
};

TEST_CASE("a stream that had no memory for one of its chunks is not ended as if it were whole") {
  const int failing_post = GENERATE(-1, 0, 1);  // None, the head, and the first tokens.
  std::promise<std::string> events;
  std::future<std::string> all_written = events.get_future();
  const auto engine = assemble_engine({}, test::make_scripted_parts({.script = test::next_letter}));
  auto writer = std::make_unique<CompletionWriter>(ReplyOptions{.stream = true}, ReplyStyle{},
                                                   engine->tokenizer());
  generate(*engine, completions_dialect,
           {test::request_for(test::letters(4), 20), true, {}, std::move(writer)},
           std::make_shared<Exchange>(HttpRequest{},
                                      std::make_shared<ShortOfMemory>(failing_post, events),
                                      [](Exchange&, int, const RequestError*) {}),
           "/v1/completions");
  const std::string written = all_written.get();
  CHECK(written.ends_with("data: [DONE]\n\n") == (failing_post < 0));
  CHECK(written.empty() == (failing_post >= 0));
}

}  // namespace
}  // namespace troupe
