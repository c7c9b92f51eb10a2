// Publishes one replica's KV events over ZeroMQ, and replays them on request, on its own thread.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "actors/kv_events/batch.hpp"
#include "actors/kv_events/config.hpp"
#include "actors/kv_events/outlet.hpp"
#include "actors/kv_events/socket.hpp"
#include "metrics/loggers/descriptor.hpp"

namespace troupe {

class KvPublisher {
 public:
  /// Throws SetupError.
  KvPublisher(const KvEventsConfig& config, int replica);
  KvPublisher(const KvPublisher&) = delete;
  KvPublisher& operator=(const KvPublisher&) = delete;
  ~KvPublisher();

  /// With the endpoints that are in use.
  const KvEventsConfig& config() const { return config_; }

  /// Never waits. If the queue is full, it gives way to the news that all blocks were cleared.
  void publish(std::vector<KvChange> changes);

 private:
  void run(const std::stop_token& stop);
  void send_queued();
  void answer_replay();

  KvEventsConfig config_;
  int replica_;
  ZmqSocket live_;
  std::optional<ZmqSocket> replay_;
  std::uint64_t next_number_ = 0;
  std::deque<std::string> recent_;  ///< The batches before `next_number_`, encoded.
  Descriptor bell_;                 ///< Wakes the thread.

  std::mutex mutex_;
  std::vector<KvBatch> queue_;
  std::jthread thread_;
};

/// One for each replica, or none if `config_json` leaves events off. Throws SetupError.
std::vector<KvOutlet> start_kv_publishers(std::string_view config_json, int num_replicas);

}  // namespace troupe
