#include "tools/batch/input.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <span>
#include <utility>

#include <fmt/format.h>
#include <openssl/sha.h>

namespace troupe::batch {
namespace {

std::string digest_of(const std::string& text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(std::span(digest).first<12>(), ""));
}

}  // namespace

Input::Input(InputOptions options) : options_(std::move(options)), reader_(options_.path) {}

std::optional<Input::Entry> Input::next() {
  if (held_) return std::exchange(held_, std::nullopt);
  std::optional<report::LineReader::Line> line = reader_.next();
  if (reader_.is_cut_short())
    throw SetupError(fmt::format("cannot read {}: its gzip data is cut short", reader_.name()));
  if (!line) return std::nullopt;
  const std::string digest =
      digest_of(fmt::format("{}\n{}\n{}", options_.model, num_read_++, line->text));
  return Entry{"batch_req_" + digest, std::move(*line)};
}

Line Input::parse(const Entry& entry) const {
  Line line =
      entry.source.is_too_long ? Line{} : parse_line(entry.source.text, options_.max_nesting);
  if (entry.source.is_too_long || line.body.size() > options_.max_line_bytes) {
    line.fault.emplace(
        "body", fmt::format("body is longer than the limit of {} bytes (--max-body-bytes)",
                            std::min(options_.max_line_bytes, report::LineReader::max_line_bytes)));
  }
  if (line.fault) {
    line.fault = RequestError(line.fault->field(),
                              fmt::format("line {}: {}", entry.source.number, line.fault->what()));
  }
  return line;
}

std::optional<Survey> survey(const InputOptions& options) {
  std::error_code unknown;
  if (options.path == "-" || std::filesystem::is_other(options.path, unknown)) return std::nullopt;
  Survey found;
  for (Input input(options); const auto entry = input.next(); ++found.num_lines) {
    const Line line = input.parse(*entry);
    if (line.fault && found.num_faulty++ == 0) found.first_fault = line.fault->what();
  }
  if (found.num_lines > 0 && found.num_faulty == found.num_lines)
    throw SetupError(
        fmt::format("no line of {} is a request; {}", options.path, found.first_fault));
  return found;
}

}  // namespace troupe::batch
