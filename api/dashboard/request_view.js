// Shows the request that the address names, and follows it until it has finished.

function requestFigures({ tenant, arrival_time, metrics }) {
  // Null for a client that may not learn what was cached.
  const { work_tokens } = metrics;
  const wasted = work_tokens && sum(Object.values(work_tokens)) - work_tokens.delivered;
  return [
    figure("Tenant", tenantName(tenant)),
    figure("Arrived", formatClock(arrival_time)),
    figure("TTFT", formatMs(metrics.arrival_to_first_token_ms)),
    figure("Longest gap", formatMs(metrics.max_itl_ms)),
    figure("Prompt", formatCount(metrics.prompt_tokens)),
    figure("Cached", formatCount(metrics.cached_tokens)),
    figure("Output", formatCount(metrics.output_tokens)),
    figure("Wasted", formatCount(wasted)),
    figure("Preemptions", formatCount(metrics.num_preemptions)),
    figure("Device", formatMs(metrics.device_time_ms)),
  ];
}

class RequestView {
  record = null;
  #waterfall = new Waterfall();
  #fallback = null;
  #wanted = null;
  #isSettled = false;

  // Until the address names a request, it shows the first `fallback` that it is given.
  async refresh(fallback) {
    this.#fallback ??= fallback;
    const request = addressedRequest() ?? this.#fallback;
    if (!request) return;
    const href = requestHref(request);
    if (href === this.#wanted && this.#isSettled) return;
    if (href !== this.#wanted) byId("choices").scrollTop = 0;
    this.#wanted = href;
    this.#isSettled = false;
    const reply = await fetchJson(`requests/${encodeURIComponent(request.id)}`, request.time ? { at: request.time } : {})
      .catch((error) => error);
    if (href !== this.#wanted) return;
    const hasFailed = reply instanceof Error;
    this.#isSettled = hasFailed ? reply.state === "refused" : reply.outcome !== null;
    this.record = hasFailed ? null : reply;
    this.#draw(request.id);
  }

  reveal() {
    byId("waterfall").scrollIntoView({ block: "nearest" });
  }

  #draw(id) {
    const { record } = this;
    setText(byId("chosen-id"), id);
    byId("chosen-id").title = id;
    byId("chosen").hidden = byId("chosen-link").hidden = record === null;
    byId("no-choice").hidden = record !== null;
    if (record === null) {
      return setText(byId("no-choice"), this.#isSettled
        ? "The server does not have this request. It keeps the latest ones, and the slowest of the last hour."
        : "The server has not sent this request yet.");
    }
    byId("chosen-link").href = requestHref(referenceTo(record));
    setText(byId("chosen-error"), record.error ?? "");
    byId("chosen-error").hidden = record.error === null;
    showBreakdown(record);
    byId("chosen-figures").replaceChildren(...requestFigures(record));
    this.#waterfall.show(record);
  }
}
