// Names for replies and tool calls.
#pragma once

#include <string>

namespace troupe {

/// 32 hexadecimal digits.
std::string random_request_id();

/// Nine letters and digits, since Mistral's templates refuse a call that comes back with any other.
std::string random_call_id();

}  // namespace troupe
