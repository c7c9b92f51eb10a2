#include "api/http/http_codec.hpp"

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using Progress = RequestReader::Progress;

const std::string post = "POST /a?b=c HTTP/1.1\r\n";
const std::string chunked = post + "Transfer-Encoding: chunked\r\n\r\n";

/// 200 for a whole request and 0 for part of one, under limits of 100 and 10 bytes.
int status_of(const std::string& bytes) {
  RequestReader reader(100, 10);
  reader.feed(bytes);
  try {
    Progress progress = reader.advance();
    if (progress == Progress::head) progress = reader.advance();
    return progress == Progress::whole ? 200 : 0;
  } catch (const HttpError& error) {
    return error.status();
  }
}

TEST_CASE("a request shows its head once, before its body, wherever its bytes are cut") {
  const std::string head = post + "X-Key: Sesame\r\nContent-Length: 5\r\n\r\n";
  const std::string bytes = head + "hello";
  for (std::size_t cut = 0; cut < bytes.size(); ++cut) {
    RequestReader reader(100, 10);
    reader.feed(bytes.substr(0, cut));
    if (cut >= head.size()) REQUIRE(reader.advance() == Progress::head);
    REQUIRE(reader.advance() == Progress::more);
    CHECK(reader.body_size() == (cut >= head.size() ? 5 : 0));
    reader.feed(bytes.substr(cut));
    if (cut < head.size()) REQUIRE(reader.advance() == Progress::head);
    CHECK(reader.head().header("x-key") == "Sesame");
    REQUIRE(reader.advance() == Progress::whole);
    const HttpRequest request = reader.take();
    CHECK(std::vector{request.method, request.path, request.query, request.body} ==
          std::vector<std::string>{"POST", "/a", "b=c", "hello"});
  }
}

TEST_CASE("pipelined requests come one at a time, each with its own framing") {
  RequestReader reader(100, 10);
  reader.feed("HEAD /1 HTTP/1.1\r\n\r\nGET /2 HTTP/1.0\r\n\r\nGE");
  for (const bool is_first : {true, false}) {
    REQUIRE(reader.advance() == Progress::whole);
    const auto [keep_alive, can_chunk, omits_body] = reader.framing();
    CHECK(std::vector{keep_alive, can_chunk, omits_body} == std::vector<bool>(3, is_first));
    CHECK(reader.take().path == (is_first ? "/1" : "/2"));
  }
  CHECK_FALSE(reader.has_begun());
  CHECK(reader.advance() == Progress::more);
  CHECK(reader.has_begun());
}

TEST_CASE("a trailer is not taken for a header") {
  RequestReader reader(100, 10);
  reader.feed(chunked + "2\r\nhe\r\n3\r\nllo\r\n0\r\nX-Key: a\r\n\r\n");
  REQUIRE(reader.advance() == Progress::head);
  REQUIRE(reader.advance() == Progress::whole);
  const HttpRequest request = reader.take();
  CHECK(request.body == "hello");
  CHECK(request.header("x-key").empty());
}

TEST_CASE("a request past a limit, or malformed, gets the status that says so") {
  CHECK(status_of(post + "Content-Length: 10\r\n\r\n0123456789") == 200);
  CHECK(status_of(post + "Content-Length: 11\r\n\r\n") == 413);
  CHECK(status_of(chunked + "6\r\n012345\r\n4\r\n") == 0);
  CHECK(status_of(chunked + "6\r\n012345\r\n5\r\n") == 413);
  CHECK(status_of(post + "X: " + std::string(200, 'a')) == 431);
  CHECK(status_of(chunked + "1;" + std::string(200, 'a')) == 431);
  CHECK(status_of(chunked + "zz\r\n") == 400);
  CHECK(status_of(post + "Transfer-Encoding: gzip\r\n\r\n") == 400);
  CHECK(status_of(post + "Transfer-Encoding: chunked, identity\r\n\r\n") == 400);
}

TEST_CASE("a stream is chunked unless its client cannot take that") {
  const auto stream = [](Framing framing) {
    std::string out = reply_head({}, framing, std::nullopt);
    append_chunk(out, "0123456789", framing);
    append_chunk(out, "", framing);
    return out;
  };
  CHECK(stream({.keep_alive = true}) ==
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\na\r\n0123456789\r\n0\r\n\r\n");
  CHECK(stream({.can_chunk = false}) == "HTTP/1.0 200 OK\r\n\r\n0123456789");
}

}  // namespace
}  // namespace troupe
