#include "tools/report/report.hpp"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <fmt/core.h>

#include "core/support/json.hpp"
#include "tools/report/line_reader.hpp"
#include "tools/report/run_text.hpp"
#include "tools/report/wording.hpp"

namespace troupe::report {
namespace {

void complain(std::string_view words) {
  fmt::print(stderr, "troupe report: {}\n", words);
}

/// After a loss of power, blocks that never reached the disk read as zeros.
bool starts_as_record(const std::string& line) {
  return line.starts_with('{') || line.starts_with('\0');
}

class Reading {
 public:
  explicit Reading(const Options& options) : run_(options.num_slowest) {}

  void read(const std::string& path) {
    LineReader reader(path);
    for (std::optional line = reader.next(); line;) {
      std::optional following = reader.next();
      take(reader.name(), *line, /*is_last=*/!following);
      line = std::move(following);
    }
    if (reader.is_cut_short())
      notes_.push_back(fmt::format("The gzip data of {} stops short of its end.", reader.name()));
  }

  int finish() {
    if (run_.num_entries == 0) {
      throw std::runtime_error(
          "found no records; `troupe serve --stat-logger jsonl:FILE` writes a file of them");
    }
    if (num_bad_ > 0)
      notes_.push_back(counted(num_bad_, "line") + " could not be read, and counted for nothing.");
    if (std::fputs(text_of(run_, notes_).c_str(), stdout) < 0 || std::fflush(stdout) != 0)
      throw std::runtime_error(fmt::format("cannot write the report: {}", std::strerror(errno)));
    return num_bad_ == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
  }

 private:
  void take(const std::string& file, const LineReader::Line& line, bool is_last) {
    try {
      if (line.is_too_long)
        throw BadEntry(fmt::format("it is over {} MiB long", LineReader::max_line_bytes >> 20));
      run_.add(parse_entry(line.text));
    } catch (const BadEntry& error) {
      skip(file, line, error.what());
    } catch (const JsonError&) {
      if (!is_last || !starts_as_record(line.text)) return skip(file, line, "it is not valid JSON");
      notes_.push_back(fmt::format(
          "The last line of {} (line {}) is unfinished, as a crash leaves it, and is left out.",
          file, line.number));
    }
  }

  void skip(const std::string& file, const LineReader::Line& line, std::string_view cause) {
    constexpr int max_named = 10;
    if (++num_bad_ <= max_named) complain(fmt::format("{}, line {}: {}", file, line.number, cause));
    if (num_bad_ == max_named + 1) complain("more lines are bad, and are not named");
  }

  Run run_;
  std::vector<std::string> notes_;
  std::int64_t num_bad_ = 0;
};

}  // namespace

int print_report(const Options& options) {
  try {
    Reading reading(options);
    for (const std::string& path : options.paths) reading.read(path);
    return reading.finish();
  } catch (const std::runtime_error& error) {
    complain(error.what());
    return EXIT_FAILURE;
  }
}

}  // namespace troupe::report
