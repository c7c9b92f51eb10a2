// Fetches the server's JSON with the API key, which lasts as long as the tab.

const KEY_ITEM = "troupe-api-key";
const FETCH_TIMEOUT_MS = 10000;

const apiKey = {
  get: () => sessionStorage.getItem(KEY_ITEM),
  set: (key) => sessionStorage.setItem(KEY_ITEM, key),
  forget: () => sessionStorage.removeItem(KEY_ITEM),
};

// `state` is "locked", "loading", "refused" or "unreachable".
class FetchFailure extends Error {
  constructor(state, message = state) {
    super(message);
    this.state = state;
  }
}

async function fetchJson(relativeUrl, query = {}) {
  const search = String(new URLSearchParams(query));
  const reply = await fetch(search ? `${relativeUrl}?${search}` : relativeUrl, {
    headers: apiKey.get() === null ? {} : { Authorization: `Bearer ${apiKey.get()}` },
    cache: "no-store",
    signal: AbortSignal.timeout(FETCH_TIMEOUT_MS),
  }).catch(() => null);
  const body = await reply?.json().catch(() => null);
  if (reply?.ok && body) return body;
  if (reply?.status === 401) throw new FetchFailure("locked");
  if (reply?.status < 500 && body?.error) throw new FetchFailure("refused", body.error.message);
  // A proxy with nothing behind it also says 503, but not in the server's words.
  const isLoading = body?.error?.type === "ServiceUnavailableError";
  throw new FetchFailure(isLoading ? "loading" : "unreachable");
}

// A plain link could not send the key.
async function saveJson(relativeUrl, fileName) {
  const text = JSON.stringify(await fetchJson(relativeUrl));
  const url = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  html("a", { href: url, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(url), FETCH_TIMEOUT_MS);
}
