// Polls the server and keeps the page in step with what it answers.

const POLL_INTERVAL_MS = 1000;
const STATES = {
  live: { label: "Live", tint: "good" },
  loading: { label: "Loading", tint: "warning" },
  unreachable: { label: "Unreachable", tint: "bad" },
  locked: { label: "Locked", tint: "info" },
};

const historyFeed = new HistoryFeed();
const requestView = new RequestView();
const requestList = new RequestList((request) => choose(request, { shouldScroll: false }));
const chartGrid = new ChartGrid(byId("charts"), (request) => choose(request, { shouldScroll: true }));
let firstStartTime = null;
let shown = null;

function showState(state) {
  setText(byId("status"), STATES[state].label);
  byId("status").className = STATES[state].tint;
  byId("main").classList.toggle("stale", state !== "live");
  byId("main").hidden = state === "locked";
  byId("key-form").hidden = state !== "locked";
  byId("forget-key").hidden = apiKey.get() === null;
}

function drawCharts() {
  if (shown) chartGrid.draw(shown.history, shown.present);
}

async function refresh() {
  const present = readPresent(await fetchJson("metrics.json"));
  const [history, recent] = await Promise.all([
    historyFeed.read(Number(byId("range").value), present),
    fetchJson("history", { seconds: RECENT_S, points: 0 }),
  ]);
  await requestList.refresh(history.total, present);
  await requestView.refresh(requestList.first);
  firstStartTime ??= present.startTime;
  const isFirst = shown === null;
  shown = { present, history };
  showState("live");
  byId("figures").hidden = false;
  showSettings(present);
  setChildren(byId("notices"), [...diagnose(present, recent.total, firstStartTime), pastIncident(history)].filter(Boolean));
  showTotals(history.total, present.engine);
  showBills(history.total);
  drawCharts();
  requestList.mark(requestView.record);
  if (isFirst && addressedRequest()) requestView.reveal();
}

async function openAddressed({ shouldScroll }) {
  await requestView.refresh(requestList.first);
  requestList.mark(requestView.record);
  if (shouldScroll) requestView.reveal();
}

function choose(request, options) {
  const href = requestHref(request);
  // Moving through the list would otherwise fill the browser's history.
  if (options.shouldScroll && href !== location.hash) window.history.pushState(null, "", href);
  else window.history.replaceState(null, "", href);
  openAddressed(options);
}

async function saveTimeline(event) {
  event.preventDefault();
  const link = byId("timeline");
  const failure = await saveJson(link.getAttribute("href"), "troupe-timeline.json").catch((error) => error);
  setText(link, failure ? `Timeline (${failure.message})` : "Timeline");
}

function showOutage(state) {
  const age = shown ? ` The figures below are from ${formatClock(shown.present.time)}.` : "";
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
    if (!document.hidden) await refresh();
  } catch (error) {
    if (!(error instanceof FetchFailure)) reportError(error);
    if (error.state === "locked") return askForKey().then(poll);
    showOutage(error.state === "loading" ? "loading" : "unreachable");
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
addEventListener("hashchange", () => openAddressed({ shouldScroll: true }));
// A link to the request that the address already names changes nothing, but should still lead there.
addEventListener("click", ({ target }) => {
  if (target.closest("a")?.href === location.href) requestView.reveal();
});
byId("timeline").addEventListener("click", saveTimeline);
byId("key-form").addEventListener("submit", (event) => event.preventDefault());
byId("forget-key").addEventListener("click", () => {
  apiKey.forget();
  location.reload();
});
poll();
