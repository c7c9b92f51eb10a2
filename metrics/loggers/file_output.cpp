#include "metrics/loggers/file_output.hpp"

#include <fstream>

#include <fcntl.h>
#include <sys/stat.h>

#include "core/support/json.hpp"
#include "metrics/loggers/logger_setup.hpp"

namespace troupe {
namespace {

/// As a file does if its last writer was killed.
bool ends_mid_line(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  std::ifstream file(path, std::ios::binary);
  char last = '\n';
  file.seekg(-1, std::ios::end).get(last);
  return last != '\n';
}

}  // namespace

FileOutput::FileOutput(const std::filesystem::path& path) : path_(std::filesystem::absolute(path)) {
  try {
    open();
  } catch (const std::system_error& error) {
    const bool awaits_reader =
        error.code() == std::errc::no_such_device_or_address && std::filesystem::is_fifo(path_);
    if (!awaits_reader) throw;
  }
}

void FileOutput::write(std::string_view line) {
  if (should_reopen_.exchange(false) || !file_.is_open()) open();
  const std::string text = (ends_mid_line_ ? "\n" : "") + std::string(line);
  const auto [bytes, error] = file_.write(text);
  if (bytes > 0 && !(error && retract(bytes))) ends_mid_line_ = text[bytes - 1] != '\n';
  if (error) throw std::system_error(error, "cannot write to " + quote(path_.string()));
}

void FileOutput::maintain() {
  try {
    if (should_reopen_.exchange(false)) open();
  } catch (const std::system_error& error) {
    throw LostRecords(0, error.what());
  }
}

void FileOutput::open() {
  // The old one is closed last, or the reader of a FIFO would see its end.
  const Descriptor old = std::exchange(file_, Descriptor());
  // Without O_NONBLOCK, opening a FIFO waits for a reader.
  const int number = ::open(
      path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
  if (number < 0) {
    const std::error_code error(errno, std::generic_category());
    throw std::system_error(error, "cannot open " + quote(path_.string()));
  }
  file_ = Descriptor(number);
  fcntl(number, F_SETFL, O_APPEND);  // Writes do wait, so that a slow reader gets whole lines.
  ends_mid_line_ = ends_mid_line(path_);
}

bool FileOutput::retract(std::size_t bytes) const {
  const off_t end = lseek(file_.number(), 0, SEEK_CUR);
  struct stat status{};
  const bool are_last = fstat(file_.number(), &status) == 0 && status.st_size == end;
  return are_last && ftruncate(file_.number(), end - static_cast<off_t>(bytes)) == 0;
}

}  // namespace troupe
