#include "actors/kv_events/publisher.hpp"

#include <algorithm>
#include <utility>

#include <spdlog/spdlog.h>
#include <sys/eventfd.h>

#include "core/error.hpp"

namespace troupe {
namespace {

constexpr std::size_t number_bytes = 8;
constexpr std::uint64_t end_of_replay = ~std::uint64_t{0};

std::string big_endian(std::uint64_t number) {
  std::string bytes(number_bytes, '\0');
  for (std::size_t i = number_bytes; i-- > 0; number >>= 8) bytes[i] = static_cast<char>(number);
  return bytes;
}

std::uint64_t from_big_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (const unsigned char byte : bytes) number = number << 8 | byte;
  return number;
}

/// As in vLLM, an endpoint that names a host is that of a subscriber which listens.
bool is_to_listen_on(std::string_view endpoint) {
  return endpoint.starts_with("ipc://") || endpoint.find('*') != std::string_view::npos ||
         endpoint.find("::") != std::string_view::npos;
}

}  // namespace

KvPublisher::KvPublisher(const KvEventsConfig& config, int replica)
    : config_(config_of_replica(config, replica)),
      replica_(replica),
      live_(ZmqSocket::Kind::publisher, config.hwm),
      bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!bell_.is_open()) throw SetupError("--kv-events-config: no file descriptor is left");
  if (is_to_listen_on(config_.endpoint)) {
    config_.endpoint = live_.bind(config_.endpoint);
  } else {
    live_.connect(config_.endpoint);
  }
  if (config_.replay_endpoint) {
    // ZeroMQ may still count half of its limit that a peer has read, and a whole replay must fit.
    replay_.emplace(ZmqSocket::Kind::router, 2 * (config.buffer_steps + 1));
    config_.replay_endpoint = replay_->bind(*config_.replay_endpoint);
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

KvPublisher::~KvPublisher() {
  thread_.request_stop();
  eventfd_write(bell_.number(), 1);
}

void KvPublisher::publish(std::vector<KvChange> changes) {
  const auto now = std::chrono::system_clock::now();
  const std::lock_guard lock(mutex_);
  if (std::ssize(queue_) >= config_.max_queue_size) {
    queue_.clear();
    changes.insert(changes.begin(), KvChange{{.kind = KvEvent::Kind::cleared}});
  }
  queue_.push_back({now, std::move(changes)});
  eventfd_write(bell_.number(), 1);
}

void KvPublisher::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    (replay_ ? *replay_ : live_).wait_or(bell_.number());
    eventfd_t count = 0;
    eventfd_read(bell_.number(), &count);
    try {
      send_queued();
      if (replay_) answer_replay();
    } catch (const std::bad_alloc&) {
      spdlog::error("some KV events were lost for lack of memory");
    }
  }
}

void KvPublisher::send_queued() {
  std::unique_lock lock(mutex_);
  const std::vector<KvBatch> batches = std::exchange(queue_, {});
  lock.unlock();
  for (const KvBatch& batch : batches) {
    recent_.push_back(encode_kv_batch(batch, replica_));
    live_.send({config_.topic, big_endian(next_number_++), recent_.back()});
    if (!replay_ || std::ssize(recent_) > config_.buffer_steps) recent_.pop_front();
  }
}

/// A request is its sender, an empty frame, and the number of the first batch that it wants.
void KvPublisher::answer_replay() {
  const std::vector<std::string> request = replay_->receive();
  if (request.size() != 3 || request[2].size() != number_bytes) return;
  const std::uint64_t oldest = next_number_ - recent_.size();
  const std::uint64_t first = std::max(from_big_endian(request[2]), oldest);
  for (std::uint64_t number = first; number < next_number_; ++number)
    replay_->send({request[0], "", config_.topic, big_endian(number), recent_[number - oldest]});
  replay_->send({request[0], "", "", big_endian(end_of_replay), ""});
}

std::vector<KvOutlet> start_kv_publishers(std::string_view config_json, int num_replicas) {
  const std::optional<KvEventsConfig> config = parse_kv_events_config(config_json);
  if (!config) return {};
  std::vector<KvOutlet> outlets(num_replicas);
  for (int replica = 0; replica < num_replicas; ++replica) {
    const auto publisher = std::make_shared<KvPublisher>(*config, replica);
    outlets[replica].publish = std::bind_front(&KvPublisher::publish, publisher);
    outlets[replica].config = publisher->config();
  }
  spdlog::warn("KV events are published at {}; whoever can subscribe can read every prompt",
               outlets[0].config.endpoint);
  return outlets;
}

}  // namespace troupe
