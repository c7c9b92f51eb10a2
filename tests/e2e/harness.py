"""Runs the real `troupe` program on loopback, for tests and benchmarks."""

import json
import os
import re
import shutil
import ssl
import string
import subprocess
import tempfile
import time
from contextlib import closing
from functools import cached_property
from pathlib import Path

import httpx
import openai
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
TROUPE = Path(os.environ.get("TROUPE_BINARY", ROOT / "build" / "release" / "troupe"))
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEEP_ALIVE = b": keep-alive"
# Every program that a test starts inherits this, so the tests mean the same on a machine with GPUs.
os.environ["CUDA_VISIBLE_DEVICES"] = ""


def wait_until(condition, timeout=30, interval=0.02):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(interval)
    return value


def read_events(chunks):
    """Yields the events in the bytes of a stream, which must end with [DONE].

    Text would not do: httpx also ends its lines at U+0085, U+2028 and U+2029, which JSON may hold.
    """
    pending, is_done = b"", False
    for chunk in chunks:
        *events, pending = (pending + chunk).split(b"\n\n")
        for event in events:
            assert not is_done, event
            if event == KEEP_ALIVE:
                continue
            assert event.startswith(b"data: "), event
            is_done = event == b"data: [DONE]"
            if not is_done:
                yield json.loads(event.removeprefix(b"data: ").decode())
    assert (is_done, pending) == (True, b""), "the stream did not end with [DONE]"


def hub_environment(port, cache):
    """Points a server at a test's own hub, which may take its time, and at an empty cache."""
    return {
        "HF_ENDPOINT": f"http://127.0.0.1:{port}",
        "HF_HOME": str(cache),
        "HF_HUB_CACHE": str(cache),
        "HF_HUB_ETAG_TIMEOUT": "300",
        "HF_HUB_OFFLINE": "0",
        "HF_TOKEN": "",
        "no_proxy": "127.0.0.1",
    }


def edit_json(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def write_tiny_model(folder, context=4096, eos_token="<|im_end|>"):
    """A two-layer Llama with a chat template and no weights: serve it with --load-format dummy."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(FIXTURES / "tokenizers" / "smollm2.json", folder / "tokenizer.json")
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    added = [token["id"] for token in tokenizer["added_tokens"]]
    config = {
        "model_type": "llama",
        "vocab_size": max([*tokenizer["model"]["vocab"].values(), *added]) + 1,
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": context,
        "torch_dtype": "bfloat16",
    }
    template = (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": template, "eos_token": eos_token})
    )
    return folder


def write_checkpoint(folder, spellings=string.ascii_letters + "ĠĊčÃ©ï»¿"):
    """A Llama with real weights in two shards, and a token for each of up to 101 bytes.

    By default these are letters, a space, LF, CR, and the bytes of é and of a byte-order mark.
    """
    shutil.copytree(FIXTURES / "models" / "llama", folder, dirs_exist_ok=True)
    vocabulary = {spelling: index for index, spelling in enumerate(spellings)}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False}
    tokenizer = {
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer, indent=1, ensure_ascii=False))
    return folder


class Metrics:
    """One scrape of /metrics, as Prometheus's own parser reads it."""

    def __init__(self, text):
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]

    def __call__(self, name, **labels):
        """The sum of the samples that have this name and these labels."""
        found = [
            sample.value
            for sample in self.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        assert found, f"no sample {name} {labels}"
        return sum(found)


class Server:
    """`troupe serve` on a free port. As a context manager it is ready inside and gone after."""

    def __init__(self, model, *flags, env=None, program=TROUPE, stdin=None, trust=None):
        """`trust` is the certificate that clients accept, for a server that speaks TLS."""
        self.tls = trust and ssl.create_default_context(cafile=trust)
        self._folder = tempfile.TemporaryDirectory(prefix="troupe-server-")
        self._log = Path(self._folder.name) / "log"
        flags = [str(flag) for flag in flags]
        port = [] if "--port" in flags else ["--port", "0"]
        inherited = {name: value for name, value in os.environ.items() if name != "VLLM_API_KEY"}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [program, "serve", *([model] if model else []), *port, *flags],
                stdin=stdin,
                stderr=log,
                env=inherited | (env or {}),
            )
        self.api_key = flags[flags.index("--api-key") + 1] if "--api-key" in flags else "none"

    def __enter__(self):
        try:
            self.wait_for_log("ready; try", timeout=900)  # The first start downloads the model.
        except BaseException:
            self.close()
            raise
        self.http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.api_key}"},
            limits=httpx.Limits(max_connections=None),
            timeout=300,
            verify=self.tls or True,
        )
        self.openai = openai.OpenAI(base_url=f"{self.url}/v1", api_key=self.api_key, max_retries=0)
        self.model = self.get("/v1/models")["data"][0]["id"]
        return self

    def __exit__(self, *exception):
        self.http.close()
        self.openai.close()
        self.close()

    def close(self):
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @cached_property
    def url(self):
        """Known once the server listens, which is before it loads the model."""
        self.wait_for_log("listening on")
        return re.search(r"listening on (\S+)", self.log)[1]

    def wait_for_log(self, text, timeout=30):
        wait_until(lambda: text in self.log or self.process.poll() is not None, timeout)
        assert text in self.log, self.log

    def get(self, path):
        return _json_of(self.http.get(path))

    def post(self, path, **body):
        return _json_of(self.http.post(path, json=body))

    def complete(self, **body):
        return self.post("/v1/completions", **body)

    def stream(self, path, **body):
        """Yields each event before [DONE]. Closing the generator closes the connection."""
        with self.http.stream("POST", path, json={"stream": True, **body}) as reply:
            assert reply.status_code == 200, reply.read()
            yield from read_events(reply.iter_bytes())

    def metrics(self):
        return Metrics(self.http.get("/metrics").raise_for_status().text)

    def wait_until_idle(self):
        """Returns the first scrape with no request in flight and no block in use."""

        def idle_scrape():
            scrape = self.metrics()
            busy = scrape("troupe_requests_in_flight") + scrape("troupe_kv_blocks", state="used")
            return None if busy else scrape

        return wait_until(idle_scrape)


def failure_of(server, statuses=(1,)):
    """The last words of a server that must refuse to start. Wrong flags give status 2."""
    with closing(server):
        assert server.process.wait(timeout=60) in statuses, server.log
        assert "ready; try" not in server.log
        return re.sub(r".* is listening on .*", "", server.log)


def _json_of(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()
