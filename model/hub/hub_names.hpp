// Checks on the names that become paths in the hub cache, whether a user or a server gave them.
#pragma once

#include <string_view>

namespace troupe {

/// Letters, digits and "-_.+=", but neither "." nor "..".
bool is_plain_name(std::string_view text);
/// "name" or "owner/name".
bool is_repository_name(std::string_view text);
/// Plain names joined by slashes, such as "main" or "refs/pr/1".
bool is_revision_name(std::string_view text);
/// Throws SetupError.
void require_revision_name(std::string_view revision);
bool is_commit(std::string_view text);
bool is_sha256(std::string_view text);

}  // namespace troupe
