#include "metrics/loggers/file_output.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include "core/support/json.hpp"
#include "metrics/loggers/logger_setup.hpp"
#include "metrics/loggers/torn_line.hpp"

namespace troupe {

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
  follow_path();
  if (!file_.is_open()) open();
  const std::string text = (ends_mid_line_ ? "\n" : "") + std::string(line);
  const auto [bytes, error] = file_.write(text);
  if (bytes > 0 && !(error && retract(bytes))) ends_mid_line_ = text[bytes - 1] != '\n';
  if (error) throw std::system_error(error, "cannot write to " + quote(path_.string()));
}

void FileOutput::maintain() {
  try {
    follow_path();
  } catch (const std::system_error& error) {
    throw LostRecords(0, error.what());
  }
}

void FileOutput::follow_path() {
  if (!should_reopen_.exchange(false) && !is_on_old_file_) return;
  try {
    open();
  } catch (const std::system_error& error) {
    struct stat status{};
    if (fstat(file_.number(), &status) != 0 || status.st_nlink == 0) {
      file_ = Descriptor();  // Nobody could read what went there.
      is_on_old_file_ = false;
      throw;
    }
    if (!std::exchange(is_on_old_file_, true))
      spdlog::warn("{}; lines go to the old file until it can be opened", error.what());
  }
}

void FileOutput::open() {
  // Without O_NONBLOCK, opening a FIFO waits for a reader.
  const int number = ::open(
      path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
  if (number < 0) {
    const std::error_code error(errno, std::generic_category());
    throw std::system_error(error, "cannot open " + quote(path_.string()));
  }
  file_ = Descriptor(number);
  is_on_old_file_ = false;
  fcntl(number, F_SETFL, O_APPEND);  // Writes do wait, so that a slow reader gets whole lines.
  ends_mid_line_ = remove_torn_line(path_, file_);
}

bool FileOutput::retract(std::size_t bytes) const {
  const off_t end = lseek(file_.number(), 0, SEEK_CUR);
  struct stat status{};
  const bool are_last = fstat(file_.number(), &status) == 0 && status.st_size == end;
  return are_last && ftruncate(file_.number(), end - static_cast<off_t>(bytes)) == 0;
}

}  // namespace troupe
