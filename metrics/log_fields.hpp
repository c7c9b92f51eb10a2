// Log lines whose figures a program can read without parsing their words.
#pragma once

#include <string_view>

#include <boost/json/fwd.hpp>
#include <spdlog/common.h>

namespace troupe {

/// A program that logs JSON registers an spdlog logger of this name. Each of that logger's messages
/// is the members of a JSON object, without the braces.
inline constexpr const char* fields_logger_name = "troupe.fields";

/// Logs `message` alone, or with the fields if that logger exists. Long strings are cut short.
void log_with_fields(spdlog::level::level_enum level, std::string_view message,
                     const boost::json::object& fields);

}  // namespace troupe
