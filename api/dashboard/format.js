// Writes numbers with their units, and a dash where there is no value.

const NO_VALUE = "–";
const wholeNumber = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const shortNumber = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

const orDash = (format) => (value) => (value === null ? NO_VALUE : format(value));

const formatCount = orDash(wholeNumber.format);
const formatAmount = orDash((amount) => (amount < 1e6 ? formatCount(amount) : shortNumber.format(amount)));
const formatRate = orDash((rate) => (rate < 100 ? rate.toFixed(1) : formatCount(rate)));
const formatShare = orDash((share) => `${Number((share * 100).toFixed(1))}%`);
const formatRoughShare = orDash((share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.round(share * 100)}%`));
const formatClock = (unixSeconds) => timeOfDay.format(unixSeconds * 1000);

const formatMs = orDash((ms) =>
  (ms < 999.5 ? `${threeDigits.format(ms)} ms` : `${threeDigits.format(ms / 1000)} s`));
const formatSeconds = orDash((seconds) => (seconds === 0 ? "0 s" : formatMs(1000 * seconds)));

function formatSpan(seconds) {
  if (seconds < 120) return `${Math.max(1, Math.round(seconds))} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const inWords = new Intl.ListFormat("en-GB");

// The least of 1, 2, 5, 10, 20, … that covers `extent` in at most `count` steps.
function roundStep(extent, count) {
  const decade = 10 ** Math.floor(Math.log10(extent / count));
  return decade * [1, 2, 5, 10].find((multiple) => multiple * decade * count >= extent);
}

function multiples(step, first, last) {
  const values = [];
  for (let i = Math.ceil(first / step); i <= last / step + 1e-9; i++) values.push(i * step);
  return values.map((value) => value || 0);
}
