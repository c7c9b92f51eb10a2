// Fetches the server's history, and does arithmetic on its periods.

const MAX_POINTS = 120;
const SHORTEST_RANGE_S = 60;

const sum = (values) => values.reduce((total, value) => total + value, 0);
const ratio = (part, whole) => (whole > 0 ? part / whole : null);
const shareOf = (parts, key) => ratio(parts[key], sum(Object.values(parts)));
const largest = (items, size) => items.reduce((best, item) => (size(item) > size(best) ? item : best), items[0]);

const endOf = (period) => period.start + period.seconds;
const numFinished = ({ requests }) => requests.stop + requests.length + requests.abort + requests.error;
const recomputedShare = ({ tokens }) => ratio(tokens.recomputed, tokens.computed);

// The counts of successive periods, as those of one. Percentiles do not add, so it has none.
function joinPeriods(periods) {
  const join = (group) => Object.fromEntries(Object.keys(periods[0][group]).map((key) =>
    [key, sum(periods.map((period) => period[group][key]))]));
  return {
    start: periods[0].start,
    seconds: sum(periods.map((period) => period.seconds)),
    preemptions: sum(periods.map((period) => period.preemptions)),
    tokens: join("tokens"),
    work_tokens: join("work_tokens"),
    time_seconds: join("time_seconds"),
    requests: join("requests"),
  };
}

class HistoryFeed {
  #history = null;
  #asked = null;

  // A long range has wide points, which change slowly, so it is not fetched at each poll.
  async read(rangeSeconds, { time, startTime }) {
    const asked = `${rangeSeconds} ${startTime}`;
    const isFresh = asked === this.#asked && Math.abs(time - this.#history.time) < this.#history.step_seconds / 4;
    if (isFresh) return this.#history;
    const seconds = Math.min(rangeSeconds, Math.max(SHORTEST_RANGE_S, Math.ceil(time - startTime)));
    this.#history = await fetchJson("history", { seconds, step: Math.ceil(seconds / MAX_POINTS) });
    this.#asked = asked;
    return this.#history;
  }
}
