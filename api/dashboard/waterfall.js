// Draws the life of each of a request's choices as a bar, on one axis of time.

const MANY_CHOICES = 16;
const LANE_LABEL_PX = 56;

// A phase that has not reached its end lasts until the choice finished, or until now. Stalls come
// last, to lie on top.
function spansOf(moments, totalMs) {
  const span = (phase, start, end) => ({ phase, start, end: end ?? moments.finished_ms ?? totalMs });
  return [
    span("intake", 0, moments.queued_ms),
    span("queue", moments.queued_ms, moments.scheduled_ms),
    span("prefill", moments.scheduled_ms, moments.first_token_ms),
    span("decode", moments.first_token_ms, moments.finished_ms),
    ...moments.preemptions.map((stall) => span("preempted", stall.start_ms, stall.end_ms)),
  ].filter(({ start, end }) => start !== null && end > start);
}

const percentOf = (ms, totalMs) => `${100 * ms / totalMs}%`;

function bar(moments, totalMs) {
  return html("div", { class: "bar" }, ...spansOf(moments, totalMs).map(({ phase, start, end }) => {
    const title = `Choice ${moments.index}, ${phase}: ${formatMs(end - start)} from ${formatMs(start)}`;
    const piece = html("span", { class: phase, title });
    piece.style.left = percentOf(start, totalMs);
    piece.style.width = percentOf(end - start, totalMs);
    return piece;
  }));
}

function choiceRow(choice, moments, totalMs) {
  return html("tr", {},
    cell("quiet", choice.index),
    cell("lane", bar(moments, totalMs)),
    cell("wide", formatMs(choice.arrival_to_first_token_ms)),
    cell("wide", formatMs(choice.mean_itl_ms)),
    cell("", formatCount(choice.output_tokens)),
    stateCell(choice.finish_reason, choice.state),
    cell("text wide", causeBar(choice.breakdown_ms)));
}

class Waterfall {
  #totalMs = 1;

  constructor() {
    byId("compact").addEventListener("change", () => this.#applyDensity());
    new ResizeObserver(() => this.#drawAxis()).observe(byId("lane-axis"));
  }

  show({ metrics, timelines, omitted_choices }) {
    this.#totalMs = totalMsOf(metrics) || 1;
    byId("choice-rows").replaceChildren(
      ...metrics.choices.map((choice, i) => choiceRow(choice, timelines[i], this.#totalMs)));
    setText(byId("omitted"), omitted_choices ? `${plural(omitted_choices, "choice")} that ended earlier not kept` : "");
    byId("compact-label").hidden = timelines.length <= MANY_CHOICES;
    this.#applyDensity();
    this.#drawAxis();
  }

  #applyDensity() {
    const isCompact = byId("compact").checked && !byId("compact-label").hidden;
    byId("choices").classList.toggle("compact", isCompact);
  }

  #drawAxis() {
    const room = Math.max(2, byId("lane-axis").clientWidth / LANE_LABEL_PX);
    const ticks = multiples(roundStep(this.#totalMs, room), 0, this.#totalMs * (1 - 0.6 / room));
    byId("lane-axis").replaceChildren(...ticks.map((ms) => {
      const label = html("span", {}, ms === 0 ? "0" : formatMs(ms));
      label.style.left = percentOf(ms, this.#totalMs);
      return label;
    }));
  }
}
