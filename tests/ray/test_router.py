from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from cluster import endless_request, eventually, total
from troupe_ray.load import THRASHING_SECONDS, LoadTracker
from troupe_ray.router import rank


def ranked_names(**stats):
    replicas = [SimpleNamespace(name=name, routing_stats=each) for name, each in stats.items()]
    return [[replica.name for replica in group] for group in rank(replicas)]


def test_free_replicas_come_before_queueing_ones_and_those_before_thrashing_ones():
    assert ranked_names(
        thrashing={"thrashing": 1, "waiting": 1, "kv_usage": 0.1},
        queueing={"thrashing": 0, "waiting": 50, "kv_usage": 0.2},
        full={"thrashing": 0, "waiting": 0, "kv_usage": 0.9},
        new={},
    ) == [["new", "full"], ["queueing"], ["thrashing"]]


def test_a_replica_without_an_engine_is_offered_only_if_there_is_no_other():
    assert ranked_names(down={"down": 1}, thrashing={"thrashing": 1}) == [["thrashing"]]
    assert ranked_names(down={"down": 1}) == [["down"]]


def test_equal_replicas_take_turns_at_the_front():
    assert {ranked_names(a={}, b={})[0][0] for _ in range(100)} == {"a", "b"}


def scrape(engine=0, running=0, slots=0, kv=0, preempted=0, usage=0, preemptions=0):
    labels = f'model_name="m",engine="{engine}"'
    return f"""vllm:num_requests_running{{{labels}}} {running}
troupe_choices_waiting{{{labels},reason="slots"}} {slots}
troupe_choices_waiting{{{labels},reason="kv"}} {kv}
troupe_choices_waiting{{{labels},reason="preempted"}} {preempted}
vllm:kv_cache_usage_perc{{{labels}}} {usage}
vllm:num_preemptions_total{{{labels}}} {preemptions}
"""


def test_the_load_covers_every_data_parallel_engine():
    text = scrape(0, running=3, slots=1, kv=2, usage=0.25) + scrape(1, running=4, kv=8, usage=0.75)
    assert LoadTracker().update(text, now=0) == {
        "running": 7,
        "waiting": 11,
        "kv_usage": 0.5,
        "thrashing": 0,
    }


def test_thrashing_outlasts_the_last_preemption_for_a_while():
    tracker = LoadTracker()
    assert tracker.update(scrape(preemptions=1), now=10)["thrashing"]
    assert tracker.update(scrape(preemptions=1), now=9.9 + THRASHING_SECONDS)["thrashing"]
    assert not tracker.update(scrape(preemptions=1), now=10 + THRASHING_SECONDS)["thrashing"]
    assert tracker.update(scrape(preemptions=1, preempted=1), now=100)["thrashing"]


def test_with_one_replica_thrashing_new_requests_go_to_the_other(engines, proxy):
    """Ray cannot see the request that thrashes, so by its own counts it would share these out."""
    thrashing, healthy = engines
    preemptions = total([thrashing], "vllm:num_preemptions_total")

    def count_avoiding():
        """Tokenizing never queues, so a request that goes the wrong way comes back too."""
        before = tokenized(healthy)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: proxy.http.post("/tokenize", json={"prompt": "a"}), range(24)))
        return tokenized(healthy) - before

    healthy.http.post("/tokenize", json={"prompt": "a"})  # Makes its series exist.
    with endless_request(thrashing):
        eventually(lambda: total([thrashing], "vllm:num_preemptions_total") > preemptions)
        eventually(lambda: count_avoiding() == 24)  # The news has reached the proxy.
        before = total([healthy], "troupe_requests_total")
        with ThreadPoolExecutor(8) as pool:
            replies = pool.map(lambda _: proxy.complete(max_tokens=20, ignore_eos=True), range(24))
            assert {reply.status_code for reply in replies} == {200}
        assert total([healthy], "troupe_requests_total") == before + 24
        assert total([thrashing], "troupe_requests_in_flight") == 1


def tokenized(engine):
    return engine.metrics()("http_requests_total", handler="/tokenize")
