#include "api/http/exchange.hpp"

#include <boost/json/value.hpp>
#include <spdlog/spdlog.h>

#include "api/random_id.hpp"
#include "core/http_status.hpp"
#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "core/support/working_memory.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

constexpr std::size_t max_id_bytes = 256;

std::string_view error_type(int status) {
  if (status == 401) return "AuthenticationError";
  if (status == 403) return "PermissionDeniedError";
  if (status == 404) return "NotFoundError";
  if (status == 503) return "ServiceUnavailableError";
  return status < 500 ? "BadRequestError" : "InternalServerError";
}

}  // namespace

json::object error_object(int status, std::string_view message, std::string_view field) {
  return {{"error",
           {{"message", to_valid_utf8(message)},
            {"type", error_type(status)},
            {"param", field.empty() ? json::value() : json::value(field)},
            {"code", status}}}};
}

RequestError no_memory_for_reply() {
  spdlog::error("cannot make a reply: out of memory");
  return {"", "the server has not enough memory for this reply", RejectReason::queue_full};
}

Exchange::Exchange(HttpRequest request, std::shared_ptr<Responder> responder,
                   BeforeReply before_reply)
    : request_(std::move(request)),
      responder_(std::move(responder)),
      before_reply_(std::move(before_reply)) {}

json::object Exchange::take_json_body(int max_nesting) {
  try {
    json::value body = parse_json(std::exchange(request_.body, {}), max_nesting, "--max-nesting");
    if (!body.is_object()) throw RequestError("", "the request's body must be a JSON object");
    if (const auto* id = find_member(body.get_object(), "request_id");
        id != nullptr && id->is_string())
      id_in_body_ = first_bytes(id->get_string(), max_id_bytes);
    return std::move(body.get_object());
  } catch (const JsonError& error) {
    throw RequestError("", std::string("the request's body is not valid JSON: ") + error.what());
  }
}

std::string_view Exchange::client_id() const {
  const std::string_view header = request_.header("x-request-id");
  return header.empty() ? id_in_body_ : header;
}

std::string Exchange::id() {
  if (!client_id().empty()) return std::string(first_bytes(client_id(), max_id_bytes));
  if (made_id_.empty()) made_id_ = random_request_id();
  return made_id_;
}

void Exchange::add_header(std::string name, std::string value) {
  headers_.emplace_back(std::move(name), std::move(value));
}

void Exchange::send(int status, std::string content_type, std::string body) {
  send_reply({status, std::move(content_type), std::move(body)}, nullptr);
}

void Exchange::send_reply(HttpReply reply, const RequestError* error) {
  before_reply_(*this, reply.status, error);
  if (reply.status == 503) {
    const bool is_known = error != nullptr && error->retry_after;
    add_header("Retry-After", std::to_string(is_known ? error->retry_after->count() : 1));
  }
  reply.headers = headers_;
  responder_->send(std::move(reply));
}

void Exchange::send_json(const json::value& body, int status) {
  send(status, "application/json", to_json_text(body));
}

void Exchange::send_written(const std::function<std::string()>& write, std::string content_type) {
  std::string body;
  try {
    const WorkingMemory memory(WorkingMemory::no_limit);  // The model's work is not to be wasted.
    body = write();
  } catch (const std::bad_alloc&) {
    return send_error(no_memory_for_reply());
  }
  send(200, std::move(content_type), std::move(body));
}

void Exchange::send_json_later(std::int64_t num_bytes, std::function<std::string()> write) {
  try {
    responder_->share().claim(num_bytes, "its reply");
  } catch (const RequestError& error) {
    return send_error(error);
  }
  responder_->post(lane_for(num_bytes), [self = shared_from_this(), write = std::move(write)] {
    self->send_written(write);
  });
}

void Exchange::send_error(int status, std::string_view message, std::string_view field) {
  send_error(status, RequestError(std::string(field), std::string(message)));
}

void Exchange::send_error(const RequestError& error) {
  send_error(http_status_of(error.reason()), error);
}

void Exchange::send_error(int status, const RequestError& error) {
  std::string body = to_json_text(error_form_(status, error.what(), error.field()));
  send_reply({status, "application/json", std::move(body)}, &error);
}

void Exchange::begin_event_stream() {
  before_reply_(*this, 200, nullptr);
  add_header("Cache-Control", "no-cache");
  add_header("X-Accel-Buffering", "no");  // Or nginx gathers events until a buffer is full.
  responder_->begin_stream(
      {.content_type = "text/event-stream; charset=utf-8", .headers = headers_});
}

}  // namespace troupe
