// Sends each HTTP request to its route, past the API key.
#pragma once

#include <atomic>

#include "api/http/http.hpp"
#include "api/routes/refusal_log.hpp"
#include "api/routes/reply_counter.hpp"
#include "api/routes/routes.hpp"

namespace troupe {

class Router final : public HttpHandler {
 public:
  explicit Router(ApiOptions options) : options_(std::move(options)) {}

  /// Until this is called the model counts as loading. `engine` must outlive the server's thread.
  void attach(Engine& engine);

  bool wants_body(const HttpRequest& head) const override;
  void handle(HttpRequest request, std::shared_ptr<Responder> responder) override;
  void refuse(HttpRequest head, int status, const std::string& message,
              std::shared_ptr<Responder> responder) override;

 private:
  std::shared_ptr<Exchange> make_exchange(HttpRequest request,
                                          std::shared_ptr<Responder> responder);
  void note_reply(Exchange& exchange, int status, const RequestError* error);
  std::optional<Tenant> tenant_of(const HttpRequest& request) const;
  bool is_from_unwelcome_page(const HttpRequest& request) const;

  ApiOptions options_;
  ReplyCounter counter_;
  RefusalLog refusal_log_;
  std::atomic<Engine*> engine_ = nullptr;
};

}  // namespace troupe
