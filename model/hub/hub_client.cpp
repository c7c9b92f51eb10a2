#include "model/hub/hub_client.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <openssl/evp.h>
#include <spdlog/spdlog.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "core/support/json.hpp"
#include "model/checkpoint/json_fields.hpp"
#include "model/hub/download_progress.hpp"
#include "model/hub/hub_names.hpp"

namespace troupe {
namespace {

constexpr std::string_view no_such_entry = "EntryNotFound";

std::string sha256_of(const std::filesystem::path& path) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  TROUPE_CHECK(context != nullptr && EVP_DigestInit(context.get(), EVP_sha256()) == 1);
  File file(path, File::Mode::read);
  std::vector<char> buffer(1 << 20);
  for (auto piece = file.read(buffer); !piece.empty(); piece = file.read(buffer)) {
    TROUPE_CHECK(EVP_DigestUpdate(context.get(), piece.data(), piece.size()) == 1);
  }
  std::array<unsigned char, 32> digest{};
  TROUPE_CHECK(EVP_DigestFinal(context.get(), digest.data(), nullptr) == 1);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

void require_space(const RemoteFile& remote, const File& partial) {
  const std::filesystem::path folder = partial.path().parent_path();
  const std::int64_t needed = remote.size.value_or(0) - partial.size();
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(folder, error);
  // Some network file systems report no capacity at all.
  if (error || space.capacity == 0 || std::cmp_less_equal(needed, space.available)) return;
  throw SetupError(fmt::format(
      "the disk is too full for {}: it needs {} more, and {} has {} free; make room, or set "
      "--download-dir or HF_HUB_CACHE",
      remote.name, format_bytes(needed), folder.string(),
      format_bytes(static_cast<std::int64_t>(space.available))));
}

[[noreturn]] void discard(const RemoteFile& remote, File& partial, std::string_view fault) {
  partial.clear();
  throw SetupError(
      fmt::format("the download of {} was damaged and has been discarded: {}", remote.name, fault));
}

void store(const RemoteFile& remote, File& partial, std::int64_t offset, std::string_view bytes) {
  if (!std::filesystem::exists(partial.path()))
    throw SetupError(fmt::format("another process took over the download of {}", remote.name));
  if (offset == 0 && partial.size() > 0) partial.clear();  // The server ignores ranges.
  if (offset != partial.size()) discard(remote, partial, "the server sent the wrong part of it");
  if (remote.size && offset + std::ssize(bytes) > *remote.size) {
    discard(remote, partial, fmt::format("it is longer than the announced {} bytes", *remote.size));
  }
  partial.append(bytes);
}

bool is_missing_file(const HubReply& reply) {
  return reply.status == 404 && (reply.error_code.empty() || reply.error_code == no_such_entry);
}

}  // namespace

HubClient::HubClient(const HubSettings& settings, std::string repository, RetryPolicy retry_policy)
    : settings_(settings),
      repository_(std::move(repository)),
      retry_policy_(std::move(retry_policy)),
      http_(settings) {}

std::string HubClient::resolve(const std::string& revision) {
  const HubReply reply = ask(revision, "config.json");
  if (is_commit(reply.commit)) return reply.commit;
  if (reply.status == 404) fail(reply, revision);
  throw SetupError(fmt::format("{} named no commit for {}; is HF_ENDPOINT a Hugging Face hub?",
                               settings_.endpoint, repository_));
}

FileLookup HubClient::describe(const std::string& commit, const std::string& name) {
  const HubReply reply = ask(commit, name);
  if (reply.status == 404) return {.is_surely_missing = reply.error_code == no_such_entry};
  if (!is_plain_name(reply.etag)) {
    throw SetupError(fmt::format("{} gave no usable ETag for {}: it is {}", settings_.endpoint,
                                 name, quote(reply.etag)));
  }
  // Some proxies answer every HEAD with a length of 0.
  const auto size = reply.size > 0 ? std::optional(reply.size) : std::nullopt;
  return {RemoteFile{commit, name, reply.etag, size}};
}

std::vector<std::string> HubClient::list_files(const std::string& commit) {
  const std::string path = fmt::format("/api/models/{}/revision/{}", repository_, commit);
  const std::string subject = fmt::format("the list of the files of {}", repository_);
  std::string body;
  const BodySink sink = [&](std::int64_t /*offset*/, std::string_view bytes) {
    constexpr std::size_t max_bytes = 64 << 20;
    if (body.size() > max_bytes) throw SetupError(fmt::format("{} is over 64 MiB", subject));
    body += bytes;
  };
  Retries retries(retry_policy_);
  HubReply reply;
  do {
    body.clear();
    reply = http_.get(path, 0, sink);
  } while (retries.wait_after(reply, subject));
  if (!reply.failure.empty() || reply.status == 429 || reply.status >= 500) fail(reply, commit);
  std::vector<std::string> names;
  if (reply.status != 200) return names;
  const JsonFields fields(body, subject);
  if (const auto* files = fields.find("siblings"); files != nullptr && files->is_array()) {
    for (const boost::json::value& file : files->get_array()) {
      const auto* name = file.is_object() ? find_member(file.get_object(), "rfilename") : nullptr;
      if (name != nullptr && name->is_string()) names.emplace_back(name->get_string());
    }
  }
  return names;
}

void HubClient::download(const RemoteFile& remote, File& partial) {
  if (!remote.size) {
    spdlog::info("Downloading {} of {}", remote.name, repository_);
    transfer_unsized(remote, partial);
  } else {
    if (partial.size() > *remote.size) partial.clear();
    require_space(remote, partial);
    const std::string resumed =
        partial.size() > 0 ? ", resuming at " + format_bytes(partial.size()) : "";
    spdlog::info("Downloading {} of {} ({}{})", remote.name, repository_,
                 format_bytes(*remote.size), resumed);
    transfer(remote, partial);
  }
  if (is_sha256(remote.etag) && sha256_of(partial.path()) != remote.etag) {
    discard(remote, partial, "its SHA-256 is not the announced one");
  }
}

std::string HubClient::path_of(const std::string& revision, const std::string& name) const {
  std::string path = fmt::format("/{}/resolve/{}", repository_, http_.escape(revision));
  for (const std::filesystem::path& part : std::filesystem::path(name))
    path.append("/").append(http_.escape(part.native()));
  return path;
}

HubReply HubClient::ask(const std::string& revision, const std::string& name) {
  const std::string path = path_of(revision, name);
  // The usual time-out is short so that a cached model starts soon. A retry has nothing to lose.
  const auto patience = std::max(settings_.metadata_timeout, std::chrono::seconds(60));
  HubReply reply = http_.head(path, settings_.metadata_timeout);
  for (Retries retries(retry_policy_); retries.wait_after(reply, name);)
    reply = http_.head(path, patience);
  const bool found = reply.status >= 200 && reply.status < 400;
  if (!found && !is_missing_file(reply)) fail(reply, revision);
  return reply;
}

/// The retries are counted afresh whenever a try gets further than any before it.
void HubClient::transfer(const RemoteFile& remote, File& partial) {
  DownloadProgress progress(remote.name, partial.size(), *remote.size);
  const BodySink sink = [&](std::int64_t offset, std::string_view bytes) {
    store(remote, partial, offset, bytes);
    if (settings_.show_progress) progress.update(offset + std::ssize(bytes));
  };
  Retries retries(retry_policy_);
  for (std::int64_t furthest = partial.size(); partial.size() < *remote.size;) {
    const HubReply reply = http_.get(path_of(remote.commit, remote.name), partial.size(), sink);
    if (partial.size() > furthest) {
      furthest = partial.size();
      retries = Retries(retry_policy_);
    } else if (!retries.wait_after(reply, remote.name)) {
      throw SetupError(fmt::format(
          "the download of {} was interrupted at {} of {} bytes ({}); start again to resume it",
          remote.name, partial.size(), *remote.size, cause_of(reply)));
    }
  }
}

/// Only one whole answer shows that such a file is complete.
void HubClient::transfer_unsized(const RemoteFile& remote, File& partial) {
  const BodySink sink = [&](std::int64_t offset, std::string_view bytes) {
    store(remote, partial, offset, bytes);
  };
  Retries retries(retry_policy_);
  HubReply reply;
  do {
    partial.clear();
    reply = http_.get(path_of(remote.commit, remote.name), 0, sink);
  } while (retries.wait_after(reply, remote.name));
  if (reply.status == 200) return;
  throw SetupError(fmt::format("the download of {} failed ({})", remote.name, cause_of(reply)));
}

void HubClient::fail(const HubReply& reply, const std::string& revision) const {
  const std::string& hub = settings_.endpoint;
  const char* advice =
      settings_.token.empty() ? "set HF_TOKEN" : "check that your token has access";
  if (!reply.failure.empty()) {
    throw SetupError(
        fmt::format("cannot reach {} to download {}: {}", hub, repository_, reply.failure));
  }
  if (reply.error_code == "GatedRepo") {
    throw SetupError(fmt::format("the model {0} is gated: accept its terms at {1}/{0} and {2}",
                                 repository_, hub, advice));
  }
  if (reply.error_code == "RevisionNotFound") {
    throw SetupError(fmt::format("the model {} has no revision {}", repository_, revision));
  }
  // The hub answers alike for a private model and for none.
  if (reply.status == 401 || reply.status == 403 || reply.status == 404) {
    throw SetupError(
        fmt::format("{} is neither a folder nor a model that {} offers (HTTP status {}); check the "
                    "name, and if the model is private, {}",
                    repository_, hub, reply.status, advice));
  }
  throw SetupError(fmt::format("{} answered with HTTP status {} for {}; try again later", hub,
                               reply.status, repository_));
}

}  // namespace troupe
