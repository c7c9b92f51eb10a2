// Polls the server and keeps the page in step with what it answers.

const POLL_INTERVAL_MS = 1000;
const STATES = {
  live: { label: "Live", tint: "good" },
  loading: { label: "Loading", tint: "warning" },
  unreachable: { label: "Unreachable", tint: "bad" },
  locked: { label: "Locked", tint: "info" },
};

const metricHistory = new MetricHistory();
const chartGrid = new ChartGrid(byId("charts"));
const waterfall = new Waterfall();
const requestList = new RequestList((record) => waterfall.show(record));
let requestFeed = new RequestFeed();

function showState(state) {
  setText(byId("status"), STATES[state].label);
  byId("status").className = STATES[state].tint;
  byId("main").classList.toggle("stale", state !== "live");
  byId("main").hidden = state === "locked";
  byId("key-form").hidden = state !== "locked";
  byId("forget-key").hidden = apiKey.get() === null;
}

function drawCharts() {
  if (metricHistory.latest) chartGrid.draw(metricHistory.points, Number(byId("range").value));
}

async function refresh() {
  const sample = readSample(await fetchJson("metrics.json"));
  const hasRestarted = metricHistory.add(sample);
  if (hasRestarted) requestFeed = new RequestFeed();
  await requestFeed.update(sample.counters.finished).catch((error) => {
    // The model has loaded, so this 503 is from a server that has no room for a long list just now.
    if (error.state !== "loading") throw error;
  });
  showState("live");
  byId("figures").hidden = false;
  showSettings(sample.engine);
  showTotals(sample);
  setChildren(byId("notices"), diagnose(metricHistory));
  drawCharts();
  requestList.update(requestFeed.records);
}

function showOutage(state) {
  const { latest } = metricHistory;
  const age = latest ? ` The figures below are from ${formatClock(latest.time)}.` : "";
  const words = `This page keeps trying.${age}`;
  showState(state);
  setChildren(byId("notices"), [state === "loading"
    ? notice("warning", "The model is loading.", words)
    : notice("bad", "The server does not answer.", words)]);
}

async function askForKey() {
  setText(byId("key-note"), apiKey.get() === null
    ? "It is kept until this tab closes, and sent only to this server."
    : "The server refused that key.");
  apiKey.forget();
  showState("locked");
  byId("key").focus();
  await new Promise((resolve) => byId("key-form").addEventListener("submit", resolve, { once: true }));
  apiKey.set(byId("key").value.trim());
  byId("key").value = "";
}

async function poll() {
  try {
    await refresh();
  } catch (error) {
    if (!(error instanceof FetchFailure)) reportError(error);
    metricHistory.interrupt();
    if (error.state === "locked") return askForKey().then(poll);
    showOutage(error.state ?? "unreachable");
  }
  setTimeout(poll, POLL_INTERVAL_MS);
}

// A notice that came or went would move the list from under the pointer.
function holdNoticesWhileOver(area) {
  const notices = byId("notices");
  area.addEventListener("pointerenter", () => {
    notices.style.height = `${notices.getBoundingClientRect().height}px`;
  });
  area.addEventListener("pointerleave", () => notices.style.removeProperty("height"));
}

holdNoticesWhileOver(byId("requests"));
addEventListener("resize", drawCharts);
byId("range").addEventListener("change", drawCharts);
byId("key-form").addEventListener("submit", (event) => event.preventDefault());
byId("forget-key").addEventListener("click", () => {
  apiKey.forget();
  location.reload();
});
poll();
