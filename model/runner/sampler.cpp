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
void Sampler::Choice::advance_grammar(TokenId token) {
  if (!grammar || std::ranges::binary_search(rules->end_tokens, token)) return;
  guard_grammar([&] { grammar->advance(token); });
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

Sampler::Sampler(int max_slots, int num_tokens) : num_tokens_(num_tokens), choices_(max_slots) {
  tasks_.reserve(max_slots);
}

void Sampler::seat(const SlotStart& start) {
  TROUPE_CHECK(start.rules != nullptr && start.prompt != nullptr);
  Choice& choice = choices_[index_of(start.slot)];
  choice = {.rules = start.rules,
            .seed = start.seed,
            .num_outputs = static_cast<int>(start.output.size()),
            .last_token = start.output.empty() ? -1 : start.output.back()};
  mark_start(choice, start);
  build_mask(choice);
  if (!start.rules->grammar) return;
  choice.guard_grammar([&] { choice.grammar = start.rules->grammar->start(); });
  for (const TokenId token : start.output) choice.advance_grammar(token);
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
  ++choice.num_outputs;
  choice.advance_grammar(token);
  if (!has_penalties(*choice.rules)) return drawn;
  auto mark = std::ranges::lower_bound(choice.marks, token, {}, &Mark::token);
  if (mark == choice.marks.end() || mark->token != token) mark = choice.marks.insert(mark, {token});
  ++mark->output_count;
  return drawn;
}

TokenId Sampler::last_token(Slot slot) const {
  const TokenId token = choices_[index_of(slot)].last_token;
  TROUPE_CHECK(token >= 0);
  return token;
}

void Sampler::clear_job() {
  tasks_.clear();
  edits_.clear();
  masks_.clear();
}

void Sampler::add_task(const Draw& draw, int row) {
  Choice& choice = choices_[index_of(draw.slot)];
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
                  .uniform = draw_uniform(choice.seed, choice.num_outputs)};
  add_edits(choice);
  task.num_edits = static_cast<std::int32_t>(edits_.size()) - task.first_edit;
  if (rules.grammar || !choice.mask.empty())
    task.mask = static_cast<std::int32_t>(masks_.size() / mask_words(num_tokens_));
  if (rules.grammar) {
    add_grammar_mask(choice);
  } else {
    masks_.insert(masks_.end(), choice.mask.begin(), choice.mask.end());
  }
  tasks_.push_back(task);
}

void Sampler::add_task(const Score& score, int row) {
  tasks_.push_back({.row = row, .forced = score.token, .num_top = score.num_top});
}

SampleJob Sampler::job() const {
  return {tasks_, edits_, masks_, num_tokens_};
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
  if (choice.rules->allowed_tokens.empty()) return;
  choice.mask.resize(mask_words(num_tokens_));
  for (const TokenId token : choice.rules->allowed_tokens) {
    if (is_token(token)) allow(choice.mask, token);
  }
}

/// End tokens come in once the text is complete, and before `min_tokens` only if nothing else can.
void Sampler::add_grammar_mask(Choice& choice) {
  const SamplingRules& rules = *choice.rules;
  masks_.resize(masks_.size() + mask_words(num_tokens_));
  if (choice.dead_end) return;
  const auto mask = std::span(masks_).last(mask_words(num_tokens_));
  bool is_complete = false;
  choice.guard_grammar([&] {
    choice.grammar->fill_mask(mask);
    is_complete = choice.grammar->is_complete();
  });
  if (choice.dead_end) return;
  for (std::size_t word = 0; word < choice.mask.size(); ++word) mask[word] &= choice.mask[word];
  for (const TokenId token : rules.end_tokens) forbid(mask, token);
  if (is_complete && (choice.num_outputs >= rules.min_tokens || is_empty(mask))) {
    for (const TokenId token : rules.end_tokens) {
      if (choice.mask.empty() || allows(choice.mask, token)) allow(mask, token);
    }
  }
  if (!is_empty(mask)) return;
  if (is_complete) {
    choice.dead_end = {DeadEnd::Kind::complete};
    choice.grammar.reset();
  } else {
    choice.give_up(
        "no token can continue the text, once allowed_token_ids and the stop tokens are applied");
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
