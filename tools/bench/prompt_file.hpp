// Reads prompts from a file of plain lines or of JSON.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::bench {

struct FilePrompt {
  bool is_chat = false;
  std::string json;  ///< The value of `messages` or of `prompt`.
  std::optional<int> output_len;

  bool operator==(const FilePrompt&) const = default;
};

/// `as_chat` makes each text a user's message. Throws a SetupError that names the file and line.
std::vector<FilePrompt> parse_prompts(std::string_view bytes, const std::string& file_name,
                                      bool as_chat);

}  // namespace troupe::bench
