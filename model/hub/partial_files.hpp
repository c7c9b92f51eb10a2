// The files that hold a blob while it arrives. On Lustre, GPFS and some NFS, a lock keeps no other
// machine out, so each download writes a file of its own.
#pragma once

#include <filesystem>

namespace troupe {

/// A name beside `blob` that no other process uses: ETAG.troupe-XXXXXXXX.incomplete.
std::filesystem::path own_partial_path(const std::filesystem::path& blob);

/// Moves to `own` what an earlier download left of `blob`, if anything. It may take a few seconds
/// to tell the file of a process that was killed from one that is still being written.
void adopt_partial(const std::filesystem::path& blob, const std::filesystem::path& own);

/// Leaves `own` for the next download, as ETAG.incomplete.
void hand_on_partial(const std::filesystem::path& blob, const std::filesystem::path& own);

}  // namespace troupe
