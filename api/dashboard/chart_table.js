// What each chart shows. `least` is the lowest top of its value axis.
//
// `read` and `note` get a period of /history, which also has `smoothed`: the counts of the periods
// that lead up to it. A series is a line unless its `shape` is "layer" or "dots". One that
// `isOptional` is named only if the time shown has some of it.

const rateOf = (count, { smoothed }) => ratio(count(smoothed), smoothed.seconds);
const timeAxisLabel = (ms) => (ms === 0 ? "0" : formatMs(ms));
const gaugeNote = (what) => (period) => `${period.isTotal ? "now" : "peak"}; ${what}`;

function latencyChart(id, title) {
  const figureOf = (field) => (period) => period.latency[id]?.[field] ?? null;
  const line = (name, tint) => ({ name, tint, read: figureOf(`${name}_ms`) });
  return {
    id,
    title,
    note: (period) => plural(figureOf("count")(period) ?? 0, "sample") +
      (period.isTotal ? "; a dot opens its request" : ""),
    format: formatMs,
    formatAxis: timeAxisLabel,
    least: 1,
    series: [
      line("p50", "blue"), line("p90", "violet"), line("p99", "gold"),
      { ...line("max", "red"), shape: "dots", requestOf: figureOf("slowest") },
    ],
  };
}

function wasteNote({ smoothed: { work_tokens } }) {
  const worst = largest(FATES.slice(1), ({ key }) => work_tokens[key]);
  if (work_tokens[worst.key] === 0) return "tokens a second; none wasted";
  return `${formatRoughShare(1 - shareOf(work_tokens, "delivered"))} wasted, most on ${worst.phrase}`;
}

const CHARTS = [
  latencyChart("ttft", "Time to first token"),
  latencyChart("itl", "Gap between tokens"),
  latencyChart("e2e", "Whole request"),
  {
    id: "goodput",
    title: "Goodput",
    note: wasteNote,
    format: orDash((rate) => `${formatRate(rate)}/s`),
    formatAxis: (rate) => `${shortNumber.format(rate)}/s`,
    least: 10,
    series: [
      { name: "tokens computed", tint: "blue", read: (period) => rateOf(({ tokens }) => tokens.computed, period) },
      ...FATES.map(({ key, name, tint }, i) => ({
        name, tint, shape: "layer", isOptional: i > 1,
        read: (period) => rateOf(({ work_tokens }) => work_tokens[key], period),
      })),
    ],
  },
  {
    id: "causes",
    title: "Where the time went",
    note: () => "of the requests that ended",
    format: formatRoughShare,
    formatAxis: formatShare,
    least: 1,
    series: CAUSES.map(({ key, name, tint }, i) => ({
      name, tint, shape: "layer", isOptional: i > 0, read: ({ smoothed }) => shareOf(smoothed.time_seconds, key),
    })),
  },
  {
    id: "wait",
    title: "Oldest wait",
    note: gaugeNote("the longest that any choice has waited"),
    format: formatMs,
    formatAxis: timeAxisLabel,
    least: 1000,
    series: [{ name: "waited", tint: "gold", isFilled: true, read: ({ gauges }) => 1000 * gauges.oldest_waiting_seconds }],
  },
  {
    id: "occupancy",
    title: "Choices",
    note: gaugeNote("waiting includes preempted"),
    format: formatCount,
    formatAxis: shortNumber.format,
    least: 4,
    series: [
      { name: "running", tint: "blue", isFilled: true, read: ({ gauges }) => gauges.running },
      { name: "waiting", tint: "gold", read: ({ gauges }) => gauges.waiting },
      { name: "preempted", tint: "red", read: ({ gauges }) => gauges.preempted },
    ],
  },
  {
    id: "kv",
    title: "KV cache",
    note: gaugeNote("cached blocks count as free"),
    format: formatShare,
    formatAxis: formatShare,
    least: 1,
    series: [
      { name: "used", tint: "blue", isFilled: true, read: ({ gauges }) => gauges.kv_usage },
      { name: "cached", tint: "grey", read: ({ gauges }) => gauges.kv_cached },
    ],
  },
];
