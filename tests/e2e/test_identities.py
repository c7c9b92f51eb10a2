"""The counters, the records in /requests and the client's own ledger tell one story."""

import re
from collections import Counter
from dataclasses import dataclass
from random import Random

import pytest
from harness import Metrics
from workload import SMALL_CACHE, Call, Workload, repeating

REASONS = ["stop", "length", "abort", "error"]  # From best to worst.
COMPLETED = ("stop", "length")
ENGINES = {
    "default": (),
    "chunked-prefill": ("--max-num-seqs", 16, "--max-num-batched-tokens", 24),
    "three-slots": ("--max-num-seqs", 3),
    "no-prefix-caching": ("--no-enable-prefix-caching", "--max-num-seqs", 8),
}
# How calls interleave is up to the machine, so a run goes on until it has seen every event.
MAX_ROUNDS = 10


class ConstrainedWorkload(Workload):
    """Adds constraints. With `ignore_eos` they end a step after their last token, if any."""

    def __init__(self, server, random, disconnects=True):
        super().__init__(random, disconnects)
        self._allowed = [server.post("/tokenize", prompt=text)["tokens"][0] for text in "~^"]
        self._kinds += [self._exhausted, self._cornered, self._blocked]

    def _exhausted(self):
        return Call(self._body(structured_outputs={"regex": "[0-9]{1,60}~"}, max_tokens=100))

    def _cornered(self):
        """No allowed token goes on from the tilde."""
        return self._with_allowed_tokens({"choice": ["~!", "^^"]})

    def _blocked(self):
        return self._with_allowed_tokens({"regex": "!"})

    def _with_allowed_tokens(self, constraint):
        """Only a stream shows how each choice of a request that fails has ended."""
        fields = {"structured_outputs": constraint, "allowed_token_ids": self._allowed}
        return Call(self._body(max_tokens=100, stream=True, **fields))


@dataclass
class Run:
    calls: list
    records: dict  # By id.
    queues: list  # (preempted, waiting) at each scrape under load.
    scrape: Metrics  # On the idle engine.

    @property
    def accepted(self):
        return [call for call in self.calls if call.status == 200]

    @property
    def choices(self):
        return [each for record in self.records.values() for each in record["metrics"]["choices"]]

    def total(self, name):
        return sum(record["metrics"][name] for record in self.records.values())

    def events_not_seen(self, engine):
        aborted = [choice for choice in self.choices if choice["finish_reason"] == "abort"]
        constrained = {
            (reason, call.tokens[index] > 0)
            for call in self.accepted
            if "structured_outputs" in call.body
            for index, reason in call.finish_reasons.items()
        }
        seen = {
            "dead end of a complete text": ("stop", True) in constrained,
            "dead end after a token": ("error", True) in constrained,
            "dead end before a token": ("error", False) in constrained,
            "n > 1": self.total("shared_prompt_tokens"),
            "several prompts": any(len(call.body["prompt"]) > 1 for call in self.accepted),
            "stop string": any(call.stop_strings for call in self.accepted),
            "rejection": len(self.accepted) < len(self.calls),
            "abort before a token": any(not choice["output_tokens"] for choice in aborted),
            "abort after a token": any(choice["output_tokens"] for choice in aborted),
            "prefix hit": self.total("cached_tokens") or engine == "no-prefix-caching",
            "preemption": self.total("num_preemptions"),
            "recomputation": self.total("recomputed_tokens"),
            "scrape during a preemption": any(preempted for preempted, _ in self.queues),
        }
        return [event for event, happened in seen.items() if not happened]


def scrape_queues(server):
    """Parsing a whole scrape would take longer than most preemptions last."""
    text = server.http.get("/metrics").raise_for_status().text
    return tuple(
        float(re.search(rf"^vllm:num_requests_{name}{{.*}} (\S+)$", text, re.MULTILINE)[1])
        for name in ("preempted", "waiting")
    )


