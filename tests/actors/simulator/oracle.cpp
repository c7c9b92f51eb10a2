#include "tests/actors/simulator/oracle.hpp"

#include <algorithm>
#include <cmath>

#include "model/runner/sampler.hpp"
#include "tests/actors/expect.hpp"

namespace troupe::test {
namespace {

constexpr std::string_view pattern_head = "[a-z]{";

/// Appends a token's text, and cuts it at the stop string that ends first, or the longest of those.
bool append_until_stop(std::string& text, std::string_view piece, const Request& request) {
  for (const char letter : piece) {
    text += letter;
    std::size_t longest = 0;
    for (const std::string& stop : request.stop) {
      if (text.ends_with(stop)) longest = std::max(longest, stop.size());
    }
    if (longest == 0) continue;
    if (!request.include_stop_str_in_output) text.resize(text.size() - longest);
    return true;
  }
  return false;
}

std::uint64_t adapter_of(const Request& request) {
  return request.adapter ? request.adapter->id : 0;
}

std::vector<float> pooled_alone(const std::vector<TokenId>& prompt, const Request& request,
                                Summary summary) {
  const bool is_each = is_by_token(request.pooling->task);
  std::vector<float> values;
  std::uint64_t digest = adapter_of(request);
  for (int end = 1; end <= std::ssize(prompt); ++end) {
    digest = digest_after(digest, prompt[end - 1]);
    if (!is_each && end < std::ssize(prompt)) continue;
    const int first = !is_each && summary == Summary::mean ? 0 : end - 1;
    for (const float value : scripted_vector(first, end, digest)) values.push_back(value);
  }
  return values;
}

/// See ScriptedDevice::sample.
std::int64_t tilt_after(std::span<const TokenId> context, std::span<const TokenId> output,
                        const Request& request) {
  std::int64_t tilt =
      static_cast<std::int64_t>(adapter_of(request)) + std::lround(4 * request.min_p.value_or(0));
  for (const auto& [token, bias] : request.logit_bias) tilt += (token + 1) * std::lround(2 * bias);
  for (TokenId token = 0; token <= xyz_token; ++token) {
    if (const auto count = static_cast<double>(std::ranges::count(output, token)); count > 0) {
      tilt -= (token + 1) *
              std::lround(2 * (request.presence_penalty + count * request.frequency_penalty));
    }
    if (request.repetition_penalty && std::ranges::count(context, token) > 0) tilt += token + 1;
  }
  return tilt;
}

void check_logprobs(const Client::Choice& choice, std::size_t prompt_size) {
  std::vector<float> expected;
  expected.reserve(choice.tokens.size());
  for (std::size_t count = 0; count < choice.tokens.size(); ++count)
    expected.push_back(-static_cast<float>(prompt_size + count));
  EXPECT_EQUAL(choice.logprobs, expected);
}

void check_prompt_logprobs(const std::vector<Logprobs>& scores,
                           const std::vector<TokenId>& prompt) {
  EXPECT_EQUAL(scores.size(), prompt.size() - 1);
  for (std::size_t position = 1; const Logprobs& score : scores) {
    EXPECT_EQUAL(score.chosen.token, prompt[position]);
    EXPECT_EQUAL(score.chosen.logprob, -static_cast<float>(position++));
  }
}

void check_choice(const Client::Choice& choice, const RigOptions& options, const Request& request,
                  int index) {
  const FinishReason reason = choice.finish_reason.value_or(FinishReason::error);
  // An engine that stops gives no last output.
  const bool is_own_end = choice.finish_reason && reason != FinishReason::abort;
  const ExpectedChoice expected =
      is_own_end ? run_alone(options, request, index)
                 : run_alone(options, request, index, static_cast<int>(choice.tokens.size()));
  EXPECT_EQUAL(choice.tokens, expected.tokens);
  TROUPE_CHECK(is_own_end ? reason == expected.finish_reason : !expected.finish_reason);
  if (choice.finish_reason) {
    EXPECT_EQUAL(choice.text, expected.text);
  } else {
    TROUPE_CHECK(expected.text.starts_with(choice.text));
  }
  EXPECT_EQUAL(choice.pooled ? choice.pooled->values : std::vector<float>(), expected.pooled);
  if (request.logprobs) check_logprobs(choice, prompt_of(request, index).size());
  if (expected.failure == Hazard::overflow_in_scoring) TROUPE_CHECK(!choice.prompt_logprobs);
  if (!request.prompt_logprobs || (choice.tokens.empty() && !is_completed(reason))) return;
  TROUPE_CHECK(choice.prompt_logprobs != nullptr);
  check_prompt_logprobs(*choice.prompt_logprobs, prompt_of(request, index));
}

struct Start {
  int replica;
  std::int64_t priority;
  TimePoint queued;
  std::size_t request;
  int index;
  TimePoint scheduled;
  const Timeline* timeline;
  const std::string* salt;
  bool has_stop_string;       ///< The scheduler went on with it, unrecorded, until it was told.
  const std::string* tenant;  ///< Null unless the policy is fair.
  std::vector<TokenId> first_block;  ///< Of its prompt and output; empty if they do not fill one.

