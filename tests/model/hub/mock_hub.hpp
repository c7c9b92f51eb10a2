// A hub with one model, which redirects large files to a second host as the real one does.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <openssl/sha.h>

#include "tests/model/hub/loopback_server.hpp"

namespace troupe::test {

inline std::string sha256(const std::string& content) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(content.data()), content.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

class MockHub {
 public:
  using Fault = std::function<void(const HttpRequest&, HttpResponse&)>;

  static constexpr const char* model = "owner/model";
  static constexpr const char* commit = "0123456789abcdef0123456789abcdef01234567";

  const std::string& url() const { return hub_.url(); }

  void set_files(std::map<std::string, std::string> files) {
    const std::scoped_lock lock(mutex_);
    files_ = std::move(files);
  }

  /// `fault`, unless null, may change every answer before it goes.
  void set_fault(Fault fault) {
    const std::scoped_lock lock(mutex_);
    fault_ = std::move(fault);
  }

  /// The requests to both hosts since the last call.
  std::vector<HttpRequest> take_requests() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(requests_, {});
  }

  static bool is_for_storage(const HttpRequest& request) {
    return request.path().starts_with("/storage/");
  }

 private:
  HttpResponse answer(const HttpRequest& request) {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
    const std::string path = request.path();
    const std::string name = path.substr(path.rfind('/') + 1);
    HttpResponse response = path.starts_with("/api/")                     ? listing(path)
                            : path.find("/resolve/") == std::string::npos ? content(request, name)
                                                                          : redirect(path, name);
    if (fault_) fault_(request, response);
    return response;
  }

  HttpResponse listing(const std::string& path) const {
    if (path != fmt::format("/api/models/{}/revision/{}", model, commit)) return {404};
    std::vector<std::string> entries;
    entries.reserve(files_.size());
    for (const auto& file : files_) entries.push_back(R"({"rfilename": ")" + file.first + "\"}");
    return {200, {}, fmt::format(R"({{"siblings": [{}]}})", fmt::join(entries, ", "))};
  }

  HttpResponse redirect(const std::string& path, const std::string& name) const {
    if (!path.starts_with(fmt::format("/{}/", model))) return {401};
    const auto is_at = [&](const char* revision) {
      return path.starts_with(fmt::format("/{}/resolve/{}/", model, revision));
    };
    if (!is_at("main") && !is_at("refs%2Fpr%2F1") && !is_at(commit)) {
      return {404, {{"X-Error-Code", "RevisionNotFound"}}};
    }
    if (!files_.contains(name))
      return {404, {{"X-Error-Code", "EntryNotFound"}, {"X-Repo-Commit", commit}}};
    if (!name.ends_with(".safetensors")) {
      return {307, {{"Location", "/small/" + name}, {"X-Repo-Commit", commit}}, "Moved"};
    }
    return {302,
            {{"Location", storage_.url() + "/storage/" + name},
             {"X-Repo-Commit", commit},
             {"X-Linked-Etag", '"' + sha256(files_.at(name)) + '"'},
             {"X-Linked-Size", std::to_string(files_.at(name).size())}},
            "Moved"};
  }

  HttpResponse content(const HttpRequest& request, const std::string& name) const {
    const std::string& file = files_.at(name);
    const std::string first = request.between("Range: bytes=", "-");
    if (first.empty()) return {200, {{"ETag", "W/\"" + sha256(file).substr(0, 40) + '"'}}, file};
    const std::string range = fmt::format("bytes {}-{}/{}", first, file.size() - 1, file.size());
    return {206, {{"Content-Range", range}}, file.substr(std::stoul(first))};
  }

  std::mutex mutex_;
  std::map<std::string, std::string> files_;
  Fault fault_;
  std::vector<HttpRequest> requests_;
  LoopbackServer storage_{"127.0.0.2", std::bind_front(&MockHub::answer, this)};
  LoopbackServer hub_{"127.0.0.1", std::bind_front(&MockHub::answer, this)};
};

}  // namespace troupe::test
