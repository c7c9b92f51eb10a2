#include "core/support/check.hpp"

#include <stdexcept>

#include <fmt/core.h>

namespace troupe {

void fail_check(const char* condition, const char* file, int line) {
  throw std::logic_error(fmt::format("broken invariant at {}:{}: {}", file, line, condition));
}

}  // namespace troupe
