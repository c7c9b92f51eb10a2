// The page's words and colours for the server's causes of time, fates of work and states of requests.

// `name` labels a colour, and `phrase` ends the sentence "The time went on …".
const CAUSES = [
  { key: "own", tint: "blue", name: "own work", phrase: "its own work" },
  { key: "others_decode", tint: "lilac", name: "others' output", phrase: "other requests' output" },
  { key: "others_prefill", tint: "violet", name: "others' prompts", phrase: "other requests' prompts" },
  { key: "waiting_for_slot", tint: "gold", name: "wait for a slot", phrase: "waiting for a slot" },
  { key: "waiting_for_kv", tint: "orange", name: "wait for KV", phrase: "waiting for KV blocks" },
  { key: "preempted", tint: "red", name: "preempted", phrase: "waiting to resume after a preemption" },
  { key: "intake", tint: "grey", name: "intake", phrase: "being read and tokenized" },
  { key: "engine", tint: "teal", name: "between steps", phrase: "the engine's work between steps, or a slow reader" },
];

// `phrase` ends the sentence "Work was wasted on …".
const FATES = [
  { key: "delivered", tint: "teal", name: "delivered" },
  { key: "abandoned", tint: "red", name: "abandoned", phrase: "replies that nobody received" },
  { key: "recomputed", tint: "orange", name: "recomputed", phrase: "repeats after preemptions" },
  { key: "discarded", tint: "grey", name: "discarded", phrase: "tokens past the end" },
  { key: "draft_rejected", tint: "violet", name: "wrong drafts", phrase: "wrong drafts" },
];

const STATE_NAMES = { waiting_for_slot: "needs a slot", waiting_for_kv: "needs KV", ready: "ready to run" };

// Of a request or a choice: how it ended, or else what it is doing.
function stateCell(end, state) {
  return cell(`text ${end ?? state}`, end ?? STATE_NAMES[state] ?? state);
}

const tenantName = (tenant) => tenant ?? "default";
