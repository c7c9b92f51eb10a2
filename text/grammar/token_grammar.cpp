#include "text/grammar/token_grammar.hpp"

#include <algorithm>
#include <limits>
#include <list>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "core/token_mask.hpp"
#include "text/grammar/automaton.hpp"
#include "text/grammar/error.hpp"
#include "text/grammar/forced_text.hpp"

namespace troupe::grammar {
namespace {

using State = Automaton::State;

// Masks are made on the worker's thread, so a choice that took its time would stall all others.
// It earns work with each token. What it leaves over is saved for all the choices of its grammar:
// with savings of their own, a request's n choices could stall a step n times as long.
// Each token also refills the reserve, which must cover what is spent from savings beyond a first
// part. That part is the grammar's own, so others cannot take what an ordinary one needs.
constexpr std::int64_t work_per_token = 50'000;
constexpr std::int64_t max_saved_work = 2'000'000;
constexpr std::int64_t own_saved_work = 250'000;
/// For all the looks ahead of a choice's drafts between two of its tokens. None of it is saved up.
/// The states that it makes are mostly needed a step later.
constexpr std::int64_t look_work_per_token = 10'000;

/// What the choices of one grammar have learnt, and where each is. Replicas share it.
class Memo {
 public:
  struct Cursor {
    State state = Automaton::dead;  ///< Dead until its first work.
    std::int64_t work = work_per_token;
    std::int64_t look_work = 0;
    bool has_tokens = false;
  };
  using Handle = std::list<Cursor>::iterator;

  Memo(std::shared_ptr<const Network> network, std::shared_ptr<const TokenIndex> tokens,
       std::shared_ptr<WorkReserve> reserve, std::size_t max_growth_bytes)
      : network_(std::move(network)),
        tokens_(std::move(tokens)),
        reserve_(std::move(reserve)),
        max_growth_bytes_(max_growth_bytes),
        automaton_(*network_, tokens_->plain_characters()) {}

  /// It does no work: choices that failed here, one by one, would each renew the savings.
  Handle open() {
    const std::lock_guard lock(mutex_);
    if (cursors_.empty()) saved_work_ = max_saved_work;
    reserve_->open_choice();
    return cursors_.emplace(cursors_.end());
  }

  void close(Handle cursor) {
    const std::lock_guard lock(mutex_);
    cursors_.erase(cursor);
    reserve_->close_choice();
  }

  void fill_mask(Cursor& cursor, std::span<std::uint32_t> mask) {
    const std::lock_guard lock(mutex_);
    work_for(cursor, [&] {
      const State state =
          automaton_.near_sighted(cursor.state, tokens_->tokenizer().max_token_bytes());
      if (const auto known = masks_.find(state); known != masks_.end()) {
        std::ranges::fill(mask, 0);
        for (const auto [index, bits] : known->second) mask[index] = bits;
      } else {
        tokens_->fill_mask(automaton_, state, mask);
        allow_markers(state, mask);
        remember(state, mask);
      }
      if (network_->opening && !cursor.has_tokens) allow(mask, network_->opening->token);
    });
    forget_if_grown();  // Or every grammar in a step would hold its excess at once.
  }

  void advance(Cursor& cursor, TokenId token) {
    const std::lock_guard lock(mutex_);
    saved_work_ = std::min(saved_work_ + cursor.work, max_saved_work);
    cursor.work = work_per_token;
    cursor.look_work = look_work_per_token;
    reserve_->add(work_per_token);
    work_for(cursor, [&] {
      const std::optional<Opening>& opening = network_->opening;
      const State state = opening && !cursor.has_tokens && token == opening->token
                              ? automaton_.start(opening->next)
                              : after(cursor.state, token);
      if (state == Automaton::dead)
        throw GrammarError(fmt::format("token {} does not continue the text", token));
      cursor.state = state;
      cursor.has_tokens = true;
    });
  }

  bool is_complete(Cursor& cursor) {
    const std::lock_guard lock(mutex_);
    if (cursor.state == Automaton::dead) work_for(cursor, [] {});
    return automaton_.is_complete(cursor.state);
  }

  std::optional<std::vector<TokenId>> forced_after(Cursor& cursor,
                                                   std::span<const TokenId> tokens) {
    const std::lock_guard lock(mutex_);
    if (!cursor.has_tokens) return std::nullopt;
    automaton_.set_work(cursor.look_work);
    State state = cursor.state;
    try {
      for (const TokenId token : tokens) state = after(state, token);
    } catch (const OutOfWork&) {
      state = Automaton::dead;
    }
    const std::string text = state == Automaton::dead ? "" : forced_text(automaton_, state);
    cursor.look_work = std::max<std::int64_t>(0, automaton_.work());
    if (state == Automaton::dead) return std::nullopt;
    return usual_tokens(*tokens_, text);
  }

 private:
  /// One of a mask's words that is not zero. Most masks have few.
  struct Word {
    std::uint32_t index;
    std::uint32_t bits;
  };

  std::size_t size_bytes() const { return automaton_.size_bytes() + mask_bytes_; }

