"""The soak's clients: what they ask for, and when they leave."""

import json
import socket
import struct
import time
from urllib.parse import urlsplit

from wire import Connection, completion_request, head, post_request

WORDS = ["the", "river", "play", "long", "été", "水", "of", "42", "and", "king", "\n"]
SCRAPES = ["/metrics", "/metrics.json", "/requests?limit=20", "/health", "/load", "/dashboard"]


def words(chance, most):
    """One text in three begins the same way, for the prefix cache."""
    shared = WORDS * 4 if chance.random() < 1 / 3 else []
    return " ".join(shared + chance.choices(WORDS, k=chance.randint(1, most)))


def sampling(chance):
    return {
        "n": chance.choice([1, 1, 1, 1, 2, 4, 16]),
        "max_tokens": chance.choice([1, 8, 32, 64, 200]),
        "stream": chance.random() < 0.5,
        "stop": chance.choice([None, None, ["e", "never"], [f"x{chance.random()}"]]),
        "repetition_penalty": chance.choice([1, 1.2]),
    }


def completion(chance):
    extras = [{}, {"echo": True, "logprobs": 2}, {"return_token_ids": True}, {"cache_salt": "a"}]
    prompts = [words(chance, 60) for _ in range(chance.choice([1, 1, 1, 3]))]
    return completion_request({"prompt": prompts} | sampling(chance) | chance.choice(extras)), 200


def chat(chance, **fields):
    messages = [{"role": "user", "content": words(chance, 20)} for _ in range(chance.randint(1, 4))]
    body = {"messages": messages, "logprobs": chance.random() < 0.2} | sampling(chance) | fields
    return post_request("/v1/chat/completions", json.dumps(body).encode()), 200


def constrained(chance):
    """Most schemas are new, so the cache of grammars turns over."""
    name = f"field_{chance.randrange(1000)}"
    schema = {"type": "object", "properties": {name: {"type": "integer"}}, "required": [name]}
    tool = {"type": "function", "function": {"name": "count", "parameters": schema}}
    constraints = [
        {"structured_outputs": {"json": schema}},
        {"structured_outputs": {"regex": name + "[a-z]{1,9}"}},
        {"tools": [tool], "tool_choice": "required"},
    ]
    return chat(chance, **chance.choice(constraints))


def crowd(chance):
    """Its choices outlast their forecast and outgrow the KV cache."""
    prompts = [words(chance, 60) for _ in range(24)]
    return completion_request({"prompt": prompts, "max_tokens": 200}), 200


def large_body(chance):
    body = {"prompt": "the king " * 10_000, "truncate_prompt_tokens": 50} | sampling(chance)
    return completion_request(body), 200


def tokenize(chance):
    return post_request("/tokenize", json.dumps({"prompt": words(chance, 200)}).encode()), 200


def scrape(chance):
    return head(f"GET {chance.choice(SCRAPES)} HTTP/1.1"), 200


def mistake(chance):
    return chance.choice(
        [
            (post_request("/v1/completions", b'{"prompt": "a'), 400),
            (completion_request({"prompt": [10] * 5000, "stream": True}), 400),
            (completion_request({"prompt": "a", "n": 5000}), 400),
            (completion_request({"prompt": "a", "guided_regex": "("}), 400),
            (completion_request({"prompt": "a", "model": str(chance.random())}), 404),
            (head(f"GET /{chance.random()} HTTP/1.1"), 404),
            (head("POST /v1/completions HTTP/1.1", f"Content-Length: {2**30}"), 413),
            (head("GET /health HTTP/1.1", "X-Long: " + "a" * 70_000), 431),
            (b"\x00not HTTP\r\n\r\n", 400),
        ]
    )


REQUESTS = {
    completion: 60,
    chat: 40,
    constrained: 25,
    crowd: 1,
    large_body: 3,
    tokenize: 10,
    scrape: 25,
    mistake: 25,
}


def stays(server, chance, data, status):
    with Connection(server, data) as connection:
        reply = connection.read_reply()
        assert reply.status == status, (data[:300], reply.body[:300])
        if reply.headers.get_content_type() == "text/event-stream":
            assert all("error" not in event for event in reply.events())
        if status == 200 and chance.random() < 0.3:
            connection.send(scrape(chance)[0])
            assert connection.read_reply().status == 200


def connect(server, chance):
    """Half of these end with a reset, and the others in good order."""
    address = urlsplit(server.url)
    client = socket.create_connection((address.hostname, address.port), timeout=120)
    if chance.random() < 0.5:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return client


def leaves_while_sending(server, chance, data, _):
    with connect(server, chance) as client:
        client.sendall(data[: chance.choice([0, 10, chance.randrange(len(data))])])


def leaves_while_waiting(server, chance, data, _):
    """From before the request is parsed to when it is running, or has its reply."""
    with connect(server, chance) as client:
        client.sendall(data)
        time.sleep(chance.choice([0, 10 ** chance.uniform(-4, -1)]))


def leaves_while_reading(server, chance, data, _):
    with connect(server, chance) as client:
        client.sendall(data)
        assert client.recv(chance.randint(1, 2000))
        time.sleep(chance.uniform(0, 0.01))


MANNERS = {stays: 6, leaves_while_sending: 1, leaves_while_waiting: 2, leaves_while_reading: 1}


def pick(chance, weights):
    return chance.choices(list(weights), list(weights.values()))[0]


def visit(server, chance):
    """Makes one connection, and returns the name of its manner."""
    manner = pick(chance, MANNERS)
    manner(server, chance, *pick(chance, REQUESTS)(chance))
    return manner.__name__
