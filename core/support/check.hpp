// Invariant checks that stay on in production.
#pragma once

namespace troupe {

/// Throws std::logic_error. In an actor that fails the requests in flight and ends the engine.
[[noreturn]] void fail_check(const char* condition, const char* file, int line);

}  // namespace troupe

#define TROUPE_CHECK(condition) \
  ((condition) ? static_cast<void>(0) : ::troupe::fail_check(#condition, __FILE__, __LINE__))
