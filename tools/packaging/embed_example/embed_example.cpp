// Troupe inside another program, with no HTTP: `embed_example MODEL` samples three continuations.
#include <atomic>
#include <cstdlib>
#include <future>
#include <iostream>
#include <stdexcept>

#include <troupe/actors/engine.hpp>

namespace {

constexpr int num_choices = 3;

/// Its calls come on a thread of its own, so it may take its time.
class TokenTally final : public troupe::StatLogger {
 public:
  void on_request(const troupe::RequestRecord& record) override {
    for (const troupe::ChoiceRecord& choice : record.choices)
      tokens_ += choice.timeline.output_tokens;
  }

  int tokens() const { return tokens_; }

 private:
  std::atomic<int> tokens_ = 0;
};

std::vector<std::string> complete(troupe::Engine& engine, const std::string& prompt) {
  // The callbacks share what they use, since the engine may hold them a little longer.
  const auto texts = std::make_shared<std::vector<std::string>>(num_choices);
  const auto done = std::make_shared<std::promise<void>>();
  engine.submit(
      {.prompts = {{prompt}}, .n = num_choices, .max_tokens = 16, .ignore_eos = true},
      {.on_outputs =
           [texts](const std::vector<troupe::ChoiceOutput>& outputs) {
             for (const auto& output : outputs) (*texts)[output.index] += output.text;
           },
       .on_finished =
           [done](const troupe::RequestRecord& record) {
             if (record.outcome != troupe::FinishReason::error) return done->set_value();
             done->set_exception(std::make_exception_ptr(std::runtime_error(record.error)));
           },
       .on_rejected =
           [done](const troupe::RequestError& error) {
             done->set_exception(std::make_exception_ptr(error));
           }});
  done->get_future().get();
  return *texts;
}

void run(const std::string& model) {
  troupe::Engine engine({.model = model});
  const auto tally = std::make_shared<TokenTally>();
  engine.add_stat_logger("tally", tally);

  const std::string prompt = "The longest river is";
  for (const std::string& text : complete(engine, prompt)) std::cout << prompt << text << '\n';

  engine.shutdown(std::chrono::seconds(5));  // The logger has every record after this.
  const troupe::MetricsSnapshot metrics = engine.metrics();
  std::cout << "tokens by the logger: " << tally->tokens() << '\n'
            << "tokens by the metrics: " << metrics.total("vllm:generation_tokens_total").value
            << "\nrecords dropped: "
            << metrics.total("troupe_stat_logger_dropped_total", {{"logger", "tally"}}).value
            << '\n';
}

}  // namespace

int main(int count, char** arguments) {
  try {
    if (count != 2) throw std::invalid_argument("usage: embed_example MODEL");
    run(arguments[1]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
