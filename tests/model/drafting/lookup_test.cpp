#include "model/drafting/lookup.hpp"

#include "model/drafting/lookup_drafter.hpp"
#include "model/drafting/recent_outputs.hpp"
#include "tests/model/drafting/decoding.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

using Text = std::vector<TokenId>;

Text counting(TokenId first, int size) {
  Text text(size);
  std::iota(text.begin(), text.end(), first);
  return text;
}

/// What follows the best match, to the end of its text.
Text sequel_in(const Corpus& corpus, const Text& context) {
  Text text;
  for (auto place = corpus.find(context).next; corpus.holds(place); place = corpus.after(place))
    text.push_back(corpus.token_at(place));
  return text;
}

Text guesses_of(const Lookup& lookup) {
  return {lookup.guesses().begin(), lookup.guesses().end()};
}

/// After token 50 come 51 and 52, and token 9 never comes.
class Forcing final : public GrammarState {
 public:
  void fill_mask(std::span<std::uint32_t> /*mask*/) override {}
  void advance(TokenId /*token*/) override {}
  bool is_complete() const override { return false; }
  std::optional<Text> forced_after(std::span<const TokenId> tokens) override {
    if (std::ranges::count(tokens, 9) > 0) return std::nullopt;
    return !tokens.empty() && tokens.back() == 50 ? Text{51, 52} : Text{};
  }
};

/// Runs one choice after another, each with the same seed, and so the same tokens.
class Rerun {
 public:
  explicit Rerun(const LookupOptions& options = {})
      : runner_(model_.runner(exact_cpu(), drafting_options(lookup_drafting(options)))) {}

  Decoded operator()(const std::string& key, const Text& prediction = {}) {
    SlotStart start = start_for(0, {.temperature = 5}, model_.prompt(10), 60, 3);
    start.draft_key = key;
    if (!prediction.empty()) start.prediction = std::make_shared<Text>(prediction);
    return Decoding(runner_, {start}).finish()[0];
  }

  void forget() { runner_.run({.forgets_outputs = true}); }

 private:
  TinyModel model_{"llama"};
  ModelRunner runner_;
};

}  // namespace

TEST_CASE("a corpus finds the longest match, and the newest of equals") {
  Corpus corpus(2, 64);
  corpus.append(Corpus::nowhere, Text{1, 2, 3, 10});
  corpus.append(Corpus::nowhere, Text{9, 2, 3, 11, 12});
  CHECK(sequel_in(corpus, {1, 2, 3}) == Text{10});
  CHECK(corpus.find(Text{7, 1, 2, 3}).length == 3);
  CHECK(sequel_in(corpus, {8, 2, 3}) == Text{11, 12});
  CHECK(sequel_in(corpus, {8, 3}).empty());
  CHECK(sequel_in(corpus, {3, 10}).empty());  // One text does not run into the next.
}

TEST_CASE("a corpus keeps apart texts that grow side by side, and only their latest tokens") {
  Corpus corpus(2, 256);
  Corpus::Place ends[2]{Corpus::nowhere, Corpus::nowhere};
  for (int at = 0; at < 1000; ++at) {
    for (const int text : {0, 1}) ends[text] = corpus.append(ends[text], Text{5000 * text + at});
    if (at == 100) CHECK(sequel_in(corpus, {0, 1}) == counting(2, 99));
  }
  CHECK(corpus.size() == 256);
  CHECK(sequel_in(corpus, {900, 901}) == counting(902, 98));
  CHECK(sequel_in(corpus, {5872, 5873}) == counting(5874, 126));
  CHECK(sequel_in(corpus, {870, 871}).empty());
}

TEST_CASE("recent outputs drop the keys that have gone unused for longest") {
  RecentOutputs recent(128, 400);
  for (const char* key : {"a", "b", "a", "c", "c"})
    recent.of(key)->append(Corpus::nowhere, counting(0, 200));
  recent.of("b");
  CHECK(recent.of("c")->size() == 128);
  CHECK(recent.of("a")->size() == 0);
}

