// The chart cards, which share one cursor that a pointer or the arrow keys move.

// Work and time are counted when a request ends, so they come in lumps.
const SMOOTHING_S = 10;

function pointsOf({ points, step_seconds }) {
  const count = Math.max(2, Math.ceil(SMOOTHING_S / step_seconds));
  return points.map((period, i) => ({
    ...period,
    time: period.start + period.seconds / 2,
    smoothed: period.seconds >= SMOOTHING_S ? period : joinPeriods(points.slice(Math.max(0, i + 1 - count), i + 1)),
  }));
}

class Chart {
  #spec;
  #note = html("span", { class: "note quiet" });
  #moment = html("time", { class: "quiet" });
  #readout = html("dl", { class: "readout" });
  #drawing = svg("g");
  #cursor = svg("g");
  #named = [];
  #leads;

  constructor(spec) {
    this.#spec = spec;
    this.#leads = spec.series.find((series) => series.requestOf);
    const label = `${spec.title}. The left and right arrows move through time` +
      (this.#leads ? ", and Enter opens the slowest request." : ".");
    const className = this.#leads ? "plot leads" : "plot";
    this.plot = svg("svg", { class: className, tabindex: 0, role: "img", "aria-label": label },
      this.#drawing, this.#cursor);
    this.card = html("section", { id: spec.id, class: "card chart" },
      html("header", {}, html("h2", {}, spec.title), this.#note, this.#moment), this.#readout, this.plot);
  }

  draw(points, total, times) {
    const { series, least, formatAxis } = this.#spec;
    const shaped = (wanted) => series.filter(({ shape }) => shape === wanted);
    const heights = points.flatMap((point) => [heightOf(shaped("layer"), point), ...series.map(({ read }) => read(point))]);
    this.#named = series.filter(({ isOptional, read }) => !isOptional || read(total) > 0);
    this.scale = new Scale(this.plot.getBoundingClientRect(), times, Math.max(least, ...heights));
    this.#drawing.replaceChildren(
      ...valueAxis(this.scale, formatAxis),
      ...timeAxis(this.scale),
      ...(points.length > 0 ? stack(this.scale, points, shaped("layer")) : []),
      ...shaped(undefined).toReversed().flatMap((each) => curve(this.scale, points, each)),
      ...shaped("dots").flatMap((each) => dots(this.scale, points, each)));
  }

  readOut(period) {
    const { series, format, note } = this.#spec;
    setChildren(this.#readout, this.#named.map(({ name, tint, read, requestOf }) => {
      const [request, value] = [requestOf?.(period), format(read(period))];
      return html("div", {}, html("dt", { class: `key ${tint}` }, name),
        html("dd", {}, request ? requestLink(request, value) : value));
    }));
    setText(this.#note, note(period));
    setText(this.#moment, period.isTotal ? "" : formatClock(period.start));
    this.#cursor.replaceChildren(...(period.isTotal ? [] : cursorMarks(this.scale, period, series)));
  }

  // Where there are dots, the nearest in both directions, so that a narrow spike is easy to hit.
  pointNear(points, { clientX, clientY }) {
    const { left, top } = this.plot.getBoundingClientRect();
    const dotted = points.filter((point) => this.#leads && this.#leads.read(point) !== null);
    const distance = (point) => Math.hypot(left + this.scale.x(point.time) - clientX,
      dotted.length > 0 ? top + this.scale.y(this.#leads.read(point)) - clientY : 0);
    return largest(dotted.length > 0 ? dotted : points, (point) => -distance(point));
  }

  requestAt(period) {
    return this.#leads?.requestOf(period) ?? null;
  }
}

class ChartGrid {
  #charts = CHARTS.map((spec) => new Chart(spec));
  #onChoose;
  #points = [];
  #total = null;
  #cursorTime = null;

  constructor(container, onChoose) {
    this.#onChoose = onChoose;
    container.prepend(...this.#charts.map((chart) => chart.card));
    for (const chart of this.#charts) this.#listenTo(chart);
  }

  // With no cursor, the read-outs are of the whole history, but the gauges are those of this moment.
  draw(history, { gauges }) {
    this.#points = pointsOf(history);
    this.#total = { ...history.total, smoothed: history.total, gauges, isTotal: true };
    const times = { start: Math.min(history.total.start, history.time - SHORTEST_RANGE_S), end: history.time };
    for (const chart of this.#charts) chart.draw(this.#points, this.#total, times);
    this.#moveCursor(this.#cursorPoint());
  }

  #listenTo(chart) {
    const on = (type, listener) => chart.plot.addEventListener(type, listener);
    on("pointermove", (event) => this.#moveCursor(chart.pointNear(this.#points, event)));
    on("click", (event) => this.#choose(chart, chart.pointNear(this.#points, event)));
    on("pointerleave", () => this.#moveCursor(null));
    on("blur", () => this.#moveCursor(null));
    on("keydown", (event) => this.#onKey(chart, event));
  }

  #onKey(chart, event) {
    if (event.key === "Escape") return this.#moveCursor(null);
    if (event.key === "Enter") return this.#choose(chart, this.#cursorPoint());
    const last = this.#points.length - 1;
    const now = this.#cursorTime === null ? last + 1 : this.#points.indexOf(this.#cursorPoint());
    const wanted = { ArrowLeft: now - 1, ArrowRight: now + 1, Home: 0, End: last }[event.key];
    if (wanted === undefined) return;
    event.preventDefault();
    this.#moveCursor(this.#points[Math.min(last, Math.max(0, wanted))]);
  }

  #choose(chart, point) {
    const request = chart.requestAt(point ?? this.#total);
    if (request) this.#onChoose(request);
  }

  #cursorPoint() {
    if (this.#cursorTime === null) return null;
    return largest(this.#points, ({ time }) => -Math.abs(time - this.#cursorTime));
  }

  #moveCursor(point) {
    this.#cursorTime = point?.time ?? null;
    for (const chart of this.#charts) chart.readOut(point ?? this.#total);
  }
}
