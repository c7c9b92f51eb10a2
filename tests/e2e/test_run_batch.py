"""`troupe run-batch` answers each line of a file once, in order, however often it is stopped."""

import gzip
import json
import re
import subprocess

import httpx
import pytest
from harness import TROUPE, Metrics, wait_until
from wire import ENDLESS

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"


def line(name, url=TEXT, **body):
    body = body or {"prompt": f"thé {name}", "max_tokens": 4, "temperature": 0}
    fields = {"custom_id": name, "method": "POST", "url": url, "body": body}
    return json.dumps(fields, ensure_ascii=False)


class Batch:
    def __init__(self, folder, *model):
        self.input, self.output = folder / "in.jsonl", folder / "out.jsonl"
        self.command = [TROUPE, "run-batch", "-i", self.input, "-o", self.output, "--model", *model]

    def write(self, *lines):
        self.input.write_text("".join(f"{text}\n" for text in lines))

    def run(self, *flags, status=0):
        """Gives the log."""
        done = subprocess.run([*self.command, *flags], capture_output=True, text=True, timeout=900)
        assert done.returncode == status, done.stderr
        return done.stderr

    def answers(self):
        return [json.loads(text) for text in self.output.read_bytes().splitlines()]

    def bodies(self):
        return [answer["response"]["body"] for answer in self.answers()]


@pytest.fixture
def batch(tmp_path, tiny_model):
    return Batch(tmp_path, tiny_model, "--load-format", "dummy")


def test_each_line_gets_the_reply_that_the_server_gives(batch, tiny):
    chat = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 30, "seed": 1, "n": 2}
    text = {"prompt": "the play", "max_tokens": 3, "temperature": 0}
    batch.write(line("a", CHAT, **chat), line("b", **text))
    assert "2 of 2" in batch.run()
    assert [(a["custom_id"], a["error"]) for a in batch.answers()] == [("a", None), ("b", None)]
    expected = [tiny.post(CHAT, **chat), tiny.post(TEXT, **text)]
    assert [body["choices"] for body in batch.bodies()] == [body["choices"] for body in expected]


def test_embeddings_scores_and_ranks_run_too(tmp_path):
    batch = Batch(tmp_path, "sentence-transformers/all-MiniLM-L6-v2")
    batch.write(
        line("e", "/v1/embeddings", input=["a cat", "a kitten"]),
        line("s", "/score", text_1="a cat", text_2="a kitten"),
        line("r", "/v1/rerank", query="a cat", documents=["taxes", "a kitten"]),
    )
    batch.run()
    vectors, score, ranks = batch.bodies()
    product = sum(
        a * b for a, b in zip(*[row["embedding"] for row in vectors["data"]], strict=True)
    )
    assert score["data"][0]["score"] == pytest.approx(product, abs=1e-5)
    assert [row["index"] for row in ranks["results"]] == [1, 0]


def test_a_bad_line_gets_its_error_and_harms_no_other(batch):
    faults = {
        '{"custom_id": "x",': (400, "line 2: a request must be JSON on one line"),
        "[]": (400, "line 3: a line must be a JSON object"),
        '{"url": "/v1/completions", "body": {}}': (400, "custom_id is required"),
        line("a", "/reset_prefix_cache"): (400, "url must be one of"),
        line("b", prompt="a", stream=True): (400, "body.stream must be false"),
        line("c", prompt="a" * 2000): (400, "--max-body-bytes"),
        line("d", prompt="a", temperature=-1): (400, "temperature must be"),
        line("e", prompt="a", model="other"): (404, "does not exist"),
        line("f", "/v1/embeddings", input="a"): (404, "generates text"),
        line("g", prompt="a", top_p=0.25).replace("0.25", "1e999"): (
            400,
            "number that is too large",
        ),
    }
    batch.write(line("first"), *faults, line("last"))
    assert "10 with an error" in batch.run("--max-body-bytes", "1k")
    first, *bad, last = batch.answers()
    assert (first["error"], last["error"], last["custom_id"]) == (None, None, "last")
    assert [answer["custom_id"] for answer in bad] == [None, None, None, *"abcdefg"]
    for answer, (status, words) in zip(bad, faults.values(), strict=True):
        assert answer["response"]["status_code"] == status
        assert words in answer["error"]["error"]["message"]


def test_a_killed_run_goes_on_with_no_line_lost_or_doubled(batch):
    names = [str(number) for number in range(20)]
    lines = [line(name) for name in names]
    batch.write(*lines[:10], line("10", **ENDLESS), *lines[11:])
    flags = ["--enable-metrics", "--port", "0"]
    with subprocess.Popen([*batch.command, *flags], stderr=subprocess.PIPE, text=True) as first:
        try:
            url = next(m[1] for text in first.stderr if (m := re.search(r"at (\S+)/metrics", text)))
            wait_until(lambda: batch.output.read_bytes().count(b"\n") == 10)
            assert Metrics(httpx.get(f"{url}/metrics").text)("vllm:request_success_total") >= 10
            assert httpx.post(url + TEXT, json={"prompt": "a"}).status_code == 405
            assert "another run is writing" in batch.run(status=1)
        finally:
            first.kill()
    kept = batch.output.read_bytes()
    batch.output.write_bytes(kept[:-9])
    batch.write(*lines)  # A line that has no answer yet may change.
    assert "keeping 9" in batch.run()
    assert [answer["custom_id"] for answer in batch.answers()] == names
    assert batch.output.read_bytes().splitlines()[:9] == kept.splitlines()[:9]


def test_a_file_of_other_answers_is_left_alone_unless_it_is_to_be_overwritten(batch):
    batch.write(line("a"), line("b"))
    batch.run()
    kept = batch.output.read_bytes()
    assert "loading" not in batch.run()
    batch.write(line("a"), line("c"))
    assert "its line 2 is not this model's answer" in batch.run(status=1)
    assert batch.output.read_bytes() == kept
    batch.output.write_text("notes")
    batch.run(status=1)
    batch.run("--overwrite", "--tokenizer", batch.input.parent, status=1)
    assert batch.output.read_text() == "notes"
    batch.run("--overwrite")
    assert [answer["custom_id"] for answer in batch.answers()] == ["a", "c"]


def test_a_file_as_people_save_it_is_the_same_batch(batch):
    batch.write(line("a"), line("b"))
    batch.run()
    saved = f"\r\n{line('a')} \r\n\r\n{line('b')}"
    for data in [saved.encode("utf-8-sig"), saved.encode("utf-16"), gzip.compress(saved.encode())]:
        batch.input.write_bytes(data)
        assert "2 of 2" in batch.run()
    assert len(batch.answers()) == 2


def test_it_reads_and_writes_pipes(batch):
    command = [{batch.input: "-", batch.output: "-"}.get(word, word) for word in batch.command]
    done = subprocess.run(command, input=line("a"), capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["response"]["status_code"] == 200


def test_files_that_cannot_serve_are_refused_before_the_model_loads(batch):
    assert "No such file" in batch.run(status=1)
    batch.write(json.dumps([json.loads(line("a"))], indent=1))
    assert "no line of" in batch.run(status=1)
    batch.write(line("a"))
    assert "nothing was run" in batch.run("--dry-run")
    assert not batch.output.exists()
    assert "the same file" in batch.run("-o", batch.input, "--overwrite", status=1)
    assert "not a URL" in batch.run("-o", "http://127.0.0.1:1/out", status=2)
    assert batch.input.read_text() == line("a") + "\n"
    assert "No space left" in batch.run("-o", "/dev/full", status=1)
