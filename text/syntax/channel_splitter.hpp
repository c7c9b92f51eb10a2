// Reads a reply that is a series of messages on channels, as Harmony's are.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/syntax/arguments_mender.hpp"
#include "text/syntax/reasoning_reader.hpp"

namespace troupe {

/// It drops the headers, and puts a newline between two bodies of one kind. Of a call's header it
/// keeps the recipient and the end, which the call's syntax reads. Text with no header is content.
class ChannelSplitter final : public ReasoningReader {
 public:
  explicit ChannelSplitter(const ReplyFormat& format);

  Result push(std::string_view text, bool is_last) override;

 private:
  enum class Place : std::uint8_t { header, reasoning, content, call };

  void read(char byte, Result& result);
  void read_header(char byte, Result& result);
  void end_header(Result& result);
  void read_body(char byte, Result& result);
  std::string& body_in(Result& result) const;

  const ReplyFormat& format_;
  const ChannelSyntax& syntax_;
  Place place_;
  std::string held_;  ///< A header, or the first bytes of the marker that ends a body.
  QuoteTracker quoted_;
  bool has_reasoning_ = false;
  bool has_content_ = false;
};

}  // namespace troupe
