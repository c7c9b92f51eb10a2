// Makes a tokenizer of whichever files a checkpoint has for one.
#pragma once

#include <string_view>

#include "text/read_file.hpp"
#include "text/tokenizer.hpp"

namespace troupe {

/// Reads tokenizer.json, or else vocab.json and merges.txt, or else vocab.txt, with the tokens and
/// settings that AutoTokenizer takes from the files beside them. `folder` is for messages. Throws
/// SetupError.
Tokenizer read_tokenizer(std::string_view folder, const ReadFile& read);

}  // namespace troupe
