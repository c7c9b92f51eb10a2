// Troupe's public C++ API: a model being served, without HTTP.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "actors/callbacks.hpp"
#include "actors/engine_options.hpp"
#include "core/adapter.hpp"
#include "core/request.hpp"
#include "core/version.hpp"
#include "metrics/snapshot.hpp"
#include "metrics/stat_logger.hpp"
#include "text/tokenizer.hpp"

namespace troupe {

struct EngineParts;

enum class EngineState : std::uint8_t { serving, shutting_down, failed };

/// Any thread may call any method. Only those that say so wait.
///
/// It logs a line for each request to spdlog's default logger, which writes to standard output. No
/// reply completes while that write blocks, so install an asynchronous logger if it can.
class Engine {
 public:
  /// Loads the model, downloading it if need be. Throws SetupError.
  explicit Engine(const EngineOptions& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  /// Shuts down with no grace, and waits for the step in progress.
  ~Engine();

  const EngineInfo& info() const;
  const Tokenizer& tokenizer() const;
  EngineState state() const;

  RequestId submit(Request request, RequestCallbacks callbacks);
  /// Ends a request's choices as `abort`. It still gets its final record.
  void cancel(RequestId id);
  /// Gives the tokens that a request with this prompt would have.
  void tokenize(Prompt prompt, TokenizeCallback callback);

  /// Forgets every cached prefix, on every replica. Requests in flight keep their blocks.
  void reset_prefix_cache();

  /// Waits for the metrics actor, but never for a step. Throws std::runtime_error if that very
  /// actor has failed.
  MetricsSnapshot metrics() const;

  /// The logger gets `on_start`, then every record from now until shutdown. `name` labels its count
  /// of dropped records. Throws SetupError if either argument is empty.
  void add_stat_logger(std::string name, std::shared_ptr<StatLogger> logger);
  /// Makes each jsonl: logger open its path again, as it must after its file is rotated.
  void reopen_stat_files();

  /// Refuses new requests and waits up to `grace` for those in flight, then ends the rest as
  /// errors. Then waits up to two seconds for the stat loggers to deliver what they have. An
  /// actor that does not stop in five seconds, as in a callback that blocks, fails the engine.
  /// A paused engine resumes first.
  void shutdown(Duration grace);

  /// Waits for the files to be read. Requests in flight keep the load that they have. This and
  /// `unload_adapter` throw RequestError.
  AdapterPtr load_adapter(const std::string& name, const std::string& path, bool replaces = false);
  void unload_adapter(const std::string& name);
  /// Null if there is none of that name.
  AdapterPtr find_adapter(std::string_view name) const;
  std::vector<AdapterPtr> adapters() const;

 private:
  friend class ServerPort;
  friend std::unique_ptr<Engine> assemble_engine(const EngineOptions& options, EngineParts parts);

  Engine(const EngineOptions& options, EngineParts parts);

  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace troupe
