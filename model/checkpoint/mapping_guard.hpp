// Keeps a mapped file that is cut short, or cannot be read, from ending the process with SIGBUS.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace troupe {

/// Owns a read-only mapping. From the first page that cannot be read, it gives zeros. Any other
/// SIGBUS goes to the handler that the process had at the first call.
std::shared_ptr<const std::byte> guard_mapping(void* start, std::size_t bytes);

/// How often that has happened. Whoever sees it rise must discard what was read meanwhile.
std::int64_t num_mapping_faults();

}  // namespace troupe
