// Asks the hub about one repository's files and downloads them, naming the cause of each failure.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/checkpoint/file.hpp"
#include "model/hub/hub_http.hpp"
#include "model/hub/hub_retries.hpp"
#include "model/hub/hub_settings.hpp"

namespace troupe {

struct RemoteFile {
  std::string commit;
  std::string name;
  std::string etag;                  ///< Safe as a file name.
  std::optional<std::int64_t> size;  ///< Unset if the hub did not say.
};

struct FileLookup {
  std::optional<RemoteFile> file;
  /// The hub has said that the commit has no such file. A bare 404 may be a proxy's passing fault.
  bool is_surely_missing = false;
};

class HubClient {
 public:
  HubClient(const HubSettings& settings, std::string repository, RetryPolicy retry_policy);

  /// The commit that a branch or tag points at.
  std::string resolve(const std::string& revision);
  FileLookup describe(const std::string& commit, const std::string& name);
  /// The names of the commit's files. Empty if the hub will not list them, as some mirrors do not.
  std::vector<std::string> list_files(const std::string& commit);
  /// Completes `partial` and checks it. On a failure, whatever is left in it is worth resuming.
  void download(const RemoteFile& remote, File& partial);

 private:
  std::string path_of(const std::string& revision, const std::string& name) const;
  /// Returns only for a file that is there, or that is missing from a revision which is there.
  HubReply ask(const std::string& revision, const std::string& name);
  void transfer(const RemoteFile& remote, File& partial);
  void transfer_unsized(const RemoteFile& remote, File& partial);
  [[noreturn]] void fail(const HubReply& reply, const std::string& revision) const;

  HubSettings settings_;
  std::string repository_;
  RetryPolicy retry_policy_;
  HubHttp http_;
};

}  // namespace troupe
