// Writes under a schema's masks, as a model would that copies its prompt. schemas.py runs it.
//
// Each line of input is {"schema": TEXT, "prompts": [TEXT...]}. Each line of output is {"error":
// …}, or {"outputs": […]} with the text for each prompt, or null for one that did not finish.
#include <algorithm>
#include <iostream>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "tests/text/grammar/speller.hpp"

namespace troupe::test {
namespace {

namespace json = boost::json;

/// Of those that are drawn once the prompt cannot be followed.
constexpr int max_drawn_tokens = 1000;

class Copier {
 public:
  json::value answer(const json::value& request) try {
    const auto grammar =
        speller_.compiler.compile(schema(std::string(request.at("schema").as_string())));
    json::array outputs;
    for (const json::value& prompt : request.at("prompts").as_array()) {
      const std::optional<std::string> text = write(*grammar->start(), prompt.as_string());
      outputs.push_back(text ? json::value(*text) : json::value());
    }
    return json::object{{"outputs", std::move(outputs)}};
  } catch (const RequestError& error) {
    return json::object{{"error", error.what()}};
  }

 private:
  /// It follows the prompt as far as the masks allow, and then draws at random.
  std::optional<std::string> write(GrammarState& state, std::string_view prompt) try {
    std::string text;
    const auto take = [&](TokenId token) {
      state.advance(token);
      text += speller_.tokenizer->token_bytes(token);
    };
    while (const auto token = longest_allowed(state, prompt.substr(text.size()))) take(*token);
    for (int count = 0; !state.is_complete(); ++count) {
      if (count == max_drawn_tokens) return std::nullopt;
      take(draw(state));
    }
    return text;
  } catch (const grammar::GrammarError&) {
    return std::nullopt;
  }

  std::optional<TokenId> longest_allowed(GrammarState& state, std::string_view rest) const {
    if (rest.empty()) return std::nullopt;
    const std::vector<std::uint32_t> mask = speller_.mask_of(state);
    std::optional<TokenId> longest;
    std::size_t size = 0;
    for (const TokenId token : speller_.by_first_byte[static_cast<unsigned char>(rest[0])]) {
      const std::string_view bytes = speller_.tokenizer->token_bytes(token);
      if (bytes.size() <= size || !rest.starts_with(bytes) || !allows(mask, token)) continue;
      longest = token;
      size = bytes.size();
    }
    return longest;
  }

  /// It leans towards closing what is open.
  TokenId draw(GrammarState& state) {
    const std::vector<std::uint32_t> mask = speller_.mask_of(state);
    for (const char* closer : {"\"", "]", "}", ","}) {
      const TokenId token = speller_.tokenizer->find(closer).value();
      if (allows(mask, token) && random_() % 3 == 0) return token;
    }
    std::vector<TokenId> allowed;
    for (TokenId token = 0; token < speller_.tokenizer->size(); ++token) {
      if (allows(mask, token)) allowed.push_back(token);
    }
    TROUPE_CHECK(!allowed.empty());
    return allowed[random_() % allowed.size()];
  }

  Speller speller_;
  std::mt19937 random_{1};
};

}  // namespace
}  // namespace troupe::test

int main() try {
  troupe::test::Copier copier;
  for (std::string line; std::getline(std::cin, line);)
    std::cout << troupe::to_json_text(copier.answer(troupe::parse_json(line))) << '\n'
              << std::flush;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
