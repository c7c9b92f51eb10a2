// Appends whole lines to a file, a FIFO or a device.
#pragma once

#include <atomic>
#include <filesystem>

#include "metrics/loggers/descriptor.hpp"
#include "metrics/loggers/line_output.hpp"

namespace troupe {

class FileOutput final : public LineOutput {
 public:
  /// Creates the file if need be. Throws std::system_error, though not for a FIFO with no reader.
  explicit FileOutput(const std::filesystem::path& path);

  void write(std::string_view line) override;
  void maintain() override;

  /// Any thread may call this. Later lines go to the old file only while the path cannot be opened.
  void request_reopen() { should_reopen_ = true; }

 private:
  /// Reopens the path if that was asked for, and has not yet succeeded.
  void follow_path();
  /// Leaves the old file open if it throws.
  void open();
  /// Takes back the last bytes written, if the file allows it.
  bool retract(std::size_t bytes) const;

  std::filesystem::path path_;
  Descriptor file_;
  bool ends_mid_line_ = false;
  bool is_on_old_file_ = false;
  std::atomic<bool> should_reopen_ = false;
};

}  // namespace troupe
