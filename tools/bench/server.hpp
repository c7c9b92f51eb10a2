// A server under test, as the command line names it.
#pragma once

#include <string>
#include <string_view>

namespace troupe::bench {

struct Server {
  std::string name;
  std::string url;       ///< What the routes follow, such as "http://127.0.0.1:8000/v1".
  std::string model;     ///< Empty until given or asked for.
  bool split_n = false;  ///< Sends n requests for one choice each.
};

/// Reads [NAME=]URL[,model=MODEL][,split-n]. Throws SetupError.
Server parse_server(std::string_view text);

}  // namespace troupe::bench
