#include "model/hub/hub_names.hpp"

#include <algorithm>
#include <cctype>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace

bool is_plain_name(std::string_view text) {
  const auto is_plain = [](char character) {
    return std::isalnum(static_cast<unsigned char>(character)) != 0 ||
           std::string_view("-_.+=").find(character) != std::string_view::npos;
  };
  return !text.empty() && text != "." && text != ".." && std::ranges::all_of(text, is_plain);
}

bool is_repository_name(std::string_view text) {
  // The cache writes the slash as two dashes.
  return is_revision_name(text) && std::ranges::count(text, '/') <= 1 &&
         text.find("--") == std::string_view::npos;
}

bool is_revision_name(std::string_view text) {
  for (auto slash = text.find('/'); slash != std::string_view::npos; slash = text.find('/')) {
    if (!is_plain_name(text.substr(0, slash))) return false;
    text.remove_prefix(slash + 1);
  }
  return is_plain_name(text);
}

void require_revision_name(std::string_view revision) {
  if (is_revision_name(revision)) return;
  throw SetupError(
      fmt::format("--revision is {}, but it must be a branch, a tag or a commit", quote(revision)));
}

bool is_commit(std::string_view text) {
  return text.size() == 40 && is_hex(text);
}

bool is_sha256(std::string_view text) {
  return text.size() == 64 && is_hex(text);
}

}  // namespace troupe
