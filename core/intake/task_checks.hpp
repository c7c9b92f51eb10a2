// Whether a request asks for something that the served model can do.
#pragma once

#include <optional>

#include "core/pooling.hpp"
#include "core/request.hpp"

namespace troupe {

/// `offer` is unset for a model that generates. Throws RequestError.
void validate_task(const Request& request, const std::optional<PoolingOffer>& offer);

}  // namespace troupe
