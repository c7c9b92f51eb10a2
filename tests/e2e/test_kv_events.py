"""KV events, as a router's subscriber reads them."""

import json
from contextlib import ExitStack, contextmanager
from itertools import count

import msgpack
import pytest
import zmq
from adapters import lora_flags, random_tensors, write_adapter
from harness import failure_of, wait_until

TOPIC = "kv@pod@tiny"
END_OF_REPLAY = [b"", b"\xff" * 8, b""]


def config(**settings):
    settings = {"enable_kv_cache_events": True, "topic": TOPIC} | settings
    return "--kv-events-config", json.dumps(settings)


@contextmanager
def open_socket(kind):
    with zmq.Context.instance().socket(kind) as socket:
        socket.rcvtimeo, socket.linger = 30_000, 0
        if kind == zmq.SUB:
            socket.subscribe(TOPIC)
        yield socket


def replay(endpoint, first=0):
    with open_socket(zmq.DEALER) as dealer:
        dealer.connect(endpoint)
        dealer.send_multipart([b"", b"not a number"])
        dealer.send_multipart([b"", first.to_bytes(8, "big")])
        return list(iter(lambda: dealer.recv_multipart()[1:], END_OF_REPLAY))


def number_of(message):
    return int.from_bytes(message[1], "big")


def events_in(messages):
    return [event for message in messages for event in msgpack.unpackb(message[2])[1]]


def cached_prefixes(messages):
    """What a router would know: the salt and the tokens up to the end of each cached block."""
    prefixes = {}
    for event in events_in(messages):
        if event["type"] == "AllBlocksCleared":
            prefixes.clear()
        elif event["type"] == "BlockRemoved":
            for block in event["block_hashes"]:
                del prefixes[block]
        else:
            salt = event.get("extra_keys", [[None]])[0][0]
            parent = event["parent_block_hash"]
            salt, before = (salt, ()) if parent is None else prefixes[parent]
            assert len(event["token_ids"]) == len(event["block_hashes"]) * event["block_size"]
            for size, block in enumerate(event["block_hashes"], 1):
                assert block not in prefixes
                prefixes[block] = salt, (*before, *event["token_ids"][: size * 16])
    return list(prefixes.values())


def cached_tokens(server, prompt, **fields):
    usage = server.complete(prompt=[*prompt, 1], max_tokens=1, **fields)["usage"]
    return usage["prompt_tokens_details"]["cached_tokens"]


def join(server, subscriber):
    """A subscriber misses what is sent before its subscription has arrived."""
    wait_until(lambda: server.post("/reset_prefix_cache") and subscriber.poll(50))


def test_a_subscriber_knows_what_is_cached_and_replay_repeats_it(tiny_server):
    with open_socket(zmq.SUB) as subscriber:
        subscriber.bind("tcp://127.0.0.1:0")
        flags = config(
            endpoint=subscriber.last_endpoint.decode(), replay_endpoint="tcp://127.0.0.1:0"
        )
        with tiny_server(*flags, "--num-gpu-blocks-override", 8) as server:
            source = server.get("/kv_event_sources")["0"]["replay_endpoint"]
            join(server, subscriber)
            for token in range(10, 15):
                cached_tokens(server, [3] * 16 + [token] * 32)
            last = (None, (3,) * 16 + (14,) * 32)
            live = [subscriber.recv_multipart()]
            while last not in cached_prefixes(live):
                live.append(subscriber.recv_multipart())
            assert replay(source, number_of(live[0])) == live
            assert [number_of(message) for message in replay(source)][-1] == number_of(live[-1])
            assert {message[0] for message in live} == {TOPIC.encode()}

            prefixes = cached_prefixes(live)
            assert len(prefixes) == server.metrics()("troupe_kv_blocks", state="cached") == 7
            for _, tokens in prefixes:
                assert cached_tokens(server, tokens) == len(tokens)
            assert (None, (3,) * 16 + (10,) * 16) not in prefixes
            server.post("/reset_prefix_cache")
            assert events_in([subscriber.recv_multipart()]) == [{"type": "AllBlocksCleared"}]


def test_salts_and_tenants_have_blocks_of_their_own_and_no_key_is_published(tiny_server, tmp_path):
    source = f"ipc://{tmp_path}/replay"
    flags = config(endpoint=f"ipc://{tmp_path}/live", replay_endpoint=source)
    with tiny_server(*flags, "--api-key", "first-secret", "second-secret") as server:
        prompt = (7,) * 16
        cached_tokens(server, prompt)
        cached_tokens(server, prompt, cache_salt="pepper")
        server.http.headers["Authorization"] = "Bearer second-secret"
        cached_tokens(server, prompt)
        assert server.http.get("/kv_event_sources").status_code == 403
        wait_until(lambda: len(replay(source)) == 3)
        messages = replay(source)
        assert cached_prefixes(messages) == [(None, prompt), ("pepper", prompt), (None, prompt)]
        assert not any(b"secret" in payload or b"key-" in payload for *_, payload in messages)


def test_an_adapters_blocks_carry_its_name(tiny_server, tiny_model, tmp_path):
    tensors = random_tensors(json.loads((tiny_model / "config.json").read_text()), rank=1)
    source = f"ipc://{tmp_path}/replay"
    flags = config(endpoint=f"ipc://{tmp_path}/live", replay_endpoint=source)
    with tiny_server(*flags, *lora_flags(tuned=write_adapter(tmp_path, tensors, rank=1))) as server:
        cached_tokens(server, [7] * 16)
        cached_tokens(server, [7] * 16, model="tuned")
        wait_until(lambda: len(replay(source)) == 2)
        assert [event["lora_name"] for event in events_in(replay(source))] == [None, "tuned"]


def test_each_replica_has_its_own_stream_and_a_bounded_replay(tiny_server, tmp_path):
    flags = config(
        endpoint=f"ipc://{tmp_path}/live", replay_endpoint=f"ipc://{tmp_path}/old", buffer_steps=2
    )
    with tiny_server(*flags, "--data-parallel-size", 2) as server, ExitStack() as stack:
        sources = server.get("/kv_event_sources")
        assert sources["1"]["endpoint"] == f"ipc://{tmp_path}/live_dp1"
        for rank, source in zip(count(), sources.values()):
            subscriber = stack.enter_context(open_socket(zmq.SUB))
            subscriber.connect(source["endpoint"])
            join(server, subscriber)
            assert msgpack.unpackb(subscriber.recv_multipart()[2])[2] == rank
        for _ in range(3):
            server.post("/reset_prefix_cache")
        wait_until(lambda: number_of(replay(sources["0"]["replay_endpoint"])[-1]) >= 3)
        assert len(replay(sources["0"]["replay_endpoint"])) == 2


def test_without_the_flag_there_is_no_source(tiny):
    assert tiny.get("/kv_event_sources") == {}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"endpoint": "127.0.0.1:5557"}, "tcp://HOST:PORT"),
        ({"end_point": "ipc://x"}, 'no key "end_point"'),
        ({"endpoint": "ipc:///no/such/folder/x"}, "cannot listen on"),
    ],
)
def test_bad_settings_stop_the_start(tiny_server, settings, words):
    assert words in failure_of(tiny_server(*config(**settings)))
