// A preparer: does intake's slow work, rendering templates, tokenizing and compiling grammars.
#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <spdlog/spdlog.h>

#include "actors/failure.hpp"
#include "actors/refusal.hpp"
#include "actors/spawn.hpp"
#include "core/support/working_memory.hpp"
#include "text/grammar/compiler.hpp"
#include "text/prompt_tail.hpp"
#include "text/text_rules.hpp"

namespace troupe {
namespace {

class Preparer : public PreparerActor::base {
 public:
  Preparer(caf::actor_config& config, const EngineParts& parts, PreparerLane lane,
           std::shared_ptr<GrammarCompiler> grammars)
      : PreparerActor::base(config),
        encoder_(parts.encoder),
        policy_(parts.policy),
        max_queue_time_(parts.scheduler.max_queue_time),
        max_working_bytes_(parts.max_working_bytes),
        lane_(lane),
        grammars_(std::move(grammars)) {
    exit_on_exception(*this, Role::preparer);
  }

  behavior_type make_behavior() override {
    return {
        [this](const message::Submit& submit) { return prepare(submit); },
        [this](const message::Tokenize& tokenize) {
          try {
            tokenize.requester->accept({tokens_of(*tokenize.prompt)});
            tokenize.requester->finish({});
          } catch (const std::exception&) {
            tokenize.requester->reject(refusal_for(std::current_exception()));
          }
          return message::Prepared{};
        },
    };
  }

 private:
  std::shared_ptr<const std::vector<TokenId>> tokens_of(const Prompt& prompt) const {
    const WorkingMemory memory(max_working_bytes_);
    return std::make_shared<const std::vector<TokenId>>(encoder_->encode(prompt));
  }

  /// It moves from the request only if it accepts or refuses it.
  message::Prepared prepare(const message::Submit& submit) const {
    Request& request = *submit.request;
    try {
      const WorkingMemory memory(max_working_bytes_);
      if (!submit.is_cancelled) require_in_time(clock().now() - submit.queued, max_queue_time_);
      const auto encode = [this](const Prompt& prompt, PromptRoom room) {
        return encoder_->encode_within(prompt, room);
      };
      encode_prompts(request, encode, policy_);
      settle_reasoning(request, encoder_->tokenizer);
      TextRules rules = encode_text_rules(request, encoder_->tokenizer, policy_);
      if (const auto& output = request.structured_output; output && !submit.is_cancelled) {
        const ReplyFormat* format = request.reply_format.get();
        rules.grammar = lane_ == PreparerLane::slow_grammars
                            ? grammars_->compile(*output, format)
                            : grammars_->compile_if_quick(*output, format);
        if (!rules.grammar) return {.is_slow = true};
      }
      auto stops = std::make_shared<const StopStrings>(request.stop);
      return {std::make_shared<const AcceptedRequest>(
                  accept(submit.id, std::move(request), policy_, std::move(rules))),
              std::move(stops)};
    } catch (const std::exception&) {
      return {.error = refusal_for(std::current_exception())};
    }
  }

  std::shared_ptr<const PromptEncoder> encoder_;
  RequestPolicy policy_;
  std::optional<Duration> max_queue_time_;
  std::int64_t max_working_bytes_;
  PreparerLane lane_;
  std::shared_ptr<GrammarCompiler> grammars_;
};

/// What grammars keep shrinks with the working memory.
GrammarLimits grammar_limits(const EngineParts& parts) {
  const auto working_bytes = static_cast<std::size_t>(parts.max_working_bytes);
  GrammarLimits limits{.max_nesting = parts.policy.limits.max_nesting};
  limits.max_live_bytes = std::min(limits.max_live_bytes, working_bytes / 2);
  limits.memo_bytes = std::min(limits.memo_bytes, working_bytes / 32);
  limits.max_cached = std::min(limits.max_cached, working_bytes / (4 << 20));
  return limits;
}

}  // namespace

std::vector<PreparerActor> spawn_preparers(caf::actor_system& system, const EngineParts& parts) {
  const auto grammars = std::make_shared<GrammarCompiler>(
      std::shared_ptr<const Tokenizer>(parts.encoder, &parts.encoder->tokenizer),
      parts.policy.num_tokens, grammar_limits(parts),
      [](std::string_view message) { spdlog::warn("{}", message); });
  std::vector<PreparerActor> preparers(num_preparers);
  for (int lane = 0; lane < num_preparers; ++lane)
    preparers[lane] = system.spawn<Preparer>(parts, static_cast<PreparerLane>(lane), grammars);
  return preparers;
}

}  // namespace troupe
