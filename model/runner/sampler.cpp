#include "model/runner/sampler.hpp"

#include <algorithm>
#include <array>
#include <exception>
#include <limits>
#include <map>

#include <fmt/core.h>
#include <xxhash.h>

#include "core/support/check.hpp"
#include "core/token_mask.hpp"

namespace troupe {
namespace {

bool has_penalties(const SamplingRules& rules) {
  return rules.repetition_penalty != 1 || rules.presence_penalty != 0 ||
         rules.frequency_penalty != 0;
}

bool is_empty(std::span<const std::uint32_t> mask) {
  return std::ranges::all_of(mask, [](std::uint32_t word) { return word == 0; });
}

std::size_t longest_bad_word(const SamplingRules& rules) {
  std::size_t longest = 0;
  for (const std::vector<TokenId>& word : rules.bad_words) longest = std::max(longest, word.size());
  return longest;
}

}  // namespace

template <class Action>
void Sampler::Choice::guard_grammar(Action action) {
  try {
    action();
  } catch (const std::exception& error) {
    give_up(error.what());
  }
}

/// An end token is no part of the text. With two steps in flight, one more draw follows it.
void Sampler::Choice::follow(TokenId token) {
  tail.push(token);
  if (thinking) thinking->note(token);
  if (!grammar || std::ranges::binary_search(rules->end_tokens, token)) return;
  guard_grammar([&] { grammar->advance(token); });
}

void Sampler::Choice::count(TokenId token) {
  ++num_outputs;
  follow(token);
  if (!has_penalties(*rules)) return;
  auto mark = std::ranges::lower_bound(marks, token, {}, &Mark::token);
  if (mark == marks.end() || mark->token != token) mark = marks.insert(mark, {token});
  ++mark->output_count;
}

void Sampler::Choice::give_up(std::string_view cause) {
  grammar.reset();
  dead_end = {DeadEnd::Kind::incomplete,
              fmt::format("the structured output cannot be completed: {}", cause)};
}

float draw_uniform(std::uint64_t seed, int num_outputs) {
  const std::array<std::uint64_t, 2> key{seed, static_cast<std::uint64_t>(num_outputs)};
  // 24 bits are exact in a float, so the result cannot round up to 1.
  return static_cast<float>(XXH64(key.data(), sizeof key, 0) >> 40) * 0x1p-24F;
}

Sampler::Sampler(int max_slots, int num_tokens, bool keeps_tokens)
    : num_tokens_(num_tokens), keeps_tokens_(keeps_tokens), choices_(max_slots) {
  tasks_.reserve(max_slots);
}

void Sampler::seat(const SlotStart& start) {
  TROUPE_CHECK(start.rules != nullptr && start.prompt != nullptr);
  Choice& choice = choices_[index_of(start.slot)];
  choice = {.rules = start.rules,
            .seed = start.seed,
            .num_outputs = static_cast<int>(start.output.size()),
            .max_tokens = start.max_tokens,
            .last_token = start.output.empty() ? -1 : start.output.back(),
            .tail = TokenTail(longest_bad_word(*start.rules))};
  mark_start(choice, start);
  build_mask(choice);
  if (const std::optional<ThinkingBudget>& budget = start.rules->thinking_budget) {
    TROUPE_CHECK(!budget->start.empty() && !budget->end.empty());
    choice.thinking.emplace(*budget);
    for (const TokenId token : *start.prompt) choice.thinking->note(token);
  }
  if (start.rules->grammar)
    choice.guard_grammar([&] { choice.grammar = start.rules->grammar->start(); });
  for (const TokenId token : start.output) choice.follow(token);
}

DrawnToken Sampler::accept(Slot slot, DrawnToken drawn) {
  Choice& choice = choices_[index_of(slot)];
  const TokenId token = drawn.token;
  choice.last_token = token;  // A step in flight may need an input, whatever it is.
  if (drawn.dead_end) {
    choice.dead_end = drawn.dead_end;
    choice.grammar.reset();
  }
  if (choice.dead_end) return {.token = token, .dead_end = choice.dead_end};
  choice.count(token);
  return drawn;
}

TokenId Sampler::last_token(Slot slot) const {
  const TokenId token = choices_[index_of(slot)].last_token;
  TROUPE_CHECK(token >= 0);
  return token;
}

bool Sampler::has_ended(Slot slot) const {
  const Choice& choice = choices_[index_of(slot)];
  return choice.dead_end || std::ranges::binary_search(choice.rules->end_tokens, choice.last_token);
}

int Sampler::tokens_left(Slot slot) const {
  const Choice& choice = choices_[index_of(slot)];
  return has_ended(slot) ? 0 : std::max(0, choice.max_tokens - choice.num_outputs);
}

void Sampler::clear_job() {
  listed_.clear();
  tasks_.clear();
  edits_.clear();
  masks_.clear();
}

void Sampler::add_task(const Draw& draw, int row) {
  add_draw(choices_[index_of(draw.slot)], row);
  if (keeps_tokens_) tasks_.back().keep_at = static_cast<std::int32_t>(draw.slot);
}

void Sampler::add_guess(Slot slot, std::span<const TokenId> guesses, int row) {
  const Choice& choice = choices_[index_of(slot)];
  Choice ahead{.rules = choice.rules,
               .seed = choice.seed,
               .num_outputs = choice.num_outputs,
               .marks = choice.marks,
               .mask = choice.mask,
               .tail = choice.tail,
               .thinking = choice.thinking};
  for (const TokenId token : guesses) ahead.count(token);
  add_draw(ahead, row);
  tasks_.back().num_top = tasks_.back().first_listed = -1;
}

void Sampler::add_draw(Choice& choice, int row) {
  TROUPE_CHECK(choice.rules != nullptr);
  const SamplingRules& rules = *choice.rules;
  SampleTask task{.row = row,
                  .num_top = rules.logprobs.value_or(-1),
                  .first_edit = static_cast<std::int32_t>(edits_.size()),
                  .repetition_penalty = rules.repetition_penalty,
                  .temperature = rules.temperature,
                  .min_p = rules.min_p,
                  .top_k = rules.top_k,
                  .top_p = rules.top_p,
                  .uniform = draw_uniform(choice.seed, choice.num_outputs),
                  .mode = rules.logprobs_mode};
  const std::optional<TokenId> forced = choice.thinking ? choice.thinking->forced() : std::nullopt;
  bool is_forced = false;
  if (choice.grammar || !choice.mask.empty() || forced) {
    task.mask = static_cast<std::int32_t>(masks_.size() / mask_words(num_tokens_));
    is_forced = add_mask(choice, forced);
  }
  if (!is_forced) add_edits(choice);
  task.num_edits = static_cast<std::int32_t>(edits_.size()) - task.first_edit;
  if (!rules.logprob_tokens.empty()) {
    task.num_top = static_cast<std::int32_t>(rules.logprob_tokens.size());
    task.first_listed = static_cast<std::int32_t>(listed_.size());
    listed_.insert(listed_.end(), rules.logprob_tokens.begin(), rules.logprob_tokens.end());
  }
  tasks_.push_back(task);
}

/// Nothing processes the logits of a prompt.
void Sampler::add_task(const Score& score, int row) {
  const bool wants_logits =
      score.mode == LogprobsMode::raw_logits || score.mode == LogprobsMode::processed_logits;
  tasks_.push_back({.row = row,
                    .forced = score.token,
                    .num_top = score.num_top,
                    .mode = wants_logits ? LogprobsMode::raw_logits : LogprobsMode::raw_logprobs});
}

SampleJob Sampler::job() const {
  return {tasks_, edits_, masks_, num_tokens_, listed_};
}

std::size_t Sampler::index_of(Slot slot) const {
  const auto index = static_cast<std::size_t>(slot);
  TROUPE_CHECK(index < choices_.size());
  return index;
}

void Sampler::mark_start(Choice& choice, const SlotStart& start) const {
  const SamplingRules& rules = *start.rules;
  std::map<TokenId, Mark> marks;
  for (const auto& [token, bias] : rules.logit_bias) marks[token].bias = bias;
  if (choice.num_outputs < rules.min_tokens && !rules.grammar) {  // Else its mask sees to them.
    for (const TokenId token : rules.end_tokens) marks[token].ends_choice = true;
  }
  if (rules.repetition_penalty != 1) {
    for (const TokenId token : *start.prompt) marks[token].in_prompt = true;
  }
  if (has_penalties(rules)) {
    for (const TokenId token : start.output) ++marks[token].output_count;
    // Room for every token still to come, so that `accept` does not allocate.
    choice.marks.reserve(marks.size() + std::clamp(start.max_tokens, 0, num_tokens_));
  }
  for (auto& [token, mark] : marks) {
    mark.token = token;
    if (is_token(token)) choice.marks.push_back(mark);
  }
}

void Sampler::build_mask(Choice& choice) const {
  const SamplingRules& rules = *choice.rules;
  if (rules.allowed_tokens.empty() && rules.bad_words.empty()) return;
  choice.mask.resize(mask_words(num_tokens_), rules.allowed_tokens.empty() ? ~0U : 0);
  for (TokenId past = num_tokens_; past % 32 != 0; ++past) forbid(choice.mask, past);
  for (const TokenId token : rules.allowed_tokens) {
    if (is_token(token)) allow(choice.mask, token);
  }
}

/// The end of reasoning overrides every rule but a grammar, which could not go on from it.
bool Sampler::add_mask(Choice& choice, std::optional<TokenId> forced) {
  masks_.resize(masks_.size() + mask_words(num_tokens_), choice.grammar ? 0 : ~0U);
  const auto mask = std::span(masks_).last(mask_words(num_tokens_));
  bool is_complete = false;
  if (choice.grammar) {
    choice.guard_grammar([&] {
      choice.grammar->fill_mask(mask);
      is_complete = choice.grammar->is_complete();
    });
  }
  if (choice.dead_end) return false;
  if (forced && is_token(*forced) && allows(mask, *forced)) {
    std::ranges::fill(mask, 0);
    allow(mask, *forced);
    return true;
  }
  if (choice.grammar) {
    narrow_grammar(choice, is_complete, mask);
  } else {
    narrow_free_text(choice, mask);
  }
  return false;
}

/// The choice's own mask, less the tokens that would finish a bad word.
std::span<const std::uint32_t> Sampler::allowed_now(const Choice& choice) {
  if (choice.rules->bad_words.empty()) return choice.mask;
  allowed_ = choice.mask;
  for (const std::span<const TokenId> word : choice.rules->bad_words) {
    TROUPE_CHECK(!word.empty());
    if (is_token(word.back()) && choice.tail.ends_with(word.first(word.size() - 1)))
      forbid(allowed_, word.back());
  }
  return allowed_;
}

void Sampler::narrow_free_text(Choice& choice, std::span<std::uint32_t> mask) {
  const SamplingRules& rules = *choice.rules;
  std::ranges::copy(allowed_now(choice), mask.begin());
  if (rules.bad_words.empty()) return;
  for (const TokenId token : rules.end_tokens) {
    if (choice.num_outputs < rules.min_tokens && is_token(token)) forbid(mask, token);
  }
  if (!is_empty(mask)) return;
  choice.dead_end = {DeadEnd::Kind::incomplete, "bad_words bans every token that may come next"};
}

/// End tokens come in once the text is complete, and before `min_tokens` only if nothing else can.
void Sampler::narrow_grammar(Choice& choice, bool is_complete, std::span<std::uint32_t> mask) {
  const SamplingRules& rules = *choice.rules;
  const std::span<const std::uint32_t> allowed = allowed_now(choice);
  for (std::size_t word = 0; word < allowed.size(); ++word) mask[word] &= allowed[word];
  for (const TokenId token : rules.end_tokens) forbid(mask, token);
  if (is_complete && (choice.num_outputs >= rules.min_tokens || is_empty(mask))) {
    for (const TokenId token : rules.end_tokens) {
      if (allowed.empty() || allows(allowed, token)) allow(mask, token);
    }
  }
  if (!is_empty(mask)) return;
  if (is_complete) {
    choice.dead_end = {DeadEnd::Kind::complete};
    choice.grammar.reset();
  } else {
    choice.give_up(fmt::format(
        "no token can continue the text, once allowed_token_ids{} and the stop tokens are applied",
        rules.bad_words.empty() ? "" : ", bad_words"));
  }
}

void Sampler::add_edits(const Choice& choice) {
  const SamplingRules& rules = *choice.rules;
  const bool may_end = choice.num_outputs >= rules.min_tokens;
  for (const Mark& mark : choice.marks) {
    const bool banned = mark.ends_choice && !may_end;
    const bool drawn = mark.output_count > 0;
    const float penalty =
        rules.presence_penalty + rules.frequency_penalty * static_cast<float>(mark.output_count);
    edits_.push_back({.token = mark.token,
                      .bias = banned ? -std::numeric_limits<float>::infinity() : mark.bias,
                      .penalty = drawn ? penalty : 0,
                      .repeated = drawn || mark.in_prompt});
  }
}

}  // namespace troupe
