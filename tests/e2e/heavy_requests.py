"""Each kind of request that takes many times its size in memory, and the means to play them."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from usage import memory_bytes
from wire import Connection, post_request

TEXT = "/v1/completions"
CHAT = "/v1/chat/completions"
# With these, a long prompt is tokenized whole, and then costs the model nothing.
CUT = '"max_tokens":1,"truncate_prompt_tokens":4'
ASK = CUT + ',"messages":[{"role":"user","content":"a"}]'
CALL = '{"role":"assistant","tool_calls":[{"function":{"name":"f","arguments":"{\\"a\\":[*0]}"}}]}'
BYSTANDER = {"prompt": "The play", "seed": 1, "max_tokens": 4, "ignore_eos": True}

# The path, the body's members, and what is repeated in place of their star. A # is its number.
KINDS = {
    "prose": (TEXT, CUT + ',"prompt":"*"', "the play "),
    "one word": ("/tokenize", '"prompt":"*"', "the"),
    "spellings": ("/tokenize", '"return_token_strs":true,"prompt":"*"', "1"),
    "token ids": (TEXT, CUT + ',"prompt":[*5]', "5,"),
    "allowed ids": (TEXT, CUT + ',"prompt":"a","allowed_token_ids":[*5]', "5,"),
    "detokenize": ("/detokenize", '"tokens":[*0]', "0,"),
    "echo": (
        CHAT,
        CUT + ',"n":8,"echo":true,"messages":[{"role":"assistant","content":"*"}]',
        "\\n",
    ),
    "messages": (CHAT, CUT + ',"messages":[*{"role":"user"}]', '{"role":""},'),
    "parts": (CHAT, CUT + ',"messages":[{"role":"user","content":[*"a"]}]', '{"text":"a"},'),
    "past arguments": (CHAT, CUT + ',"messages":[' + CALL + "]", "0,"),
    "tools": (
        CHAT,
        ASK + ',"tool_choice":"required","tools":[*{"function":{"name":"f"}}]',
        '{"function":{"name":"f#"}},',
    ),
    "template variables": (CHAT, ASK + ',"chat_template_kwargs":{"x":[*0]}', "1e15,"),
    "wide JSON": (CHAT, ASK + ',"x":[*0]', '{"":0},'),
    "deep JSON": (CHAT, ASK + ',"x":[*0]', "[" * 60 + "]" * 60 + ","),
    "schema": (CHAT, ASK + ',"guided_json":{"properties":{*"a":{}}}', '"#":{},'),
    "schema as text": (CHAT, ASK + ',"guided_json":"{\\"examples\\":[*0]}"', "[[0]],"),
    "pattern": (CHAT, ASK + ',"guided_regex":"*a"', "#[a-z]{99}|"),
    "choices": (CHAT, ASK + ',"guided_choice":[*"a"]', '"#",'),
}


def heavy_request(kind, num_bytes):
    """Its body has at most `num_bytes`, and nearly that many."""
    path, members, item = KINDS[kind]
    count = (num_bytes - len(members) - 2) // len(item.replace("#", "0" * 7))
    if "#" in item:
        items = "".join(item.replace("#", f"{number:07}") for number in range(count))
    else:
        items = item * count
    return post_request(path, ("{" + members.replace("*", items) + "}").encode())


def answer_to(server, request):
    """The status, and the message of an error."""
    with Connection(server, request) as connection:
        reply = connection.read_reply()
    return reply.status, "" if reply.status == 200 else json.loads(reply.body)["error"]["message"]


def answers_to(server, requests):
    """Sends them all at once."""
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda request: answer_to(server, request), requests))


def take_peak_bytes(server):
    """The most that has been resident since the last call."""
    peak = memory_bytes(server, "VmHWM")
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    return peak


@contextmanager
def bystander(server, pause):
    """Asks for the same completion again and again. Yields the list of its answers so far."""
    expected = server.complete(**BYSTANDER)["choices"]
    answers, is_over = [], threading.Event()

    def ask():
        while not is_over.wait(pause):
            answers.append(server.complete(**BYSTANDER)["choices"])

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        try:
            yield answers
        finally:
            is_over.set()
        asking.result()
    assert all(answer == expected for answer in answers)
