// Compiles a request's structured output for one model, and keeps the latest results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "core/grammar.hpp"
#include "core/request.hpp"
#include "text/tokenizer.hpp"

namespace troupe {

struct GrammarLimits {
  int max_nesting = 64;
  std::int64_t max_work = 2'000'000;  ///< Of compiling; a unit is about one node.
  std::size_t max_cached = 64;
  std::size_t memo_bytes = 8 << 20;  ///< Of the states and masks that one grammar remembers.
  /// Of the compiled forms that requests and the cache hold together, without what they remember.
  std::size_t max_live_bytes = 512 << 20;
  /// Of making masks, for all grammars together, beyond what each token earns and each grammar has
  /// of its own.
  std::int64_t reserve_work = 10'000'000;
};

/// Thread-safe. Each method throws a RequestError that names the field, and the keyword or limit.
class GrammarCompiler {
 public:
  using Warn = std::function<void(std::string_view message)>;

  /// Only ids below `num_tokens` are ever allowed. `warn` is told of each schema that is compiled
  /// without some of the values that it allows.
  GrammarCompiler(std::shared_ptr<const Tokenizer> tokenizer, int num_tokens, GrammarLimits limits,
                  Warn warn = {});
  ~GrammarCompiler();

  /// `format` is the request's, which an output with `tools` needs.
  std::shared_ptr<const Grammar> compile(const StructuredOutput& output,
                                         const ReplyFormat* format = nullptr);
  /// Null where it would take more than a few milliseconds.
  std::shared_ptr<const Grammar> compile_if_quick(const StructuredOutput& output,
                                                  const ReplyFormat* format = nullptr);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Of its schema, its pattern or its choices, and its tools.
std::int64_t size_bytes(const StructuredOutput& output);

}  // namespace troupe