  State after(State state, TokenId token) {
    const Tokenizer& tokenizer = tokens_->tokenizer();
    const std::string_view bytes = tokenizer.token_bytes(token);
    const bool is_text =
        !tokenizer.is_special(token) || automaton_.is_free(state) ||
        (automaton_.is_at_marker(state) && std::ranges::count(network_->marker_tokens, token) > 0);
    if (bytes.empty() || !is_text) return Automaton::dead;
    for (const char byte : bytes) state = automaton_.next(state, static_cast<std::uint8_t>(byte));
    return state;
  }

  void allow_markers(State state, std::span<std::uint32_t> mask) {
    for (const TokenId token : network_->marker_tokens) {
      if (after(state, token) != Automaton::dead) allow(mask, token);
    }
  }

  template <class Action>
  void work_for(Cursor& cursor, Action action) {
    forget_if_grown();
    const std::int64_t savings = std::min(saved_work_, own_savings() + reserve_->available());
    automaton_.set_work(cursor.work + savings);
    try {
      if (cursor.state == Automaton::dead) cursor.state = start();
      action();
    } catch (const OutOfWork&) {
      const bool is_reserve_short = savings < saved_work_;
      spend_savings(savings);
      forget_if_grown();
      throw GrammarError(fmt::format(
          "too many alternatives are open at once: masks take more than the limit of "
          "{} steps a token{}",
          work_per_token,
          is_reserve_short ? ", and the reserve that all grammars share is spent" : ""));
    }
    const std::int64_t savings_left = std::min(savings, automaton_.work());
    spend_savings(savings - savings_left);
    cursor.work = automaton_.work() - savings_left;
  }

  std::int64_t own_savings() const {
    return std::max<std::int64_t>(0, saved_work_ - (max_saved_work - own_saved_work));
  }

  void spend_savings(std::int64_t work) {
    reserve_->add(std::min<std::int64_t>(0, own_savings() - work));
    saved_work_ -= work;
  }

  State start() {
    if (start_ == Automaton::dead) start_ = automaton_.start(network_->start);
    return start_;
  }

  void remember(State state, std::span<const std::uint32_t> mask) {
    std::vector<Word>& words = masks_[state];
    words.reserve(mask.size() - std::ranges::count(mask, 0));
    for (std::uint32_t index = 0; index < mask.size(); ++index) {
      if (mask[index] != 0) words.push_back({index, mask[index]});
    }
    mask_bytes_ += words.size() * sizeof(Word);
  }

  /// Keeps only the states that choices are in.
  void forget_if_grown() {
    if (size_bytes() <= kept_bytes_ + max_growth_bytes_) return;
    Automaton fresh(*network_, tokens_->plain_characters());
    fresh.set_work(std::numeric_limits<std::int64_t>::max());
    for (Cursor& cursor : cursors_) cursor.state = fresh.adopt(automaton_, cursor.state);
    automaton_ = std::move(fresh);
    start_ = Automaton::dead;
    masks_.clear();
    mask_bytes_ = 0;
    kept_bytes_ = size_bytes();
  }

  std::shared_ptr<const Network> network_;
  std::shared_ptr<const TokenIndex> tokens_;
  std::shared_ptr<WorkReserve> reserve_;
  std::size_t max_growth_bytes_;
  std::mutex mutex_;
  Automaton automaton_;
  State start_ = Automaton::dead;  ///< Dead until it is made.
  std::int64_t saved_work_ = max_saved_work;
  std::list<Cursor> cursors_;
  std::unordered_map<State, std::vector<Word>> masks_;
  std::size_t mask_bytes_ = 0;
  std::size_t kept_bytes_ = 0;
};

class TokenGrammarState final : public GrammarState {
 public:
  explicit TokenGrammarState(std::shared_ptr<Memo> memo)
      : memo_(std::move(memo)), cursor_(memo_->open()) {}
  TokenGrammarState(const TokenGrammarState&) = delete;
  TokenGrammarState& operator=(const TokenGrammarState&) = delete;
  ~TokenGrammarState() override { memo_->close(cursor_); }

  void fill_mask(std::span<std::uint32_t> mask) override { memo_->fill_mask(*cursor_, mask); }
  void advance(TokenId token) override { memo_->advance(*cursor_, token); }
  bool is_complete() const override { return memo_->is_complete(*cursor_); }
  std::optional<std::vector<TokenId>> forced_after(std::span<const TokenId> tokens) override {
    return memo_->forced_after(*cursor_, tokens);
  }

 private:
  std::shared_ptr<Memo> memo_;
  Memo::Handle cursor_;
};

class TokenGrammar final : public Grammar {
 public:
  explicit TokenGrammar(std::shared_ptr<Memo> memo) : memo_(std::move(memo)) {}

  std::unique_ptr<GrammarState> start() const override {
    return std::make_unique<TokenGrammarState>(memo_);
  }

 private:
  std::shared_ptr<Memo> memo_;
};

}  // namespace

std::shared_ptr<const Grammar> make_token_grammar(std::shared_ptr<const Network> network,
                                                  std::shared_ptr<const TokenIndex> tokens,
                                                  std::shared_ptr<WorkReserve> reserve,
                                                  std::size_t memo_bytes) {
  return std::make_shared<const TokenGrammar>(std::make_shared<Memo>(
      std::move(network), std::move(tokens), std::move(reserve), memo_bytes));
}

}  // namespace troupe::grammar