TEST_CASE("a lookup's chances rise with the match, and follow its hits and misses") {
  Corpus prompt(2, 1024);
  prompt.append(Corpus::nowhere, counting(100, 900));
  const LookupSources sources{{nullptr, &prompt}};
  const SamplingRules rules{.end_tokens = {135}};
  Lookup lookup(rules, 1);
  for (const TokenId token : {100, 101}) lookup.note(token, sources);
  const float at_first = lookup.guess(8, sources, nullptr).at(0);
  for (const TokenId token : counting(102, 24)) lookup.note(token, sources);
  const std::vector<float> chances = lookup.guess(8, sources, nullptr);
  CHECK(guesses_of(lookup) == counting(126, 8));
  CHECK(chances.at(0) > 2 * at_first);
  CHECK(std::ranges::is_sorted(chances, std::greater()));
  lookup.guess(20, sources, nullptr);
  CHECK(guesses_of(lookup) == counting(126, 9));  // Up to the end token.

  // Pairs from the prompt that never go on as it does. None of the guesses is tried.
  for (TokenId first = 200; first < 400; first += 10) {
    for (const TokenId token : {first, first + 1}) {
      lookup.note(token, sources);
      lookup.guess(8, sources, nullptr);
    }
  }
  CHECK(lookup.guess(8, sources, nullptr).empty());
}

TEST_CASE("a lookup goes on past a replaced token, but only after a long match") {
  Corpus prompt(2, 64);
  prompt.append(Corpus::nowhere, counting(100, 50));
  const LookupSources sources{{nullptr, &prompt}};
  const SamplingRules rules;
  const auto guesses_after = [&](int num_matched) {
    Lookup lookup(rules, 1);
    for (const TokenId token : counting(100, num_matched)) lookup.note(token, sources);
    lookup.guess(2, sources, nullptr);
    lookup.note(7, sources);
    lookup.guess(2, sources, nullptr);
    return guesses_of(lookup);
  };
  CHECK(guesses_after(10) == Text{111, 112});
  CHECK(guesses_after(3).empty());
}

TEST_CASE("a lookup adds what a grammar forces, and stops at what it refuses") {
  Corpus prompt(2, 64);
  prompt.append(Corpus::nowhere, Text{1, 2, 3, 4, 5, 6, 50, 7, 0, 51, 52, 8, 9, 10});
  const LookupSources sources{{nullptr, &prompt}};
  const SamplingRules rules;
  Lookup lookup(rules, 1);
  for (const TokenId token : counting(1, 6)) lookup.note(token, sources);
  Forcing grammar;
  lookup.guess(8, sources, &grammar);
  CHECK(guesses_of(lookup) == Text{50, 51, 52, 8});
}

TEST_CASE("an earlier output helps only under the same key, and until outputs are forgotten") {
  Rerun rerun;
  const Decoded first = rerun("one");
  REQUIRE(first.num_accepted < 5);
  CHECK(rerun("two").offers == first.offers);
  const Decoded again = rerun("one");
  CHECK(again.tokens == first.tokens);
  CHECK(again.num_accepted > 40);
  rerun.forget();
  CHECK(rerun("one").offers == first.offers);

  Rerun unshared({.shares_outputs = false});
  unshared("one");
  CHECK(unshared("one").num_accepted < 5);
}

TEST_CASE("a prediction is followed from its first token, and again after an edit") {
  Rerun rerun;
  const Text output = rerun("one").tokens;
  const Decoded exact = rerun("two", output);
  CHECK(exact.num_accepted == exact.num_drafted);
  CHECK(exact.offers.size() <= 10);

  Text edited = output;
  edited.erase(edited.begin() + 20, edited.begin() + 25);
  const Decoded decoded = rerun("three", edited);
  CHECK(decoded.tokens == output);
  CHECK(decoded.num_accepted > 35);
}

TEST_CASE("a choice drafts from a sibling that is ahead of it") {
  const TinyModel model("llama");
  const SlotStart behind = start_for(0, {.temperature = 5}, model.prompt(10), 60, 3);
  SlotStart ahead = start_for(1, {.temperature = 5}, model.prompt(10), 60, 3);
  ahead.prediction = std::make_shared<Text>(decode(model, {behind})[0].tokens);
  CHECK(decode(model, {behind, ahead}, lookup_drafting({}))[0].num_accepted > 35);
}

}  // namespace troupe::test
