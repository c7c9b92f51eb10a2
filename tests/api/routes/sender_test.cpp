#include "api/routes/sender.hpp"

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

TEST_CASE("an SDK's time-out is to a stream's first output, and Envoy's to the end of any reply") {
  const HttpRequest sdk{.headers = {{"x-stainless-read-timeout", "2.5"}}};
  CHECK(patience_of(sdk, true).first_output == 2500ms);
  CHECK(!patience_of(sdk, true).whole_reply);
  CHECK(patience_of(sdk, false).whole_reply == 2500ms);

  const HttpRequest both{.headers = {{"x-stainless-read-timeout", "600"},
                                     {"x-envoy-expected-rq-timeout-ms", "15000"}}};
  CHECK(patience_of(both, true).first_output == 600s);
  CHECK(patience_of(both, true).whole_reply == 15s);
  CHECK(patience_of(both, false).whole_reply == 15s);
}

TEST_CASE("a time-out that is no number above 0, or is endless, is ignored") {
  const char* text = GENERATE("", "0", "-1", "nan", "inf", "1e300", "None", "5 s", "0x10", "1,2");
  const HttpRequest head{
      .headers = {{"x-stainless-read-timeout", text}, {"x-envoy-expected-rq-timeout-ms", text}}};
  CHECK(!patience_of(head, true).first_output);
  CHECK(!patience_of(head, true).whole_reply);
  CHECK(!patience_of(head, false).whole_reply);
}

}  // namespace
}  // namespace troupe
