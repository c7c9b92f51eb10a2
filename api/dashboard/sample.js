// Picks out of one reply of /metrics.json what the page uses, summed over engines.

const sum = (values) => values.reduce((total, value) => total + value, 0);
const ratio = (part, whole) => (whole > 0 ? part / whole : null);

function valueOf(family, label, wanted) {
  const matching = family.series.filter((series) => !label || series.labels[label] === wanted);
  return sum(matching.map((series) => series.value));
}

// `counts` are cumulative and have one entry more than `bounds`: that of the unbounded bucket.
function histogramOf({ series }) {
  const bounds = series[0].buckets.map((bucket) => bucket.le);
  const counts = bounds.map((_, i) => sum(series.map((each) => each.buckets[i].count)));
  return { bounds, counts: [...counts, sum(series.map((each) => each.count))] };
}

function countersOf(metrics) {
  return {
    finished: valueOf(metrics.troupe_requests_total),
    aborted: valueOf(metrics.troupe_requests_total, "outcome", "abort"),
    failed: valueOf(metrics.troupe_requests_total, "outcome", "error"),
    rejected: valueOf(metrics.troupe_requests_rejected_total),
    queueFull: valueOf(metrics.troupe_requests_rejected_total, "reason", "queue_full"),
    tooLong: valueOf(metrics.troupe_requests_rejected_total, "reason", "too_long"),
    withinSlo: valueOf(metrics.troupe_requests_within_slo_total),
    promptTokens: valueOf(metrics.troupe_prompt_tokens_total),
    outputTokens: valueOf(metrics["vllm:generation_tokens_total"]),
    computed: valueOf(metrics.troupe_computed_tokens_total),
    prefilled: valueOf(metrics.troupe_computed_tokens_total, "kind", "prefill"),
    recomputed: valueOf(metrics.troupe_computed_tokens_total, "kind", "recompute"),
    preemptions: valueOf(metrics["vllm:num_preemptions_total"]),
    prefixQueries: valueOf(metrics["vllm:prefix_cache_queries_total"]),
    prefixHits: valueOf(metrics["vllm:prefix_cache_hits_total"]),
  };
}

function gaugesOf(metrics) {
  const blocks = metrics.troupe_kv_blocks;
  const running = metrics["vllm:num_requests_running"];
  return {
    inFlight: valueOf(metrics.troupe_requests_in_flight),
    running: valueOf(running),
    runningOnBusiest: Math.max(...running.series.map((series) => series.value)),
    waiting: valueOf(metrics["vllm:num_requests_waiting"]),
    preempted: valueOf(metrics["vllm:num_requests_preempted"]),
    waitingForSlots: valueOf(metrics.troupe_choices_waiting, "reason", "slots"),
    waitingForKv: valueOf(metrics.troupe_choices_waiting, "reason", "kv"),
    waitingForIntake: valueOf(metrics.troupe_choices_waiting, "reason", "intake"),
    kvUsed: ratio(valueOf(blocks, "state", "used"), valueOf(blocks)),
    kvCached: ratio(valueOf(blocks, "state", "cached"), valueOf(blocks)),
  };
}

function readSample({ time, engine, metrics }) {
  return {
    time,
    engine,
    startTime: valueOf(metrics.process_start_time_seconds),
    counters: countersOf(metrics),
    gauges: gaugesOf(metrics),
    ttft: histogramOf(metrics["vllm:time_to_first_token_seconds"]),
    gaps: histogramOf(metrics["vllm:inter_token_latency_seconds"]),
  };
}
