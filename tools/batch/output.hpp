// The file of answers. They are in the order of the requests, so a later run goes on from its end.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "metrics/loggers/descriptor.hpp"
#include "tools/batch/input.hpp"

namespace troupe::batch {

/// Each method throws a SetupError that names the file.
class Output {
 public:
  /// "-" is standard output. A file is locked against other runs, and not yet changed.
  explicit Output(std::string path);

  /// Moves `input` past the requests that have their answers here. Refuses a file that holds
  /// anything else.
  void resume(Input& input);
  /// Drops what `resume` has not kept: a last line that a kill cut short, or without it everything.
  void begin();

  void write(std::string answer);
  /// Waits until the disk has every answer.
  void sync();

  std::int64_t num_answers() const { return num_answers_; }
  std::int64_t num_errors() const { return num_errors_; }

 private:
  void count(std::string_view answer);
  [[noreturn]] void fail(std::string_view action, std::error_code error) const;

  std::string path_;
  Descriptor file_;
  bool is_regular_ = false;
  std::int64_t kept_bytes_ = 0;
  std::int64_t num_answers_ = 0;
  std::int64_t num_errors_ = 0;
};

}  // namespace troupe::batch
