#include "tools/batch/output.hpp"

#include <cerrno>
#include <fstream>
#include <utility>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

namespace troupe::batch {
namespace {

std::error_code last_error() {
  return {errno, std::generic_category()};
}

/// Less what an editor may add, and the zeros that a power cut may leave at the end.
std::string_view bare(std::string_view line) {
  if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
  return line.substr(0, line.find_last_not_of(std::string_view("\r\0", 2)) + 1);
}

}  // namespace

Output::Output(std::string path) : path_(std::move(path)) {
  const bool is_standard = path_ == "-" || path_ == "/dev/stdout";
  file_ = Descriptor(is_standard
                         ? dup(STDOUT_FILENO)
                         : open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  struct stat status{};
  if (!file_.is_open() || fstat(file_.number(), &status) != 0) fail("open", last_error());
  is_regular_ = !is_standard && S_ISREG(status.st_mode);
  // Some network file systems have no locks, which is no reason to stop.
  if (is_regular_ && flock(file_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw SetupError(fmt::format("another run is writing to {}", path_));
}

void Output::resume(Input& input) {
  if (!is_regular_) return;
  std::ifstream stream(path_, std::ios::binary);
  std::int64_t number = 1;
  for (std::string line; std::getline(stream, line); ++number) {
    const bool is_whole = !stream.eof();
    if (const std::string_view answer = bare(line); !answer.empty()) {
      std::optional<Input::Entry> entry = input.next();
      const std::string start = entry ? answer_start(entry->id) : "";
      const bool matches = is_whole ? answer.starts_with(start) && answer.ends_with('}')
                                    : start.starts_with(answer.substr(0, start.size()));
      if (!entry || !matches) {
        throw SetupError(fmt::format(
            "cannot go on from {}: its line {} is not this model's answer to request {} of the "
            "input. Name another file, or pass --overwrite to start again",
            path_, number, num_answers_ + 1));
      }
      if (!is_whole) return input.put_back(std::move(*entry));
      count(answer);
    }
    if (is_whole) kept_bytes_ += std::ssize(line) + 1;
  }
  if (!stream.eof()) fail("read", last_error());
}

void Output::begin() {
  if (is_regular_ && ftruncate(file_.number(), kept_bytes_) != 0) fail("write to", last_error());
}

void Output::write(std::string answer) {
  count(answer);
  answer += '\n';
  if (const std::error_code error = file_.write(answer).error) fail("write to", error);
}

void Output::sync() {
  if (is_regular_ && fdatasync(file_.number()) != 0) fail("write to", last_error());
}

void Output::count(std::string_view answer) {
  ++num_answers_;
  if (!is_success(answer)) ++num_errors_;
}

void Output::fail(std::string_view action, std::error_code error) const {
  throw SetupError(fmt::format("cannot {} {}: {}", action, path_, error.message()));
}

}  // namespace troupe::batch
