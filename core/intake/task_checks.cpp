#include "core/intake/task_checks.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/error.hpp"

namespace troupe {
namespace {

std::string_view ability_for(PoolingTask task) {
  constexpr std::array abilities{"embed texts (/v1/embeddings)", "classify texts (/classify)",
                                 "embed tokens (/pooling)", "classify tokens (/pooling)"};
  return abilities[static_cast<std::size_t>(task)];
}

void check_dimensions(int dimensions, PoolingTask task, const PoolingOffer& offer) {
  const auto refuse = [&](const std::string& rule) {
    throw RequestError("dimensions", fmt::format("dimensions is {}, but {}", dimensions, rule));
  };
  if (task != PoolingTask::embed && task != PoolingTask::token_embed)
    refuse("only an embedding can be shortened");
  if (dimensions == offer.width) return;
  if (!offer.is_matryoshka)
    refuse(fmt::format("this model is not Matryoshka, so it gives only {}", offer.width));
  if (dimensions < 1 || dimensions > offer.width)
    refuse(fmt::format("it must be from 1 to {}", offer.width));
  if (!offer.dimensions.empty() && std::ranges::count(offer.dimensions, dimensions) == 0)
    refuse(fmt::format("this model gives only {}", fmt::join(offer.dimensions, ", ")));
}

}  // namespace

void validate_task(const Request& request, const std::optional<PoolingOffer>& offer) {
  const std::optional<Pooling>& wanted = request.pooling;
  if (!offer) {
    if (!wanted) return;
    throw RequestError("model",
                       fmt::format("this model generates text, and cannot {}; see --convert",
                                   ability_for(wanted->task)));
  }
  if (!wanted || std::ranges::count(offer->tasks, wanted->task) == 0) {
    throw RequestError(
        "model", fmt::format("this model can {}, but cannot {}", ability_for(offer->tasks.front()),
                             wanted ? ability_for(wanted->task) : "generate text"));
  }
  if (request.n != 1)
    throw RequestError("n", fmt::format("n must be 1 with pooling, got {}", request.n));
  if (request.prompt_logprobs || request.structured_output)
    throw RequestError("pooling", "pooling gives no logprobs and no structured output");
  if (wanted->dimensions) check_dimensions(*wanted->dimensions, wanted->task, *offer);
}

}  // namespace troupe
