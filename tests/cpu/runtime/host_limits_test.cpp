#include "cpu/runtime/host_limits.hpp"

#include <filesystem>
#include <map>
#include <string>

#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"

namespace troupe::cpu {
namespace {

class Host {
 public:
  explicit Host(const std::map<std::string, std::string>& files) {
    for (const auto& [name, content] : files) set(name, content);
  }

  void set(const std::string& name, const std::string& content) const {
    std::filesystem::create_directories((folder_.path() / name).parent_path());
    test::write_file(folder_.path() / name, content);
  }

  std::string root() const { return folder_.path(); }

 private:
  test::ScratchFolder folder_;
};

TEST_CASE("in cgroup v2 the tightest ancestor sets each limit") {
  const Host host({
      {"proc/meminfo", "MemTotal:  64 kB\nMemAvailable:  50 kB\n"},
      {"proc/self/cgroup", "0::/outer/inner\n"},
      {"proc/self/mountinfo",
       "20 1 8:1 / / rw - ext4 /dev/root rw\n30 20 0:26 / /groups rw shared:4 - cgroup2 none rw\n"},
      {"groups/outer/cpu.max", "150000 100000\n"},
      {"groups/outer/memory.max", "max\n"},
      {"groups/outer/inner/cpu.max", "max 100000\n"},
      {"groups/outer/inner/memory.max", "10000\n"},
      {"groups/outer/inner/memory.current", "7000\n"},
      {"groups/outer/inner/memory.stat", "anon 4000\ninactive_file 2000\nactive_file 1000\n"},
  });
  CHECK(cpu_quota(host.root()) == 1.5);
  CHECK(usable_cores(host.root()) == 1);
  CHECK(available_memory_bytes(host.root()) == 10000 - 4000);

  host.set("groups/outer/inner/cpu.max", "25000 100000\n");
  host.set("groups/outer/memory.max", "20000\n");
  host.set("groups/outer/memory.current", "20001\n");
  CHECK(cpu_quota(host.root()) == 0.25);
  CHECK(usable_cores(host.root()) == 1);
  CHECK(available_memory_bytes(host.root()) == 0);
}

TEST_CASE("what ZFS caches above its minimum is available") {
  const Host host({{"proc/meminfo", "MemAvailable:  50 kB\n"},
                   {"proc/spl/kstat/zfs/arcstats", "name type data\nc_min 4 1000\nsize 4 9000\n"}});
  CHECK(cpu::available_memory_bytes(host.root()) == 50 * 1024 + 8000);
}

TEST_CASE("in cgroup v1 a container's own subtree may be what is mounted") {
  const Host host({
      {"proc/meminfo", "MemAvailable:  50 kB\n"},
      {"proc/self/cgroup", "5:cpuset:/\n4:memory:/box/job\n2:cpu,cpuacct:/box\n0::/\n"},
      {"proc/self/mountinfo",
       "31 20 0:27 / /groups/cpuset rw - cgroup none rw,cpuset\n"
       "32 20 0:28 /box /groups/cpu,cpuacct rw - cgroup none rw,cpu,cpuacct\n"
       "33 20 0:29 /box /groups/memory rw - cgroup none rw,memory\n"},
      {"groups/cpu,cpuacct/cpu.cfs_quota_us", "150000\n"},
      {"groups/cpu,cpuacct/cpu.cfs_period_us", "50000\n"},
      {"groups/memory/job/memory.limit_in_bytes", "9000\n"},
      {"groups/memory/job/memory.usage_in_bytes", "5000\n"},
      {"groups/memory/job/memory.stat", "inactive_file 1\ntotal_inactive_file 500\n"},
  });
  CHECK(cpu_quota(host.root()) == 3.0);
  CHECK(available_memory_bytes(host.root()) == 9000 - 4500);

  host.set("groups/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  host.set("groups/memory/job/memory.limit_in_bytes", "9223372036854771712\n");
  CHECK_FALSE(cpu_quota(host.root()));
  CHECK(available_memory_bytes(host.root()) == 50 * 1024);
}

TEST_CASE("without the files there are no limits") {
  const test::ScratchFolder empty;
  CHECK_FALSE(cpu_quota(empty.path()));
  CHECK_FALSE(available_memory_bytes(empty.path()));
  CHECK(usable_cores(empty.path()) >= 1);
}

}  // namespace
}  // namespace troupe::cpu
