// One repository's corner of the Hugging Face cache, laid out as huggingface_hub does it.
//
//   models--OWNER--NAME/blobs/ETAG              content; ETAG.*incomplete while it arrives
//   models--OWNER--NAME/snapshots/COMMIT/FILE   a link to a blob
//   models--OWNER--NAME/.no_exist/COMMIT/FILE   says that the commit has no such file
//   models--OWNER--NAME/refs/REVISION           the commit that a branch or tag pointed at
//   .locks/models--OWNER--NAME/ETAG.lock
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "model/checkpoint/file.hpp"

namespace troupe {

class HubCache {
 public:
  HubCache(const std::filesystem::path& cache_dir, const std::string& repository, bool uses_links);

  std::filesystem::path snapshot(const std::string& commit) const;

  std::optional<std::string> find_commit(const std::string& revision) const;
  void set_commit(const std::string& revision, const std::string& commit);

  bool has_file(const std::string& commit, const std::string& name) const;
  /// Links a snapshot's file to its blob. Unless the blob is there whole, `complete` must first
  /// finish the part of it that has arrived. Where locks work, only one process at a time does
  /// that. Where there are no links, the snapshot holds the content itself.
  void add_file(const std::string& commit, const std::string& name, const std::string& etag,
                std::optional<std::int64_t> size, const std::function<void(File&)>& complete);

  bool is_known_missing(const std::string& commit, const std::string& name) const;
  void mark_missing(const std::string& commit, const std::string& name);

 private:
  std::unique_ptr<File> lock(const std::string& key) const;

  std::filesystem::path root_;
  std::filesystem::path locks_;
  bool uses_links_;
};

/// Throws the SetupError for a download that could not be stored.
[[noreturn]] void refuse_cache_write(const std::filesystem::path& cache_dir,
                                     const std::filesystem::filesystem_error& error);

}  // namespace troupe
