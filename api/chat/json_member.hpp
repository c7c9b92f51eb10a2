// Puts JSON that is already text into an object, so that it need not be parsed again.
#pragma once

#include <string>
#include <string_view>

#include <boost/json/fwd.hpp>

namespace troupe {

/// The text of `object`, with the JSON text `value` under `key`. A new key goes last.
std::string with_member(const boost::json::object& object, std::string_view key,
                        std::string_view value);

}  // namespace troupe
