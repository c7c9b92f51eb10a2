// Says in words what holds the engine back now, and which flag would help.

const RECENT_S = 30;
// The Prometheus alerts have the same three thresholds.
const THRASHING_SHARE = 0.1;
const ABANDONED_SHARE = 0.25;
const LEAVING_SHARE = 0.2;
// A client or two that leave a quiet server are all of its work, and no sign of trouble.
const MIN_LEAVERS = 3;
// Every request waits for a moment.
const STANDING_QUEUE_S = 2;

const flag = (name) => html("code", {}, name);
const lately = (period) => `the last ${formatSpan(period.seconds)}`;

const isThrashing = (period) => period.preemptions > 0 && recomputedShare(period) > THRASHING_SHARE;
const isWasteful = ({ requests, work_tokens }) =>
  requests.abort + requests.error >= MIN_LEAVERS && shareOf(work_tokens, "abandoned") > ABANDONED_SHARE;
const isDeserted = (period) =>
  period.requests.abort >= MIN_LEAVERS && period.requests.abort / numFinished(period) > LEAVING_SHARE;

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

function thrashing({ recent, engine }) {
  return isThrashing(recent) && notice("bad", "The engine is thrashing.",
    `In ${lately(recent)}, ${plural(recent.preemptions, "preemption")} made it recompute ` +
    `${formatShare(recomputedShare(recent))} of its tokens. `,
    ...moreKvAdvice(engine), " or ", ...fewerAtOnceAdvice(engine), ".");
}

function waste({ recent }) {
  const { abort, error } = recent.requests;
  const who = [abort > 0 && `${plural(abort, "client")} left`, error > 0 && `${plural(error, "request")} failed`];
  return isWasteful(recent) && notice("bad", "Work is being wasted.",
    `In ${lately(recent)}, ${formatRoughShare(shareOf(recent.work_tokens, "abandoned"))} of it went to replies ` +
    `that nobody received: ${inWords.format(who.filter(Boolean))} first. ` +
    "Add a replica, have clients state their time-out, or set ", flag("--max-queue-time"), ".");
}

function leavers({ recent }) {
  return isDeserted(recent) && !isWasteful(recent) && notice("warning", "Clients are giving up.",
    `In ${lately(recent)}, ${formatCount(recent.requests.abort)} of ${plural(numFinished(recent), "request")} ` +
    "were aborted. List them below to see where their time went.");
}

// Words for those who stand in a queue for this reason, or null.
function standingQueue({ gauges }, reason) {
  if (gauges[reason] === 0 || gauges.oldest_waiting_seconds < STANDING_QUEUE_S) return null;
  return `${plural(gauges[reason], "choice")} ${gauges[reason] === 1 ? "waits" : "wait"}, ` +
    `and the oldest wait is ${formatSeconds(gauges.oldest_waiting_seconds)}. `;
}

function queueForKv({ present, engine }) {
  const queue = standingQueue(present, "waiting_for_kv");
  const why = engine.admission_policy === "forecast"
    ? "Blocks that are free now are kept for the running choices to grow into. " : "";
  return queue && notice("warning", "Requests are queueing for KV blocks.", queue, why,
    ...moreKvAdvice(engine), ".");
}

// The server counts a wait for the step's token budget as one for slots; free slots tell them apart.
function queueForSlots({ present, engine }) {
  const queue = standingQueue(present, "waiting_for_slot");
  if (!queue) return null;
  if (present.runningOnBusiest >= engine.max_num_seqs) {
    return notice("warning", "Requests are queueing for slots.", queue,
      "Raise ", flag("--max-num-seqs"), ` (now ${engine.max_num_seqs}) if the KV cache has room.`);
  }
  return notice("warning", "Requests are queueing for room in a step.", queue,
    "Raise ", flag("--max-num-batched-tokens"), ` (now ${engine.max_num_batched_tokens}) if steps ` +
    "reach it. If they do not, prompts arrive faster than the device reads them: add a replica.");
}

function queueForIntake({ present }) {
  const queue = standingQueue(present, "waiting_for_intake");
  return queue && notice("warning", "Requests are queueing to be tokenized.", queue,
    "Large prompts and slow grammars are prepared one at a time. Send fewer, or add a server.");
}

function failures({ recent }) {
  const count = recent.requests.error;
  return count > 0 && notice("bad", "Requests are failing.",
    `${plural(count, "request")} ended in an error in ${lately(recent)}. ` +
    "Choose one below to read its message.");
}

function fullQueue({ recent }) {
  const count = recent.rejected_by_reason.queue_full;
  return count > 0 && notice("bad", "The queue is full.",
    `${plural(count, "request")} got 503 in ${lately(recent)}. Add capacity or, if clients would rather wait, raise `,
    flag("--max-num-queued-reqs"), ", ", flag("--max-num-queued-tokens"), " or ",
    flag("--max-buffered-bytes"), ", whichever their errors name.");
}

function overload({ recent }) {
  const count = recent.rejected_by_reason.overloaded;
  return count > 0 && notice("warning", "Requests are being turned away.",
    `In ${lately(recent)}, ${plural(count, "request")} got 503 at once, because the reply could not have ` +
    "been ready within the client's time-out. Add a replica.");
}

function longPrompts({ recent, engine }) {
  const count = recent.rejected_by_reason.too_long;
  return count > 0 && notice("warning", "Requests are too long.",
    `${plural(count, "request")} got 400 in ${lately(recent)}. A prompt and its output must fit `,
    flag("--max-model-len"), ` (now ${engine.max_model_len}) and the KV cache.`);
}

function restart({ present, firstStartTime }) {
  const isRecent = present.startTime !== firstStartTime && present.time - present.startTime <= RECENT_S;
  return isRecent && notice("info", "The server restarted.", "Its history starts anew.");
}

function allIsWell({ present }) {
  const count = present.gauges.requests_in_flight;
  if (count === 0) return notice("good", "Idle.", "No request is in flight.");
  return notice("good", "Serving.",
    `${plural(count, "request")} in flight, with no sign of waste, a standing queue or errors.`);
}

// `recent` is the period of the last RECENT_S, and `firstStartTime` that of the first server seen.
function diagnose(present, recent, firstStartTime) {
  const facts = { present, recent, firstStartTime, engine: present.engine };
  const checks = [
    failures, waste, thrashing, fullQueue, overload, leavers, queueForKv, queueForSlots, queueForIntake,
    longPrompts, restart,
  ];
  const notices = checks.map((check) => check(facts)).filter(Boolean);
  return notices.length > 0 ? notices : [allIsWell(facts)];
}
