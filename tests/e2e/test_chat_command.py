"""`troupe chat` and `troupe complete` print what a running server replies."""

import json
import os
import pty
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from harness import TROUPE


def talk(command, url, *flags, lines="", status=0, stdout=subprocess.PIPE, **env):
    done = subprocess.run(
        [TROUPE, command, "--url", url, *flags],
        input=lines.encode(),
        stdout=stdout,
        stderr=subprocess.PIPE,
        env=os.environ | {"VLLM_API_KEY": "", "OPENAI_API_KEY": ""} | env,
        timeout=120,
    )
    assert done.returncode == status, done.stderr
    return (done.stdout or b"").decode(), done.stderr.decode()


@pytest.fixture(scope="module")
def greedy(tiny_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("greedy")
    (folder / "generation_config.json").write_text('{"temperature": 0}')
    with tiny_server("--generation-config", folder, "--api-key", "secret") as server:
        yield server


def test_a_chat_keeps_its_history_but_for_a_message_that_failed(greedy):
    flags = ["--system-prompt", "Be brief", "--max-tokens", "6"]
    lines = f"Hi\r\n\n{'too long ' * 4000}\nthé end"
    out, log = talk("chat", greedy.url, *flags, lines=lines, status=1, OPENAI_API_KEY="secret")
    messages = [{"role": "system", "content": "Be brief"}]
    for text in ["Hi", "thé end"]:
        messages.append({"role": "user", "content": text})
        reply = greedy.post("/v1/chat/completions", messages=messages, max_tokens=6)
        messages.append({"role": "assistant", "content": reply["choices"][0]["message"]["content"]})
    assert out == f"{messages[2]['content']}\n{messages[4]['content']}\n"
    assert "maximum context length" in log


def test_complete_answers_one_prompt_and_counts_its_tokens(greedy):
    flags = ["-q", "the play", "--max-tokens", "5", "--stats", "--api-key", "secret"]
    out, log = talk("complete", f"{greedy.url}/v1/", *flags)
    assert out == greedy.complete(prompt="the play", max_tokens=5)["choices"][0]["text"] + "\n"
    assert "(5 tokens in" in log


def test_a_refusal_is_given_in_the_servers_words(greedy):
    assert "the API key is missing" in talk("chat", greedy.url, "-q", "Hi", status=1)[1]


class BrokenStream(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        for delta in [{"reasoning": "Hm"}, {"content": "\x1b[2JYes"}]:
            self.wfile.write(f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n".encode())


def test_a_terminal_gets_reasoning_apart_and_no_control_codes():
    screen, terminal = pty.openpty()
    with HTTPServer(("127.0.0.1", 0), BrokenStream) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"127.0.0.1:{server.server_port}"
        _, log = talk("chat", url, "--model-name", "m", "-q", "Hi", status=1, stdout=terminal)
    shown = b""
    while not shown.endswith(b"Yes\r\n"):
        shown += os.read(screen, 100)
    os.close(screen)
    os.close(terminal)
    assert shown == b"<think>\r\nHm\r\n</think>\r\n\\u001b[2JYes\r\n"
    assert "cut short" in log