  /// Whether it may have been reading its prompt then, or recomputing after a preemption. Times
  /// after its first token follow the detokenizer, so they do not say when the scheduler did that.
  bool may_catch_up_at(TimePoint time) const {
    if (scheduled > time) return false;
    if (timeline->finished < time) return has_stop_string;
    return timeline->first_token.value_or(time) >= time || timeline->num_preemptions > 0;
  }

  /// Of two requests that were queued at one time, neither is known to be first.
  bool is_ahead_of(const Start& other) const {
    if (request == other.request) return index < other.index;
    return replica == other.replica &&
           std::tie(priority, queued) < std::tie(other.priority, other.queued);
  }
};

/// Whether `held`, or an earlier choice of its request, had a prompt to wait for at that time.
bool awaits_a_prompt(const Start& held, TimePoint time, const std::vector<Start>& starts,
                     const RigOptions& options) {
  const auto is_awaited = [&](const Start& other) {
    const auto shares_a_block = [&](const Start& waiter) {
      return waiter.request == held.request && waiter.index <= held.index &&
             !waiter.is_ahead_of(other) && *waiter.salt == *other.salt &&
             !other.first_block.empty() && waiter.first_block == other.first_block;
    };
    // A snapshot is awaited until its step lands, which may be one that only decodes.
    const bool may_save = options.layers.state_heads > 0 && other.scheduled <= time;
    if (other.replica != held.replica || !(may_save || other.may_catch_up_at(time))) return false;
    return other.request == held.request ||
           (options.enable_prefix_caching && std::ranges::any_of(starts, shares_a_block));
  };
  return std::ranges::any_of(starts, is_awaited);
}

}  // namespace

std::string spell(const std::vector<TokenId>& tokens) {
  std::string text;
  for (const TokenId token : tokens) {
    if (token < num_letters) text += static_cast<char>('a' + token);
    if (token >= num_letters) text += token == end_token ? "<end>" : "xyz";
  }
  return text;
}

StructuredOutput letter_pattern(int length) {
  return {.kind = StructuredOutput::Kind::regex,
          .source = fmt::format("{}{}}}", pattern_head, length)};
}

std::vector<TokenId> prompt_of(const Request& request, int choice) {
  const auto& tokens = std::get<std::vector<TokenId>>(request.prompts[choice / request.n].content);
  const int size = static_cast<int>(tokens.size());
  return {tokens.end() - std::min(size, request.truncate_prompt_tokens.value_or(size)),
          tokens.end()};
}

bool is_too_long(const Request& request, const RigOptions& options) {
  const int context = context_of(options);
  for (int prompt = 0; prompt < std::ssize(request.prompts); ++prompt) {
    const auto length = std::ssize(prompt_of(request, prompt * request.n));
    if (length + std::min(*request.max_tokens, 1) > context) return true;
  }
  return *request.max_tokens > context;
}

ExpectedChoice run_alone(const RigOptions& options, const Request& request, int choice, int limit) {
  const auto& pattern = request.structured_output;
  const int pattern_length = pattern ? std::stoi(pattern->source.substr(pattern_head.size())) : -1;
  std::vector<TokenId> context = prompt_of(request, choice);
  ExpectedChoice result;
  const auto failed = [&](Hazard failure) {
    return ExpectedChoice{result.tokens, result.text, FinishReason::error, failure};
  };
  const bool scores_fail =
      request.prompt_logprobs &&
      overflows(std::span(context).first(context.size() - 1), options.fatal_run);
  for (int count = 0; count < limit && !result.finish_reason; ++count) {
    if (scores_fail) return failed(Hazard::overflow_in_scoring);
    if (request.pooling && overflows(context, options.fatal_run)) return failed(Hazard::overflow);
    if (request.pooling) {
      return {.finish_reason = FinishReason::stop,
              .pooled = pooled_alone(context, request, *options.pooling)};
    }
    if (*request.max_tokens == 0) return {.finish_reason = FinishReason::length};
    if (overflows(context, options.fatal_run)) return failed(Hazard::overflow);
    if (request.allowed_token_ids && count + 3 > pattern_length)
      return failed(Hazard::stuck_grammar);
    if (count == pattern_length) return {result.tokens, result.text, FinishReason::stop};
    const TokenId token =
        options.script(context, tilted(draw_uniform(*request.seed + choice, count),
                                       tilt_after(context, result.tokens, request)));
    context.push_back(token);
    result.tokens.push_back(token);
    const bool is_end = (token == end_token && !request.ignore_eos) ||
                        std::ranges::count(request.stop_token_ids, token) > 0;
    const bool is_shown = !is_end || request.include_stop_str_in_output;
    if (count + 1 == *request.max_tokens) result.finish_reason = FinishReason::length;
    if (append_until_stop(result.text, is_shown ? spell({token}) : "", request) || is_end)
      result.finish_reason = FinishReason::stop;
  }
  return result;
}

void check_outputs(const Client& client, const Request& request, const RigOptions& options) {
  TROUPE_CHECK(!is_too_long(request, options));
  EXPECT_EQUAL(client.choices.size(), request.prompts.size() * request.n);
  TROUPE_CHECK(std::ranges::is_sorted(client.first_seen));
  Request fitted = request;
  for (int index = 0; const Client::Choice& choice : client.choices) {
    const auto room = context_of(options) - std::ssize(prompt_of(request, index));
    fitted.max_tokens = std::min(*request.max_tokens, static_cast<int>(room));
    check_choice(choice, options, fitted, index++);
  }
  // No two requests have the same salt.
  if (!options.enable_prefix_caching || options.pooling == Summary::mean ||
      (!request.cache_salt.empty() && request.prompts.size() == 1))
    EXPECT_EQUAL(client.record->cached_tokens, 0);
}

void check_turns(const std::vector<const Client*>& clients, const std::vector<Request>& requests,
                 const RigOptions& options, HazardCounts& hazards) {
  std::vector<Start> starts;
  for (std::size_t i = 0; i < clients.size(); ++i) {
    if (!clients[i]->record) continue;
    for (const ChoiceRecord& choice : clients[i]->record->choices) {
      if (!choice.timeline.scheduled) continue;
      std::vector<TokenId> tokens = prompt_of(requests[i], choice.index);
      const Client::Choice& seen = clients[i]->choices[choice.index];
      tokens.insert(tokens.end(), seen.tokens.begin(), seen.tokens.end());
      tokens.resize(std::ssize(tokens) < options.block_size ? 0 : options.block_size);
      starts.push_back({clients[i]->record->engine, requests[i].priority, *choice.timeline.queued,
                        i, choice.index, *choice.timeline.scheduled, &choice.timeline,
                        &requests[i].cache_salt,
                        std::holds_alternative<std::string>(seen.stop_reason),
                        options.policy == SchedulingPolicy::fair ? &requests[i].tenant : nullptr,
                        std::move(tokens)});
    }
  }
  const auto is_large = [&](const Start& start) {
    return requests[start.request].num_choices() > std::clamp(options.max_num_seqs / 2, 1, 16);
  };
  for (const Start& behind : starts) {
    bool overtakes = false;
    bool passes_adapter = false;
    for (const Start& ahead : starts) {
      if (!ahead.is_ahead_of(behind) || ahead.scheduled <= behind.scheduled ||
          behind.scheduled <= ahead.queued)
        continue;
      TROUPE_CHECK(ahead.request != behind.request);
      // Under fair, only a tenant's requests that hold no slot yet are sure of their order.
      if (ahead.tenant != nullptr && (*ahead.tenant != *behind.tenant || ahead.index > 0)) continue;
      if (ahead.tenant != nullptr && is_large(ahead) && !is_large(behind)) continue;
      const AdapterPtr& adapter = requests[ahead.request].adapter;
      const bool has_prompt = awaits_a_prompt(ahead, behind.scheduled, starts, options);
      TROUPE_CHECK(has_prompt || (adapter && adapter != requests[behind.request].adapter));
      (has_prompt ? overtakes : passes_adapter) = true;
    }
    hazards.add(Hazard::overtaking, overtakes);
    hazards.add(Hazard::deferral, passes_adapter);
  }
}

void check_gauges(const MetricsSnapshot& snapshot, const RigOptions& options) {
  for (int replica = 0; replica < options.num_replicas; ++replica) {
    const std::pair<std::string, std::string> engine{"engine", std::to_string(replica)};
    const auto value = [&](std::string_view name) { return snapshot.total(name, {engine}).value; };
    const double running = value("vllm:num_requests_running");
    const double waiting = value("vllm:num_requests_waiting");
    TROUPE_CHECK(value("vllm:num_requests_preempted") <= waiting);
    TROUPE_CHECK(running <= options.max_num_seqs);
    TROUPE_CHECK(running == 0 || value("vllm:kv_cache_usage_perc") > 0);
    TROUPE_CHECK(value("troupe_requests_in_flight") <= running + waiting);
    EXPECT_EQUAL(value("troupe_choices_waiting"), waiting);
    EXPECT_EQUAL(value("vllm:num_requests_waiting_by_reason"), waiting);
    EXPECT_EQUAL(value("troupe_kv_blocks"), options.num_blocks);
  }
}

}  // namespace troupe::test
