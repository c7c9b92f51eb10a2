// How the cause of an actor's death travels along its links.
#pragma once

#include <string>

#include <caf/fwd.hpp>

#include "actors/role.hpp"

namespace troupe {

/// The exit reason that carries `cause`, and the cause that an exit reason carries.
caf::error failure(const std::string& cause);
std::string cause_of(const caf::error& reason);

/// Makes an exception end the actor with a failure that names it and the cause.
void exit_on_exception(caf::scheduled_actor& actor, Role role);

}  // namespace troupe
