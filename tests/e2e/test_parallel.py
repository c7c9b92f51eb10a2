"""Tensor and data parallelism on the CPU."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import FIXTURES, SMOLLM2, Server, edit_json, failure_of, write_tiny_model


def logprobs_of(server, prompt):
    """Of the prompt, and of two forked choices, so that decoding and block copies count too."""
    reply = server.complete(
        prompt=prompt, echo=True, logprobs=0, n=2, temperature=0, max_tokens=8, ignore_eos=True
    )
    return [x for choice in reply["choices"] for x in choice["logprobs"]["token_logprobs"][1:]]


def check_ranks_agree(model, ranks, prompt, *flags):
    with Server(model, "--dtype", "float32", *flags) as server:
        alone = logprobs_of(server, prompt)
    with Server(model, "--dtype", "float32", "--tensor-parallel-size", ranks, *flags) as server:
        assert logprobs_of(server, prompt) == pytest.approx(alone, abs=0.001)
        scrape = server.metrics()
    for rank in range(ranks):
        assert scrape("troupe_worker_busy_seconds_total", rank=str(rank)) > 0


@pytest.mark.parametrize(("model", "ranks"), [(SMOLLM2, 3), ("distilbert/distilgpt2", 2)])
def test_a_real_model_on_several_ranks_gives_the_logprobs_of_one(model, ranks):
    check_ranks_agree(model, ranks, (FIXTURES / "real" / "passage.txt").read_text()[:800])


def test_one_kv_head_is_replicated_over_two_ranks(tmp_path):
    edit_json(write_tiny_model(tmp_path) / "config.json", num_key_value_heads=1)
    check_ranks_agree(tmp_path, 2, list(range(10, 110)), "--load-format", "dummy")


def test_a_size_that_does_not_divide_the_heads_names_those_that_do(tiny_server):
    message = failure_of(tiny_server("--tensor-parallel-size", 3))
    assert "--tensor-parallel-size" in message
    assert "1, 2, 4" in message


@pytest.mark.parametrize("ranks", [1, 2])
def test_two_replicas_both_serve_and_their_metrics_add_up_to_what_clients_saw(tiny_server, ranks):
    def send(i):
        return server.complete(prompt=[10 + i] * (5 + i), n=1 + i % 3, max_tokens=20 + i, seed=i)

    with tiny_server("--data-parallel-size", 2, "--tensor-parallel-size", ranks) as server:
        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(send, range(24)))
        scrape = server.wait_until_idle()
        engine_of = {record["id"]: record["engine"] for record in server.get("/requests")["data"]}

    for engine in [0, 1]:
        served = [reply for reply in replies if engine_of[reply["id"]] == engine]
        assert served
        expected = {
            "troupe_requests_total": len(served),
            "vllm:request_success_total": sum(len(reply["choices"]) for reply in served),
            "troupe_prompt_tokens_total": sum(reply["usage"]["prompt_tokens"] for reply in served),
            "vllm:generation_tokens_total": sum(r["usage"]["completion_tokens"] for r in served),
        }
        assert {name: scrape(name, engine=str(engine)) for name in expected} == expected
