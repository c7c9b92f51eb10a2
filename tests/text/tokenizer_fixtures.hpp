// The small trained tokenizers under tests/fixtures/tokenizers.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "tests/support/files.hpp"
#include "text/read_file.hpp"
#include "text/tokenizer.hpp"

namespace troupe::test {

inline std::string read_tokenizer_fixture(const std::string& name) {
  return read_file(fixture("tokenizers/" + name + ".json"));
}

inline Tokenizer load_tokenizer(const std::string& name) {
  return Tokenizer(read_tokenizer_fixture(name));
}

using Files = std::map<std::string, std::string, std::less<>>;

inline ReadFile reader_of(Files files) {
  return [files = std::move(files)](std::string_view name) {
    const auto found = files.find(name);
    return found == files.end() ? std::nullopt : std::optional(found->second);
  };
}

}  // namespace troupe::test
