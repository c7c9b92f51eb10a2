#include <array>
#include <csignal>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "metrics/loggers/built_in.hpp"
#include "metrics/loggers/file_output.hpp"
#include "metrics/loggers/logger_set.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"

namespace troupe {
namespace {

using test::contains;
using test::read_file;

/// While it lives, a write past this size is cut short, as on a disk that fills.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  sighandler_t handler_;
  rlimit before_{};
};

struct Scratch {
  test::ScratchFolder folder;
  std::filesystem::path path = folder.path() / "stats";
};

/// Returns the number of records dropped.
std::int64_t feed(const std::string& spec, int num_steps) {
  LoggerSet loggers;
  loggers.add(make_json_lines_logger(spec));
  loggers.start({});
  for (int i = 0; i < num_steps; ++i) loggers.post(std::make_shared<const StepStats>());
  loggers.stop(std::chrono::minutes(1));
  return loggers.drop_counts().at(0).count;
}

TEST_CASE_METHOD(Scratch,
                 "lines are appended, on a line of their own after text that is no record") {
  test::write_file(path, "whole\nto");
  FileOutput(path).write("a\n");
  FileOutput(path).write("b\n");
  CHECK(read_file(path) == "whole\nto\na\nb\n");
}

TEST_CASE_METHOD(Scratch, "a record that is torn at any byte is removed, and a whole one is kept") {
  const std::string before = GENERATE("", "{\"a\":1}\n");
  const std::string record = R"({"version":1,"id":"é}\n","times":[{"at":1.5}]})";
  for (std::size_t size = 0; size <= record.size(); ++size) {
    test::write_file(path, before + record.substr(0, size));
    FileOutput(path).write("{}\n");
    const std::string after = size == record.size() ? record + "\n{}\n" : "{}\n";
    CHECK(read_file(path) == before + after);
  }
}

TEST_CASE_METHOD(Scratch, "a long torn record is removed, and so are the zeros of a power cut") {
  const std::string torn = GENERATE("{\"id\":\"" + std::string(100'000, 'x'), std::string(5000, 0),
                                    "{\"id\"" + std::string(100, 0));
  test::write_file(path, "{\"a\":1}\n" + torn);
  FileOutput(path).write("{}\n");
  CHECK(read_file(path) == "{\"a\":1}\n{}\n");
}

TEST_CASE_METHOD(Scratch, "a line that another writer may be in the middle of is not removed") {
  FileOutput first(path);
  first.write("{\"a\":");
  const FileOutput second(path);
  CHECK(read_file(path) == "{\"a\":");
}

TEST_CASE_METHOD(Scratch, "the old file gets the lines until its path can be opened again") {
  FileOutput file(path);
  const std::filesystem::path rotated = folder.path() / "rotated";
  std::filesystem::rename(path, rotated);
  std::filesystem::create_directory(path);
  file.request_reopen();
  file.maintain();
  file.write("old\n");
  std::filesystem::remove(path);
  file.write("new\n");
  CHECK(read_file(rotated) == "old\n");
  CHECK(read_file(path) == "new\n");
}

TEST_CASE_METHOD(Scratch, "a write that is cut short leaves nothing in the file") {
  FileOutput file(path);
  file.write("first\n");
  const auto write_to_full_disk = [&] {
    const FileSizeLimit limit(9);
    file.write("second\n");
  };
  CHECK_THROWS_WITH(write_to_full_disk(), contains("cannot write"));
  file.write("third\n");
  CHECK(read_file(path) == "first\nthird\n");
}

TEST_CASE_METHOD(Scratch, "a file that could not be reopened is tried again for each line") {
  std::filesystem::create_directory(path);
  FileOutput file(path / "inner");
  std::filesystem::remove_all(path);
  file.request_reopen();
  CHECK_THROWS_WITH(file.write("lost\n"), contains("cannot open"));
  std::filesystem::create_directory(path);
  file.write("kept\n");
  CHECK(read_file(path / "inner") == "kept\n");
}

TEST_CASE_METHOD(Scratch, "a FIFO loses lines until it has a reader") {
  REQUIRE(mkfifo(path.c_str(), 0600) == 0);
  FileOutput fifo(path);
  CHECK_THROWS(fifo.write("lost\n"));
  const Descriptor reader(open(path.c_str(), O_RDONLY | O_NONBLOCK));
  fifo.write("kept\n");
  std::array<char, 16> bytes{};
  CHECK(read(reader.number(), bytes.data(), bytes.size()) == 5);
  CHECK(std::string(bytes.data()) == "kept\n");
}

TEST_CASE_METHOD(Scratch, "a command reads every line, and leaves no zombie") {
  CHECK(feed("exec:wc -l > " + path.string(), 1000) == 0);
  CHECK(read_file(path) == "1001\n");
  CHECK(waitpid(-1, nullptr, WNOHANG) == -1);
}

TEST_CASE("a command that dies raises no SIGPIPE, and each line that it did not read is counted") {
  // The shell reads no further than its line, and 1,000 lines are more than a pipe holds.
  CHECK(feed("exec:read a; read b; read c", 1000) == 1001 - 3);
}

}  // namespace
}  // namespace troupe
