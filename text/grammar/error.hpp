// Why a schema or a pattern cannot be compiled.
#pragma once

#include <stdexcept>

namespace troupe::grammar {

/// Its message names the keyword, the feature or the limit.
class GrammarError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A well-formed pattern has a feature that no automaton here can follow.
class UnsupportedPattern : public GrammarError {
 public:
  using GrammarError::GrammarError;
};

/// Compiling or following a grammar took more work than it was given.
class OutOfWork : public std::exception {};

}  // namespace troupe::grammar
