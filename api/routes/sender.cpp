#include "api/routes/sender.hpp"

namespace troupe {

void describe_sender(const Call& call, bool is_streamed, Request& request) {
  const HttpRequest& head = call.exchange->request();
  request.tenant = call.tenant.name;
  request.is_streamed = is_streamed;
  request.arrival = head.arrival;
  request.traceparent = head.header("traceparent");
  request.tracestate = head.list_header("tracestate");
}

}  // namespace troupe
