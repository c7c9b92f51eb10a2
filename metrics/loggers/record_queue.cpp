#include "metrics/loggers/record_queue.hpp"

#include <algorithm>

#include "core/support/overloaded.hpp"

namespace troupe {
namespace {

template <class... Containers>
std::size_t heap_bytes(const Containers&... containers) {
  return ((containers.capacity() * sizeof(typename Containers::value_type)) + ...);
}

std::size_t bytes_of_step(const StepStats& stats) {
  const StepSamples& samples = stats.samples;
  std::size_t bytes = sizeof(stats) + heap_bytes(samples.arrival_to_first_token, samples.itl,
                                                 samples.preempted_time, samples.block_lifetime,
                                                 samples.block_idle_time, samples.block_reuse_gap,
                                                 samples.first_token_senders, stats.tenants);
  for (const RequestName& name : samples.first_token_senders)
    bytes += heap_bytes(name.id, name.traceparent);
  return bytes;
}

std::size_t bytes_of_request(const RequestRecord& record) {
  std::size_t bytes =
      sizeof(record) + heap_bytes(record.id, record.traceparent, record.tracestate, record.error,
                                  record.tenant, record.timeline.stalls, record.choices,
                                  record.delayed_by, record.stragglers, record.system_fingerprint);
  for (const Delay& delay : record.delayed_by) bytes += heap_bytes(delay.id);
  for (const ChoiceRecord& choice : record.choices) bytes += heap_bytes(choice.timeline.stalls);
  return bytes;
}

std::size_t bytes_of_rejection(const RejectionRecord& record) {
  return sizeof(record) + heap_bytes(record.id, record.route, record.field, record.tenant);
}

}  // namespace

std::size_t bytes_of(const StatRecord& record) {
  const Overloaded held{
      [](const std::shared_ptr<const EngineInfo>&) { return sizeof(EngineInfo); },
      [](const std::shared_ptr<const StepStats>& stats) { return bytes_of_step(*stats); },
      [](const std::shared_ptr<const RequestRecord>& done) { return bytes_of_request(*done); },
      [](const std::shared_ptr<const RejectionRecord>& refused) {
        return bytes_of_rejection(*refused);
      }};
  return sizeof(record) + std::visit(held, record);
}

RecordQueue::RecordQueue(const QueueLimits& limits)
    : rooms_{{{}, {limits.step_bytes}, {limits.request_bytes}, {limits.rejection_bytes}}} {}

bool RecordQueue::push(const StatRecord& record) {
  Room& room = rooms_[record.index()];
  const std::size_t bytes = bytes_of(record);
  if (room.used_bytes > 0 && room.used_bytes + bytes > room.limit_bytes) return false;
  records_.push_back(record);
  room.used_bytes += bytes;
  return true;
}

StatRecord RecordQueue::pop() {
  StatRecord record = std::move(records_.front());
  records_.pop_front();
  rooms_[record.index()].used_bytes -= bytes_of(record);
  return record;
}

bool RecordQueue::is_filling() const {
  return std::ranges::any_of(
      rooms_, [](const Room& room) { return room.used_bytes > room.limit_bytes / 2; });
}

}  // namespace troupe
