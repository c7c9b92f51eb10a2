// Shows why a request took as long as it did: its causes, those who delayed it, and its stragglers.

const MAX_STRAGGLERS = 3;

// It also holds for a request in flight, whose time has no end yet.
const totalMsOf = ({ breakdown_ms }) => sum(Object.values(breakdown_ms));

const causesBySize = (breakdown) =>
  CAUSES.filter(({ key }) => breakdown[key] > 0).sort((a, b) => breakdown[b.key] - breakdown[a.key]);

function causeBar(breakdown) {
  return html("div", { class: "causes-bar" }, ...CAUSES.filter(({ key }) => breakdown[key] > 0).map(({ key, name, tint }) => {
    const piece = html("span", { class: tint, title: `${name}: ${formatMs(breakdown[key])}` });
    piece.style.width = `${100 * shareOf(breakdown, key)}%`;
    return piece;
  }));
}

function verdictOf({ outcome, metrics }) {
  const total = formatMs(totalMsOf(metrics));
  const opening = { abort: `Its client left after ${total}`, error: `It failed after ${total}` }[outcome] ??
    (outcome === null ? `It has taken ${total} so far` : `It took ${total}`);
  const [main] = causesBySize(metrics.breakdown_ms);
  if (!main) return [`${opening}.`];
  const share = formatRoughShare(shareOf(metrics.breakdown_ms, main.key));
  return [`${opening}, and ${share} of that went on `, html("strong", {}, main.phrase), "."];
}

// A client may not learn the id of another tenant's request.
function delayOf({ id, tenant, time_ms }, moment) {
  const who = id === null ? "another tenant's request" : requestLink({ id, time: moment }, html("code", {}, id));
  return html("span", { class: "delay" }, who, tenant ? ` (${tenant}) ` : " ", html("strong", {}, formatMs(time_ms)));
}

function stragglerWords({ stragglers }) {
  const worst = stragglers.filter((each) => each.idle_slot_time_ms > 0)
    .sort((a, b) => b.idle_slot_time_ms - a.idle_slot_time_ms).slice(0, MAX_STRAGGLERS);
  return worst.map(({ index, idle_slot_time_ms }) =>
    `Choice ${index} finished last, and its siblings stood idle for ${formatMs(idle_slot_time_ms)} in all.`).join(" ");
}

function showBreakdown(record) {
  const { breakdown_ms, delayed_by } = record.metrics;
  byId("verdict").replaceChildren(...verdictOf(record));
  byId("breakdown").replaceChildren(causeBar(breakdown_ms), html("dl", {}, ...causesBySize(breakdown_ms).map(({ key, name, tint }) =>
    html("div", {}, html("dt", { class: `key ${tint}` }, name), html("dd", {}, formatMs(breakdown_ms[key]))))));
  setChildren(byId("delayed-by"), delayed_by.length === 0 ? [] : [
    html("span", { class: "quiet" }, "Delayed by"),
    ...delayed_by.map((delay) => delayOf(delay, record.arrival_time)),
  ]);
  setText(byId("stragglers"), stragglerWords(record.metrics));
}
