// The requests of a batch, in order, each with an id that is the same in every run.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "tools/batch/line.hpp"
#include "tools/report/line_reader.hpp"

namespace troupe::batch {

struct InputOptions {
  std::string path;   ///< "-" is standard input.
  std::string model;  ///< It goes into the ids, so that another model's answers are not taken.
  int max_nesting = 0;
  std::uint64_t max_line_bytes = 0;
};

class Input {
 public:
  struct Entry {
    std::string id;  ///< A digest of the model, the line's text and its place among the requests.
    report::LineReader::Line source;
  };

  /// Throws std::runtime_error with the cause, as `next` does.
  explicit Input(InputOptions options);

  /// Nothing at the end.
  std::optional<Entry> next();
  /// Makes `next` give this one again.
  void put_back(Entry entry) { held_ = std::move(entry); }

  /// A fault names the line.
  Line parse(const Entry& entry) const;

 private:
  InputOptions options_;
  report::LineReader reader_;
  std::int64_t num_read_ = 0;
  std::optional<Entry> held_;
};

struct Survey {
  std::int64_t num_lines = 0;
  std::int64_t num_faulty = 0;
  std::string first_fault;
};

/// Reads the whole input beforehand, unless it is a pipe. Throws as Input does, and for a file in
/// which no line is a request.
std::optional<Survey> survey(const InputOptions& options);

}  // namespace troupe::batch
