#include "cpu/runtime/host_limits.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>
#include <vector>

#include <sched.h>

namespace troupe::cpu {
namespace {

using Path = std::filesystem::path;

bool lists(const std::string& commas, const std::string& item) {
  return ("," + commas + ",").find("," + item + ",") != std::string::npos;
}

template <class T>
void keep_least(std::optional<T>& least, std::optional<T> value) {
  if (value && (!least || *value < *least)) least = value;
}

/// Word `index` of a file. None if it is missing or, like "max" and -1, stands for no limit.
std::optional<std::int64_t> read_number(const Path& path, int index = 0) {
  std::ifstream file(path);
  std::string skipped;
  for (int word = 0; word < index; ++word) file >> skipped;
  std::int64_t value = 0;
  if (file >> value && value >= 0) return value;
  return std::nullopt;
}

/// From a file whose lines begin with a key and a number, with `num_skipped` words between.
std::optional<std::int64_t> read_field(const Path& path, const std::string& key,
                                       int num_skipped = 0) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string name;
    std::int64_t value = 0;
    if (!(words >> name) || name != key) continue;
    for (int word = 0; word < num_skipped; ++word) words >> name;
    if (words >> value) return value;
  }
  return std::nullopt;
}

/// The process's place in a hierarchy. Lines read "id:controllers:path"; v2 lists no controller.
std::optional<Path> own_cgroup(const Path& root, const std::string& controller) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string controllers;
    std::string path;
    std::getline(std::getline(std::getline(fields, path, ':'), controllers, ':'), path);
    if (lists(controllers, controller)) return path;
  }
  return std::nullopt;
}

struct Mount {
  std::string subtree;  ///< Of the hierarchy. A container often sees only its own.
  std::string point;
  std::string type;
  std::string options;
};

/// "id parent device subtree point options [tags] - type source options"
Mount parse_mount(const std::string& line) {
  std::istringstream words(line);
  Mount mount;
  std::string skipped;
  words >> skipped >> skipped >> skipped >> mount.subtree >> mount.point;
  while (words >> skipped && skipped != "-") continue;
  words >> mount.type >> skipped >> mount.options;
  return mount;
}

/// The folders of the process's cgroup and its visible ancestors, in both versions.
std::vector<Path> cgroup_folders(const Path& root, const std::string& controller) {
  std::vector<Path> folders;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const Mount mount = parse_mount(line);
    const bool v1 = mount.type == "cgroup" && lists(mount.options, controller);
    if (!v1 && mount.type != "cgroup2") continue;
    const std::optional<Path> own = own_cgroup(root, v1 ? controller : "");
    if (!own) continue;
    folders.push_back(root / Path(mount.point).relative_path());
    for (const Path& name : own->lexically_relative(mount.subtree)) {
      if (name == "." || name == "..") break;
      folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

std::optional<double> ratio(std::optional<std::int64_t> quota, std::optional<std::int64_t> period) {
  if (!quota || period.value_or(0) == 0) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

std::optional<std::int64_t> memory_left(const Path& folder, const char* limit_file,
                                        const char* usage_file, const std::string& stat_prefix) {
  const std::optional<std::int64_t> limit = read_number(folder / limit_file);
  if (!limit) return std::nullopt;
  std::int64_t used = read_number(folder / usage_file).value_or(0);
  for (const char* cached : {"active_file", "inactive_file"}) {
    used -= read_field(folder / "memory.stat", stat_prefix + cached).value_or(0);
  }
  return *limit - std::clamp<std::int64_t>(used, 0, *limit);
}

/// ZFS gives its cache back on demand, but the kernel does not count it as available.
std::int64_t zfs_cache_bytes(const Path& root) {
  const auto bytes = [&](const char* key) {
    return read_field(root / "proc/spl/kstat/zfs/arcstats", key, 1).value_or(0);
  };
  return std::max<std::int64_t>(0, bytes("size") - bytes("c_min"));
}

int affinity_cores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

std::optional<double> cpu_quota(const std::string& root) {
  std::optional<double> least;
  for (const Path& folder : cgroup_folders(root, "cpu")) {
    keep_least(least, ratio(read_number(folder / "cpu.max"), read_number(folder / "cpu.max", 1)));
    keep_least(least, ratio(read_number(folder / "cpu.cfs_quota_us"),
                            read_number(folder / "cpu.cfs_period_us")));
  }
  return least;
}

int usable_cores(const std::string& root) {
  std::optional<double> cores = affinity_cores();
  keep_least(cores, cpu_quota(root));
  return std::max(1, static_cast<int>(*cores));
}

std::optional<std::int64_t> available_memory_bytes(const std::string& root) {
  std::optional<std::int64_t> least = read_field(Path(root) / "proc/meminfo", "MemAvailable:");
  if (least) *least = *least * 1024 + zfs_cache_bytes(root);
  for (const Path& folder : cgroup_folders(root, "memory")) {
    keep_least(least, memory_left(folder, "memory.max", "memory.current", ""));
    keep_least(least,
               memory_left(folder, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"));
  }
  return least;
}

}  // namespace troupe::cpu
