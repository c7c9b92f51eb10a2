#include "actors/failure.hpp"

#include <caf/error.hpp>
#include <caf/scheduled_actor.hpp>
#include <caf/sec.hpp>
#include <fmt/core.h>

namespace troupe {

caf::error failure(const std::string& cause) {
  return caf::make_error(caf::sec::runtime_error, cause);
}

std::string cause_of(const caf::error& reason) {
  if (reason && reason.context().match_elements<std::string>())
    return reason.context().get_as<std::string>(0);
  return "an actor exited with " + caf::to_string(reason);
}

void exit_on_exception(caf::scheduled_actor& actor, Role role) {
  actor.set_exception_handler([role](const std::exception_ptr& exception) {
    try {
      std::rethrow_exception(exception);
    } catch (const std::exception& error) {
      return failure(fmt::format("the {} failed: {}", name_of(role), error.what()));
    } catch (...) {
      return failure(fmt::format("the {} failed", name_of(role)));
    }
  });
}

}  // namespace troupe
