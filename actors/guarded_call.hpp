// Keeps the exceptions of a user's callback out of the engine.
#pragma once

#include <exception>
#include <string_view>
#include <utility>

#include <spdlog/spdlog.h>

namespace troupe {

/// An empty callback is skipped.
template <class Callback, class Argument>
void guarded_call(std::string_view name, const Callback& callback, Argument&& argument) {
  try {
    if (callback) callback(std::forward<Argument>(argument));
  } catch (const std::exception& error) {
    spdlog::error("the {} callback threw: {}", name, error.what());
  } catch (...) {
    spdlog::error("the {} callback threw", name);
  }
}

}  // namespace troupe
