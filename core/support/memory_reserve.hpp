// Address space that is set aside for the engine, where the system refuses memory before a bound of
// the server's does, as under `ulimit -v`. An actor that met the refusal would stop the server.
#pragma once

#include <cstddef>

namespace troupe::memory_reserve {

/// Sets it aside. It is never touched, so it takes no memory.
void create();
/// Gives it up, for an allocation of this size that has failed. False if that will not help.
bool spend(std::size_t num_bytes);
/// Sets it aside again if it was spent, and says whether memory is still too short for that.
bool is_short();

}  // namespace troupe::memory_reserve
