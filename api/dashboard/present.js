// Picks out of /metrics.json the state of this moment, summed over replicas.

function readPresent({ time, engine, metrics }) {
  const values = (name, label, wanted) => metrics[name].series
    .filter((series) => !label || series.labels[label] === wanted).map((series) => series.value);
  const total = (...which) => sum(values(...which));
  const shareOfBlocks = (state) => total("troupe_kv_blocks", "state", state) / total("troupe_kv_blocks");
  return {
    time,
    engine,
    startTime: total("process_start_time_seconds"),
    runningOnBusiest: Math.max(...values("vllm:num_requests_running")),
    // Named as in /history.
    gauges: {
      requests_in_flight: total("troupe_requests_in_flight"),
      running: total("vllm:num_requests_running"),
      waiting: total("vllm:num_requests_waiting"),
      preempted: total("vllm:num_requests_preempted"),
      waiting_for_slot: total("troupe_choices_waiting", "reason", "slots"),
      waiting_for_kv: total("troupe_choices_waiting", "reason", "kv"),
      waiting_for_intake: total("troupe_choices_waiting", "reason", "intake"),
      kv_usage: shareOfBlocks("used"),
      kv_cached: shareOfBlocks("cached"),
      oldest_waiting_seconds: Math.max(...values("troupe_oldest_waiting_seconds")),
    },
  };
}
