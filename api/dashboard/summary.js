// Shows the engine's settings and its totals since it started.

function showSettings(engine) {
  const replicas = engine.data_parallel_size;
  const slots = plural(engine.max_num_seqs, "slot");
  // With windows or recurrent state, a block holds only some layers' part of its tokens.
  const size = engine.kv_cache_tokens === engine.num_blocks * engine.block_size
    ? `of ${engine.block_size} tokens` : `for ${plural(engine.kv_cache_tokens, "token")}`;
  const blocks = `${plural(engine.num_blocks, "KV block")} ${size}`;
  document.title = `${engine.model_name} · Troupe`;
  setText(byId("model"), engine.model_name);
  setText(byId("settings"), [
    engine.device,
    replicas > 1 ? `${replicas} replicas, each with ${slots} and ${blocks}` : `${slots} · ${blocks}`,
    `context ${formatCount(engine.max_model_len)}`,
    `v${engine.version}`,
  ].join(" · "));
}

function showTotals({ time, startTime, engine, counters }) {
  const hasSlo = engine.slo_ttft_ms !== null || engine.slo_tpot_ms !== null;
  // Aborts are left out, as in the Prometheus alert and in Grafana.
  const withinSlo = ratio(counters.withinSlo, counters.finished - counters.aborted);
  setChildren(byId("totals"), [
    figure("Up for", formatSpan(time - startTime)),
    figure("Requests finished", formatCount(counters.finished)),
    figure("Aborted", formatCount(counters.aborted)),
    figure("Failed", formatCount(counters.failed)),
    figure("Rejected", formatCount(counters.rejected)),
    ...(hasSlo ? [figure("Within SLO", formatShare(withinSlo))] : []),
    figure("Prompt tokens", formatCount(counters.promptTokens)),
    figure("Output tokens", formatCount(counters.outputTokens)),
    figure("Prefix hits", formatShare(ratio(counters.prefixHits, counters.prefixQueries))),
    figure("Preemptions", formatCount(counters.preemptions)),
    figure("Recomputed", formatCount(counters.recomputed)),
  ]);
}
