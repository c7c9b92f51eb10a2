// The list of requests and its filters. It stands still while someone is using it.

const MAX_LISTED = 50;

// Clients may repeat an id.
const isSameRequest = (a, b) => a.id === b?.id && a.arrival_time === b.arrival_time;

function requestRow({ id, tenant, arrival_time, outcome, state, metrics }) {
  return html("tr", {},
    cell("text name", html("button", { type: "button", title: id, tabindex: -1 }, html("code", {}, id))),
    cell("text wide", tenantName(tenant)),
    cell("wide quiet", formatClock(arrival_time)),
    stateCell(outcome, state),
    cell("wide", formatCount(metrics.output_tokens)),
    cell("", formatMs(totalMsOf(metrics))),
    cell("text", causeBar(metrics.breakdown_ms)));
}

class RequestList {
  #body = byId("request-rows");
  #filters = byId("filters");
  #onChoose;
  #since = 0;
  #latest = [];
  #shown = [];
  #chosen = null;

  constructor(onChoose) {
    this.#onChoose = onChoose;
    this.#body.addEventListener("click", ({ target }) => this.#chooseRowOf(target, 0));
    this.#body.addEventListener("keydown", (event) => this.#onKey(event));
    this.#filters.addEventListener("change", () => this.#refilter());
    byId("show-newer").addEventListener("click", () => this.#redraw());
  }

  get first() {
    return this.#shown.length > 0 ? referenceTo(this.#shown[0]) : null;
  }

  // `period` is the time shown.
  async refresh(period, { gauges }) {
    this.#since = period.start;
    this.#offerTenants(Object.keys(period.tenants));
    setText(byId("in-flight"), formatCount(gauges.requests_in_flight));
    if (!await this.#fetch() || JSON.stringify(this.#latest) === JSON.stringify(this.#shown)) return;
    if (this.#shown.length > 0 && this.#isInUse()) byId("show-newer").hidden = false;
    else this.#redraw();
  }

  // The whole list is one stop for the Tab key.
  mark(record) {
    this.#chosen = record;
    const chosen = this.#shown.findIndex((each) => isSameRequest(each, record));
    [...this.#body.rows].forEach((row, i) => {
      row.setAttribute("aria-current", i === chosen);
      row.querySelector("button").tabIndex = i === Math.max(0, chosen) ? 0 : -1;
    });
  }

  #offerTenants(names) {
    const { tenant } = this.#filters.elements;
    const offered = new Set([...tenant.options].map(({ value }) => value));
    tenant.append(...names.filter((name) => !offered.has(name)).map((name) => html("option", { value: name }, name)));
  }

  #chosenFilters() {
    return Object.fromEntries([...new FormData(this.#filters)].filter(([, value]) => value !== ""));
  }

  // False if no list came that fits the filters: a server may have no room for one just now.
  async #fetch() {
    const filters = this.#chosenFilters();
    const since = filters.sort === "newest" ? {} : { since: this.#since };
    const reply = await fetchJson("requests", { ...filters, ...since, limit: MAX_LISTED, choices: 0 }).catch(() => null);
    if (!reply || JSON.stringify(filters) !== JSON.stringify(this.#chosenFilters())) return false;
    this.#latest = [...reply.in_flight, ...reply.data];
    return true;
  }

  async #refilter() {
    const { state, outcome } = this.#filters.elements;
    outcome.disabled = state.value === "in_flight";
    if (await this.#fetch()) this.#redraw();
  }

  #isInUse() {
    const list = byId("list");
    return list.matches(":hover, :has(:focus-visible)") || list.scrollTop > 0;
  }

  #redraw() {
    this.#shown = this.#latest;
    this.#body.replaceChildren(...this.#shown.map(requestRow));
    byId("list").scrollTop = 0;
    byId("show-newer").hidden = true;
    byId("no-requests").hidden = this.#shown.length > 0;
    this.mark(this.#chosen);
  }

  #onKey(event) {
    const offset = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (offset === undefined) return;
    event.preventDefault();
    this.#chooseRowOf(event.target, offset);
  }

  #chooseRowOf(node, offset) {
    const index = node.closest("tr")?.sectionRowIndex + offset;
    if (!(index in this.#shown)) return;
    this.#body.rows[index].querySelector("button").focus();
    this.mark(this.#shown[index]);
    this.#onChoose(referenceTo(this.#shown[index]));
  }
}
