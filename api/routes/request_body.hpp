// Reads the JSON body of a call that may name a model, within the limits on memory.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

#include <boost/json/value.hpp>

#include "api/field.hpp"
#include "api/routes/routes.hpp"
#include "core/support/working_memory.hpp"

namespace troupe {

/// The adapter of this name, or null for a name of the base model. Throws a RequestError for any
/// other.
AdapterPtr require_served(const Call& call, std::string_view model);

boost::json::value read_body(const Call& call);

/// What `parse` makes of the body. The tree of JSON values is freed at once, and what is kept
/// takes the body's place in the request's share.
template <class Parse>
auto parse_body(const Call& call, Parse parse) {
  std::optional<WorkingMemory> memory(call.options.max_working_bytes);
  auto parsed = parse(Field(read_body(call)));
  const std::int64_t growth_bytes = std::max<std::int64_t>(memory->held_bytes(), 0);
  memory.reset();
  call.exchange->responder().share().claim(growth_bytes, "its parsed form");
  return parsed;
}

}  // namespace troupe
