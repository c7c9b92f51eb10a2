// A library opened at run time. It is never closed, since its threads and objects may outlive us.
#pragma once

#include <string>
#include <utility>

#include <dlfcn.h>

#include "core/error.hpp"

namespace troupe::cuda {

class SharedLibrary {
 public:
  /// `remedy` ends the message of the SetupError for a missing library or function.
  SharedLibrary(const std::string& path, std::string remedy)
      : remedy_(std::move(remedy)), handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) fail();
  }

  template <class Function>
  void find(const char* name, Function*& function) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
    if (function == nullptr) fail();
  }

 private:
  [[noreturn]] void fail() const {
    const char* why = dlerror();
    throw SetupError(std::string(why != nullptr ? why : "a library is damaged") + "; " + remedy_);
  }

  std::string remedy_;
  void* handle_;
};

}  // namespace troupe::cuda
