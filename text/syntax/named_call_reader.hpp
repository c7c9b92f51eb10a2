// Reads a call whose name comes in a head before its arguments.
#pragma once

#include <memory>
#include <string>

#include "text/syntax/arguments_reader.hpp"
#include "text/syntax/call_reader.hpp"
#include "text/syntax/reply_format.hpp"

namespace troupe {

class NamedCallReader final : public CallReader {
 public:
  /// `format` must outlive it. The first call after an opener has its form's `start` in front.
  NamedCallReader(const ReplyFormat& format, bool is_first)
      : format_(format), is_first_(is_first) {}

  bool read(char byte) override;
  void finish() override;

  bool is_call() const override { return reader_ != nullptr; }
  bool is_closed() const override { return reader_ && reader_->is_closed(); }
  bool is_in_string() const override { return reader_ && reader_->is_in_string(); }
  bool has_whole_arguments() const override;

  const std::string& name() const override { return name_; }
  std::string id() const override { return id_; }
  std::string take_arguments() override;

 private:
  bool read_head(char byte);
  void begin_arguments(std::string_view start);

  const ReplyFormat& format_;
  bool is_first_;
  std::string head_;  ///< With each run of white space as one byte.
  std::string name_;
  std::string id_;
  std::unique_ptr<ArgumentsReader> reader_;
  std::string arguments_;
  std::size_t num_taken_ = 0;
};

}  // namespace troupe
