// Makes a tokenizer of whichever files a checkpoint has for one.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "text/tokenizer.hpp"

namespace troupe {

/// Gives nothing for a file that the checkpoint lacks.
using ReadFile = std::function<std::optional<std::string>(std::string_view name)>;

/// Reads tokenizer.json, or else vocab.json and merges.txt, whose pipeline is that of the
/// tokenizer's class in `transformers`. `folder` is for messages. Throws SetupError.
Tokenizer read_tokenizer(std::string_view folder, const ReadFile& read);

}  // namespace troupe
