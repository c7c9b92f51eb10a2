#include "actors/refusal.hpp"

#include <new>
#include <stdexcept>
#include <typeinfo>

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/support/json.hpp"
#include "core/support/working_memory.hpp"

namespace troupe {

RequestError refusal_for(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const RequestError& error) {
    return error;
  } catch (const WorkingMemoryExceeded& error) {
    return {"", fmt::format("the request is too large: working on it takes more memory than the "
                            "limit of {} bytes (--max-working-bytes)",
                            error.limit_bytes())};
  } catch (const std::bad_alloc& error) {
    spdlog::error("cannot prepare a request: out of memory ({})", error.what());
    return {"", "the server has not enough memory to prepare this request",
            RejectReason::queue_full};
  } catch (const std::exception& error) {
    // TROUPE_CHECK throws this very type. Libraries throw those derived from it, like length_error.
    if (typeid(error) == typeid(std::logic_error)) throw;
    const std::string cause = quote(error.what());
    spdlog::error("cannot prepare a request: {}", cause);
    return {"", fmt::format("this request cannot be prepared: {}", cause)};
  }
}

}  // namespace troupe
