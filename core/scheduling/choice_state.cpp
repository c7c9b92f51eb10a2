#include "core/scheduling/choice_state.hpp"

namespace troupe {
namespace {

bool reads_every_token(const std::optional<Pooling>& pooling) {
  return pooling && (pooling->task == PoolingTask::token_embed ||
                     pooling->task == PoolingTask::token_classify);
}

/// Without a prefix cache, requests must learn nothing of each other. A shared key starts with a
/// digit, so it cannot pass for one of these.
std::string draft_key_of(const AcceptedRequest& request, const SchedulerConfig& config) {
  if (config.enable_prefix_caching) return request.draft_key();
  return "request " + std::to_string(static_cast<std::uint64_t>(request.id));
}

}  // namespace

void RequestState::open(const AcceptedRequest& request, const SchedulerConfig& config,
                        std::uint64_t first_turn) {
  pooling = request.pooling;
  adapter = request.adapter;
  speculates = request.speculation;
  if (config.speculation) draft_key = draft_key_of(request, config);
  if (request.prompts.size() == 1) prediction = request.prediction;  // Each prompt would index it.
  const ChainOrigin origin{root_hash(request.prefix_key(), config.hash_seed), config.hash_seed,
                           request.id};
  for (const AcceptedPrompt& accepted : request.prompts) {
    PromptState& prompt = prompts.emplace_back(PromptState{accepted, origin, request.n > 1});
    if (!config.enable_prefix_caching) {
      // A chain of its own: a later wave still finds the blocks of its running siblings.
      prompt.origin.root = {static_cast<std::uint64_t>(request.id), prompts.size()};
    }
    const SamplingRules& rules = *accepted.rules;
    prompt.may_end_early =
        !pooling && (!rules.end_tokens.empty() || !request.stop.empty() || rules.grammar);
    prompt.is_whole = config.reads_prompts_whole || reads_every_token(pooling);
    if (rules.prompt_logprobs) prompt.scores = std::make_shared<std::vector<Logprobs>>();
  }
  num_live = request.num_choices();
  choices.resize(request.num_choices());
  for (int index = 0; ChoiceState & choice : choices) {
    choice.id = {request.id, index};
    choice.turn = {request.priority, first_turn + index};
    choice.request = this;
    choice.prompt = &prompts[index / request.n];
    choice.is_first_sample = index % request.n == 0;
    choice.seed = request.seed + index++;
  }
}

}  // namespace troupe
