// An open file, whose every failure is a SetupError with the path and the system's reason.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include <sys/stat.h>

namespace troupe {

class File {
 public:
  enum class Mode : std::uint8_t {
    read,
    append,  ///< Creates the file if need be, and can read it too.
  };

  File(std::filesystem::path path, Mode mode);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  std::int64_t size() const;
  bool is_deleted() const;

  /// Reads on from the last read, and returns the bytes that it put in `buffer`; none at the end.
  std::string_view read(std::span<char> buffer);
  /// Fills `to`, or fails if the file has been written to since it was opened.
  void read_at(std::int64_t offset, std::span<std::byte> to) const;
  /// Fails likewise. The bytes stay mapped for as long as the pointer lives; for a file that is cut
  /// short meanwhile, see `num_mapping_faults`.
  std::shared_ptr<const std::byte> map(std::int64_t offset, std::int64_t bytes) const;
  /// Fails unless its path still leads to this file, with the size and time that it was opened at.
  void require_unchanged() const;

  void append(std::string_view bytes);
  void clear();
  /// Returns once the content is on the disk.
  void sync();

  /// An advisory lock, held until the file is closed. False if someone else has it.
  bool try_lock();
  void lock();

 private:
  struct stat examine() const;
  bool was_written() const;
  [[noreturn]] void fail_as_changed() const;
  [[noreturn]] void fail(std::string_view action) const;

  std::filesystem::path path_;
  int descriptor_;
  struct stat when_opened_{};
};

}  // namespace troupe
