// Shows the engine's settings, and the totals and bills of the time shown.

// The Prometheus alert has the same threshold.
const SLO_SHARE = 0.95;

function showSettings({ engine, time, startTime }) {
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
    `up ${formatSpan(time - startTime)}`,
  ].join(" · "));
}

function showTotals(total, engine) {
  const { requests, tokens } = total;
  const hasSlo = engine.slo_ttft_ms !== null || engine.slo_tpot_ms !== null;
  const withinSlo = ratio(requests.within_slo, requests.within_slo + requests.missed_slo);
  const delivered = shareOf(total.work_tokens, "delivered");
  const unwanted = (name, count, level) => figure(name, formatCount(count), count > 0 ? level : "");
  const share = (name, value, least) => figure(name, formatShare(value), value !== null && value < least ? "bad" : "");
  setChildren(byId("totals"), [
    figure("In the last", formatSpan(total.seconds)),
    figure("Completed", formatCount(requests.stop + requests.length)),
    unwanted("Aborted", requests.abort, "warning"),
    unwanted("Failed", requests.error, "bad"),
    unwanted("Rejected", requests.rejected, "warning"),
    ...(hasSlo ? [share("Within SLO", withinSlo, SLO_SHARE)] : []),
    share("Work delivered", delivered, 1 - ABANDONED_SHARE),
    figure("Prompt tokens", formatAmount(tokens.prompt)),
    figure("Output tokens", formatAmount(tokens.output)),
    figure("Prefix hits", formatShare(ratio(tokens.prefix_hits, tokens.prefix_queries))),
    unwanted("Preemptions", total.preemptions, "warning"),
  ]);
}

function showBills({ tenants }) {
  const byCost = Object.entries(tenants).sort(([, a], [, b]) => b.device_seconds - a.device_seconds);
  setChildren(byId("tenant-rows"), byCost.map(([name, used]) => html("tr", {},
    html("td", { class: "text name", title: name }, name),
    cell("", formatAmount(used.requests)),
    cell("wide", formatAmount(used.rejected)),
    cell("wide", formatAmount(used.prompt_tokens)),
    cell("", formatAmount(used.output_tokens)),
    cell("", formatSeconds(used.device_seconds)),
    cell("", formatAmount(used.kv_block_seconds)))));
}
