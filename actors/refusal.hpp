// What a sender is told when the preparing of its request throws.
#pragma once

#include <exception>

#include "core/error.hpp"

namespace troupe {

/// Logs the cause, unless the request broke a rule or a limit. Throws a broken invariant again,
/// since that is no fault of one request.
RequestError refusal_for(const std::exception_ptr& exception);

}  // namespace troupe
