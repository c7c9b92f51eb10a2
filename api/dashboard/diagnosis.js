// Says in words what holds the engine back, and which flag would help.

// The Prometheus alert for thrashing has the same threshold.
const THRASHING_SHARE = 0.1;
// Every request waits for a moment; fewer polls than this cannot tell that from a queue.
const MIN_QUEUED_POLLS = 3;

const flag = (name) => html("code", {}, name);
const lately = (interval) => `the last ${formatSpan(interval.seconds)}`;

function notice(level, title, ...words) {
  return html("p", { class: `card notice ${level}` }, html("strong", {}, title), " ", ...words);
}

function moreKvAdvice({ num_blocks, kv_cache_tokens, num_gpu_blocks_override }) {
  const size = `${plural(num_gpu_blocks_override ?? num_blocks, "block")}, ${plural(kv_cache_tokens, "token")}`;
  const name = num_gpu_blocks_override ? "--num-gpu-blocks-override" : "--kv-cache-memory-bytes";
  return ["Raise ", flag(name), ` (now ${size})`];
}

function fewerAtOnceAdvice({ admission_policy, max_num_seqs }) {
  if (admission_policy === "optimistic") return ["use ", flag("--admission-policy forecast")];
  return ["lower ", flag("--max-num-seqs"), ` (now ${max_num_seqs})`];
}

function thrashing({ long, engine }) {
  const preemptions = long.increase("preemptions");
  if (preemptions === 0 || long.recomputedShare() <= THRASHING_SHARE) return null;
  return notice("bad", "The engine is thrashing.",
    `In ${lately(long)}, ${plural(preemptions, "preemption")} made it recompute ` +
    `${formatShare(long.recomputedShare())} of its tokens. `,
    ...moreKvAdvice(engine), " or ", ...fewerAtOnceAdvice(engine), ".");
}

// Words for a queue that stood in most polls of the interval, or null.
function standingQueue(interval, gauge) {
  const lengths = interval.gauge(gauge).filter((length) => length > 0);
  if (lengths.length < MIN_QUEUED_POLLS || 2 * lengths.length <= interval.samples.length) return null;
  return `Up to ${plural(Math.max(...lengths), "choice")} waited in ${lately(interval)}. `;
}

function queueForKv({ short, engine }) {
  const queue = standingQueue(short, "waitingForKv");
  const why = engine.admission_policy === "forecast"
    ? "Blocks that are free now are kept for the running choices to grow into. " : "";
  return queue && notice("warning", "Requests are queueing for KV blocks.", queue, why,
    ...moreKvAdvice(engine), ".");
}

// The server counts a wait for the step's token budget as one for slots; free slots tell them apart.
function queueForSlots({ short, engine }) {
  const queue = standingQueue(short, "waitingForSlots");
  if (!queue) return null;
  if (Math.max(...short.gauge("runningOnBusiest")) >= engine.max_num_seqs) {
    return notice("warning", "Requests are queueing for slots.", queue,
      "Raise ", flag("--max-num-seqs"), ` (now ${engine.max_num_seqs}) if the KV cache has room.`);
  }
  return notice("warning", "Requests are queueing for room in a step.", queue,
    "Raise ", flag("--max-num-batched-tokens"), ` (now ${engine.max_num_batched_tokens}) if steps ` +
    "reach it. If they do not, prompts arrive faster than the device reads them: add a replica.");
}

function queueForIntake({ short }) {
  const queue = standingQueue(short, "waitingForIntake");
  return queue && notice("warning", "Requests are queueing to be tokenized.", queue,
    "Large prompts and slow grammars are prepared one at a time. Send fewer, or add a server.");
}

function failures({ long }) {
  const count = long.increase("failed");
  return count > 0 && notice("bad", "Requests are failing.",
    `${plural(count, "request")} ended in an error in ${lately(long)}. ` +
    "Choose one below to read its message.");
}

function fullQueue({ long }) {
  const count = long.increase("queueFull");
  return count > 0 && notice("bad", "The queue is full.",
    `${plural(count, "request")} got 503 in ${lately(long)}. Add capacity or, if clients would rather wait, raise `,
    flag("--max-num-queued-reqs"), ", ", flag("--max-num-queued-tokens"), " or ",
    flag("--max-buffered-bytes"), ", whichever their errors name.");
}

function longPrompts({ long, engine }) {
  const count = long.increase("tooLong");
  return count > 0 && notice("warning", "Requests are too long.",
    `${plural(count, "request")} got 400 in ${lately(long)}. A prompt and its output must fit `,
    flag("--max-model-len"), ` (now ${engine.max_model_len}) and the KV cache.`);
}

function restart({ history }) {
  const isRecent = history.restartSeenAt !== null &&
    history.latest.time - history.restartSeenAt <= LONG_WINDOW_S;
  return isRecent && notice("info", "The server restarted.", "Its totals count from zero again.");
}

function allIsWell({ long }) {
  const { inFlight } = long.last.gauges;
  if (inFlight === 0) return notice("good", "Idle.", "No request is in flight.");
  return notice("good", "Serving.",
    `${plural(inFlight, "request")} in flight, with no sign of thrashing, a standing queue or errors.`);
}

function diagnose(history) {
  const facts = {
    history,
    engine: history.latest.engine,
    short: history.recent(SHORT_WINDOW_S),
    long: history.recent(LONG_WINDOW_S),
  };
  const checks = [
    failures, thrashing, fullQueue, queueForKv, queueForSlots, queueForIntake, longPrompts, restart,
  ];
  const notices = checks.map((check) => check(facts)).filter(Boolean);
  return notices.length > 0 ? notices : [allIsWell(facts)];
}
