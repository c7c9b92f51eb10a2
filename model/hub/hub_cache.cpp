#include "model/hub/hub_cache.hpp"

#include <exception>
#include <system_error>
#include <utility>

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/error.hpp"
#include "model/checkpoint/text_file.hpp"
#include "model/hub/hub_names.hpp"
#include "model/hub/partial_files.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

std::string folder_name(std::string repository) {
  if (const auto slash = repository.find('/'); slash != std::string::npos) {
    repository.replace(slash, 1, "--");
  }
  return "models--" + repository;
}

/// Follows links, so a file whose blob was deleted is not there.
bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

/// A blob of another size was cut short after it landed, as by a copy of the cache to a full disk.
bool has_size(const fs::path& path, std::int64_t size) {
  std::error_code error;
  return std::cmp_equal(fs::file_size(path, error), size) && !error;
}

fs::path with_parents(fs::path path) {
  fs::create_directories(path.parent_path());
  return path;
}

/// Readers see all of the content or none, even after a power cut.
void land(File& file, const fs::path& destination) {
  file.sync();
  fs::rename(file.path(), with_parents(destination));
}

/// False if the download stalled for so long that another process has adopted its file.
bool fetch_blob(const fs::path& blob, bool may_adopt, const std::function<void(File&)>& complete) {
  const fs::path own = own_partial_path(blob);
  if (may_adopt) adopt_partial(blob, own);
  File partial(own, File::Mode::append);
  try {
    complete(partial);
    land(partial, blob);
  } catch (const std::exception&) {
    if (!fs::exists(own)) return false;
    hand_on_partial(blob, own);
    throw;
  }
  return true;
}

}  // namespace

HubCache::HubCache(const fs::path& cache_dir, const std::string& repository, bool uses_links)
    : root_(cache_dir / folder_name(repository)),
      locks_(cache_dir / ".locks" / folder_name(repository)),
      uses_links_(uses_links) {}

fs::path HubCache::snapshot(const std::string& commit) const {
  return root_ / "snapshots" / commit;
}

std::optional<std::string> HubCache::find_commit(const std::string& revision) const {
  if (is_commit(revision)) return revision;
  const fs::path ref = root_ / "refs" / revision;
  if (!is_file(ref)) return std::nullopt;
  std::string commit = read_text_file(ref);
  commit.erase(commit.find_last_not_of("\r\n") + 1);
  return is_commit(commit) ? std::optional(commit) : std::nullopt;
}

void HubCache::set_commit(const std::string& revision, const std::string& commit) {
  if (find_commit(revision) == commit) return;
  const auto held = lock("refs");
  File ref(own_partial_path(with_parents(root_ / "blobs" / "ref")), File::Mode::append);
  ref.append(commit);
  land(ref, root_ / "refs" / revision);
}

bool HubCache::has_file(const std::string& commit, const std::string& name) const {
  return is_file(snapshot(commit) / name);
}

void HubCache::add_file(const std::string& commit, const std::string& name, const std::string& etag,
                        std::optional<std::int64_t> size,
                        const std::function<void(File&)>& complete) {
  const auto held = lock(etag);
  const fs::path blob = with_parents(root_ / "blobs" / etag);
  const bool is_new = !is_file(blob);
  // Only the first try adopts a file. Two that wait for their first bytes would otherwise take it
  // from each other for ever.
  for (bool is_first = true; !has_file(commit, name); is_first = false) {
    if ((size && has_size(blob, *size)) || fetch_blob(blob, is_first, complete)) break;
  }
  if (has_file(commit, name)) return;
  const fs::path place = with_parents(snapshot(commit) / name);
  fs::remove(place);
  if (uses_links_) {
    std::error_code error;
    fs::create_symlink(blob.lexically_relative(place.parent_path()), place, error);
    if (!error || error == std::errc::file_exists) return;
  }
  // Another snapshot may link to a blob that was there before.
  const fs::path source = is_new ? blob : own_partial_path(blob);
  if (!is_new) fs::copy_file(blob, source);
  fs::rename(source, place);
}

bool HubCache::is_known_missing(const std::string& commit, const std::string& name) const {
  return is_file(root_ / ".no_exist" / commit / name);
}

void HubCache::mark_missing(const std::string& commit, const std::string& name) {
  const File mark(with_parents(root_ / ".no_exist" / commit / name), File::Mode::append);
}

std::unique_ptr<File> HubCache::lock(const std::string& key) const {
  const fs::path path = with_parents(locks_ / (key + ".lock"));
  while (true) {
    auto file = std::make_unique<File>(path, File::Mode::append);
    if (!file->try_lock()) {
      spdlog::info("Waiting for another download, which holds {}", path.string());
      file->lock();
    }
    // Python's filelock may delete the file as it lets go, and a lock on that excludes nobody.
    if (!file->is_deleted()) return file;
  }
}

void refuse_cache_write(const fs::path& cache_dir, const fs::filesystem_error& error) {
  throw SetupError(fmt::format("cannot write {} in the cache {}: {}", error.path1().string(),
                               cache_dir.string(), error.code().message()));
}

}  // namespace troupe