@pytest.fixture(scope="module", params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def run(tiny_server, engine):
    calls, queues = [], []
    with tiny_server(*SMALL_CACHE, *ENGINES[engine]) as server:
        workload = ConstrainedWorkload(server, Random(engine))
        for _ in range(MAX_ROUNDS):
            with repeating(lambda: scrape_queues(server), pause=0.005) as scraped:
                calls += workload.run(server, repeats=6)
            queues += scraped
            scrape = server.wait_until_idle()
            records = {record["id"]: record for record in server.get("/requests")["data"]}
            result = Run(calls, records, queues, scrape)
            if not result.events_not_seen(engine):
                break
    return result


def test_the_workload_causes_every_kind_of_event(run, engine):
    assert run.events_not_seen(engine) == []


def test_every_accepted_request_has_a_record_and_no_other_does(run):
    assert set(run.records) == {call.id for call in run.accepted}


def test_a_record_says_what_its_client_saw(run):
    for call in run.accepted:
        metrics = run.records[call.id]["metrics"]
        assert metrics["prompt_tokens"] == call.prompt_tokens
        assert len(metrics["choices"]) == len(call.choice_prompt_lengths)
        for index, choice in enumerate(metrics["choices"]):
            if index in call.finish_reasons:
                assert choice["finish_reason"] == call.finish_reasons[index]
                assert choice["output_tokens"] == call.tokens[index]
            else:
                assert call.leave_after is not None
                assert call.tokens[index] <= choice["output_tokens"] <= call.body["max_tokens"]


def test_a_reply_carries_its_record_and_usage_agrees(run):
    for call in run.accepted:
        if call.error:
            assert call.error["message"].endswith(run.records[call.id]["error"])
        elif call.leave_after is None:
            assert call.metrics == run.records[call.id]["metrics"]
            assert call.usage["prompt_tokens"] == call.prompt_tokens
            assert call.usage["completion_tokens"] == sum(call.tokens.values())


def test_a_request_sums_its_choices_and_takes_their_worst_end(run):
    for record in run.records.values():
        choices = record["metrics"]["choices"]
        for name in ("output_tokens", "num_preemptions", "recomputed_tokens"):
            assert record["metrics"][name] == sum(choice[name] for choice in choices)
        reasons = [choice["finish_reason"] for choice in choices]
        assert record["outcome"] == max(reasons, key=REASONS.index)


def test_the_phases_of_whatever_completed_add_up_to_its_end_to_end_time(run):
    timelines = [each for each in run.choices if each["finish_reason"] in COMPLETED]
    timelines += [each["metrics"] for each in run.records.values() if each["outcome"] in COMPLETED]
    for timeline in (each for each in timelines if each["output_tokens"]):
        phases = ("intake_time", "queue_time", "time_to_first_token", "generation_time")
        total = sum(timeline[f"{phase}_ms"] for phase in phases)
        assert total == pytest.approx(timeline["e2e_time_ms"], abs=1e-6)


def test_the_causes_of_every_choice_add_up_to_its_end_to_end_time(run):
    for timeline in run.choices + [record["metrics"] for record in run.records.values()]:
        causes = timeline["breakdown_ms"]
        assert min(causes.values()) >= 0
        assert sum(causes.values()) == pytest.approx(timeline["e2e_time_ms"], abs=1e-6)
    for cause in causes:
        total = sum(choice["breakdown_ms"][cause] for choice in run.choices) / 1000
        assert run.scrape("troupe_choice_time_seconds_total", cause=cause) == pytest.approx(total)


def test_every_computed_token_has_one_fate(run):
    assert run.scrape("troupe_work_tokens_total") == run.scrape("troupe_computed_tokens_total")
    work = [record["metrics"]["work_tokens"] for record in run.records.values()]
    delivered = sum(each["delivered"] for each in work)
    assert run.scrape("troupe_work_tokens_total", fate="delivered") == delivered


def test_the_bills_add_up_to_what_the_engine_used(run):
    device_seconds = run.scrape("troupe_tenant_device_seconds_total")
    assert device_seconds == pytest.approx(run.scrape("troupe_step_seconds_sum"))
    assert 0 < run.total("device_time_ms") / 1000 <= device_seconds + 1e-6 * len(run.records)
    block_seconds = run.scrape("troupe_tenant_kv_block_seconds_total")
    assert block_seconds == pytest.approx(run.scrape("troupe_kv_block_seconds_total"))


def test_generation_tokens_are_the_sum_of_all_outputs(run):
    output_tokens = sum(choice["output_tokens"] for choice in run.choices)
    assert run.scrape("vllm:generation_tokens_total") == output_tokens
    assert run.scrape("vllm:request_generation_tokens_sum") == output_tokens
    assert run.scrape("troupe_request_output_tokens_sum") == output_tokens


def test_every_accepted_choice_is_counted_once_under_its_finish_reason(run):
    accepted = sum(len(call.choice_prompt_lengths) for call in run.accepted)
    assert run.scrape("vllm:request_success_total") == accepted
    ends = Counter(choice["finish_reason"] for choice in run.choices)
    for reason in REASONS:
        assert run.scrape("vllm:request_success_total", finished_reason=reason) == ends[reason]


def test_every_request_is_counted_once_as_an_outcome_or_a_rejection(run):
    assert run.scrape("troupe_requests_total") == len(run.accepted)
    assert run.scrape("troupe_requests_rejected_total") == len(run.calls) - len(run.accepted)
    outcomes = Counter(record["outcome"] for record in run.records.values())
    for outcome in REASONS:
        assert run.scrape("troupe_requests_total", outcome=outcome) == outcomes[outcome]


def test_troupe_counts_a_prompt_once_and_vllm_once_for_each_prefilled_choice(run):
    sent = sum(call.prompt_tokens for call in run.accepted)
    assert run.scrape("troupe_prompt_tokens_total") == sent
    prefilled = sum(
        call.choice_prompt_lengths[choice["index"]]
        for call in run.accepted
        for choice in run.records[call.id]["metrics"]["choices"]
        if choice["output_tokens"] or choice["finish_reason"] != "abort"
    )
    assert run.scrape("vllm:prompt_tokens_total") == prefilled
    assert run.scrape("vllm:prompt_tokens_by_source_total") == prefilled


def test_every_token_is_one_first_token_sample_or_one_gap(run):
    first_tokens = run.scrape("vllm:time_to_first_token_seconds_count")
    gaps = run.scrape("vllm:inter_token_latency_seconds_count")
    assert first_tokens == sum(choice["output_tokens"] > 0 for choice in run.choices)
    assert first_tokens + gaps == run.scrape("vllm:generation_tokens_total")


def test_computed_tokens_are_the_sum_of_the_steps(run):
    computed = run.scrape("troupe_computed_tokens_total")
    assert computed == run.scrape("vllm:iteration_tokens_total_sum")


def test_every_preemption_is_in_a_record_and_its_stall_is_closed(run):
    assert run.scrape("vllm:num_preemptions_total") == run.total("num_preemptions")
    assert run.scrape("troupe_choice_preempted_seconds_count") == run.total("num_preemptions")


def test_no_scrape_shows_more_preempted_than_waiting(run):
    assert [(preempted, waiting) for preempted, waiting in run.queues if preempted > waiting] == []


def test_gauges_are_zero_on_the_idle_engine(run):
    for name in ("running", "waiting", "preempted"):
        assert run.scrape(f"vllm:num_requests_{name}") == 0
    assert run.scrape("vllm:kv_cache_usage_perc") == 0


def test_without_aborts_the_client_accounts_for_every_token(tiny_server, engine):
    """An abort leaves tokens that no client saw, and prompts that were computed in part."""
    with tiny_server(*SMALL_CACHE, *ENGINES[engine]) as server:
        calls = ConstrainedWorkload(server, Random(engine), disconnects=False).run(
            server, repeats=4
        )
        scrape = server.wait_until_idle()
        records = [record["metrics"] for record in server.get("/requests")["data"]]
    calls = [call for call in calls if call.status == 200]
    assert scrape("vllm:num_preemptions_total") > 0
    received = sum(sum(call.tokens.values()) for call in calls)
    assert scrape("vllm:generation_tokens_total") == received
    computed = scrape("troupe_computed_tokens_total", kind="prefill")
    cached = sum(record["cached_tokens"] for record in records)
    shared = sum(record["shared_prompt_tokens"] for record in records)
    assert computed + cached + shared == sum(call.prompt_tokens * call.body["n"] for call in calls)
