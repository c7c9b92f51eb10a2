#include "tests/support/catch.hpp"
#include "tools/bench/prompt_file.hpp"
#include "tools/bench/server.hpp"

namespace troupe::bench {
namespace {

using namespace std::string_literals;
using test::contains;
using Prompts = std::vector<FilePrompt>;

TEST_CASE("a prompt file reads the same however it was saved") {
  const auto [name, bytes] = GENERATE(table<std::string, std::string>({
      {"p.txt", "é\nb\n"},
      {"p.txt",
       "\xEF\xBB\xBFé\r\n\r\n \t\r\n\xEF\xBB\xBF"
       "b"},
      {"p.txt", "é\rb\r\x1A"},
      {"p.txt", "\xFF\xFE\xE9\0\r\0\n\0b\0"s},
      {"p.txt", "\xFE\xFF\0\xE9\0\n\0b"s},
      {"p.JSONL", "\xEF\xBB\xBF\"é\"\r\n\r\n{\"prompt\": \"b\", \"id\": 2, \"max_tokens\": null}"},
      {"p", "{\n  \"prompt\": \"\\u00e9\"\n}\n{\n  \"prompt\": \"b\"\n}\n"},
      {"p.json", R"([{"prompt": "é"}, "b"])"},
  }));
  CHECK(parse_prompts(bytes, name, false) == Prompts{{false, R"("é")"}, {false, R"("b")"}});
}

TEST_CASE("records give token ids, messages and lengths") {
  CHECK(parse_prompts(R"({"prompt": [1, 2], "max_tokens": 7.0} {"messages": [{"role": "user"}]})",
                      "p.jsonl",
                      false) == Prompts{{false, "[1,2]", 7}, {true, R"([{"role":"user"}])"}});
  CHECK(parse_prompts("{x} \"y\"", "p.txt", true) ==
        Prompts{{true, R"([{"role":"user","content":"{x} \"y\""}])"}});
}

TEST_CASE("a mistake in a prompt file names its line") {
  const auto [bytes, message] = GENERATE(table<std::string, std::string>({
      {" \r\n", "p.jsonl holds no prompts"},
      {"\"a\"\r\n\"caf\xE9\"", "line 2: this is not UTF-8"},
      {"\"\0a\0"s, "line 1: this is not UTF-8"},
      {"\xFF\xFE\n\0a"s, "line 2: this is not UTF-8"},
      {"\"a\"\n\n{\"prompt\": \"b\n\"c\"", "line 3: what starts here is not valid JSON"},
      {"\"a\"\n{\"prompt\": \"b\"", "line 2: what starts here is not valid JSON"},
      {"\"a\"\n{\"text\": \"b\"}", R"(line 2: a record needs either "prompt" or "messages")"},
      {R"(["a", {"prompt": ""}])", "line 1: in item 2 of the list, a prompt must be"},
      {R"({"messages": "a"})", "must be a list of objects"},
      {R"({"prompt": "a", "max_tokens": 0})", "at least 1, got 0"},
      {R"({"prompt": "a", "max_tokens": 1.5})", "at least 1, got 1.5"},
  }));
  CHECK_THROWS_WITH(parse_prompts(bytes, "p.jsonl", false), contains(message));
}

TEST_CASE("a server may be given by its root, its base URL or a route") {
  const std::string text = GENERATE("localhost:81", "http://localhost:81/", "localhost:81/v1/",
                                    "HTTP://localhost:81/v1/chat/completions");
  CHECK(parse_server(text).url == "http://localhost:81/v1");
  CHECK(parse_server(text).name == "localhost:81");
}

TEST_CASE("a server has a name and settings") {
  const Server server = parse_server("a b=https://[::1]/x=y,split-n,model=org/m=1");
  CHECK(server.name == "a b");
  CHECK(server.url == "https://[::1]/x=y/v1");
  CHECK(server.model == "org/m=1");
  CHECK(server.split_n);
  CHECK_THROWS_WITH(parse_server("localhost,split"), contains("not a server's setting"));
  CHECK_THROWS_WITH(parse_server("ftp://localhost"), contains("neither http nor https"));
  CHECK_THROWS_WITH(parse_server("localhost:port"), contains("not a URL"));
  CHECK_THROWS_WITH(parse_server("http://me:secret@localhost"),
                    contains("--api-key") && !contains("secret"));
}

}  // namespace
}  // namespace troupe::bench
