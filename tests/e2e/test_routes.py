"""How routes may be spelled, and those that describe the model and its load or clear its cache."""

import json
from contextlib import ExitStack
from urllib.parse import urljoin

import pytest
from harness import wait_until
from tokenizers import Tokenizer
from wire import Connection, completion_request, endless_request, head, start_request


def get(server, target):
    with Connection(server, head(f"GET {target} HTTP/1.1")) as connection:
        return connection.read_reply()


@pytest.mark.parametrize(
    "target",
    [
        "/v1/models/",
        "/v1/models///",
        "/v1/models/?api-version=1",
        "/v1/models?",
        "/v1/models#top",
        "/%761/model%73",
        "/v1%2fmodels%2F",
        "http://localhost/v1/models",
        "HTTPS://[::1]:8000/v1/models/?next=http://a/b",
    ],
)
def test_any_spelling_of_a_target_reaches_its_route(tiny, target):
    assert get(tiny, target).json()["data"][0]["id"] == "tiny"


@pytest.mark.parametrize(
    "target",
    ["/", "//", "*", "/v1//models", "/V1/models", "/v1%252Fmodels", "/v1/models%3F", "http://live"],
)
def test_what_fastapi_takes_for_another_path_is_404(tiny, target):
    assert get(tiny, target).status == 404


def test_a_last_slash_is_served_at_once_and_counted_under_its_route(tiny):
    def count():
        return tiny.metrics()("http_requests_total", handler="/v1/chat/completions", status="2xx")

    body = {"messages": [{"role": "user", "content": "a"}], "max_tokens": 1}
    tiny.post("/v1/chat/completions", **body)
    before = count()
    assert tiny.post("/v1/chat/completions/", **body)["object"] == "chat.completion"
    assert count() == before + 1
    assert "troupe_requests_total" in tiny.http.get("/metrics/").text
    assert tiny.get("/requests/")["object"] == "list"


def test_an_id_is_decoded_once_and_may_end_in_a_slash(tiny):
    tiny.complete(prompt="a", max_tokens=1, request_id="%41/")
    for target in ["/requests/cmpl-%2541%2F", "/request%73/cmpl-%2541%2F/"]:
        assert get(tiny, target).json()["id"] == "cmpl-%41/"


def test_the_last_value_in_a_query_wins_however_its_name_is_spelled(tiny):
    tiny.complete(prompt="a", max_tokens=1)
    assert len(get(tiny, "/requests?limit=0&%6Cimit=1").json()["data"]) == 1


@pytest.mark.parametrize("prefix", ["", "/behind/a/proxy"])
def test_the_dashboard_leads_to_the_address_at_which_its_links_work(tiny, prefix):
    reply = get(tiny, "/dashboard/")
    assert reply.status == 307
    page = f"http://host{prefix}/dashboard"
    assert urljoin(f"{page}/", reply.headers["Location"]) == page


def test_a_model_entry_says_where_the_model_came_from(tiny, tiny_model):
    (entry,) = tiny.get("/v1/models")["data"]
    assert (entry["id"], entry["root"], entry["parent"]) == ("tiny", str(tiny_model), None)


def test_token_strs_are_the_vocabularys_spellings(tiny, tiny_model):
    text = "<|im_start|>The café\n 🙂"
    expected = Tokenizer.from_file(str(tiny_model / "tokenizer.json")).encode(text)
    reply = tiny.post("/tokenize", prompt=text, return_token_strs=True)
    assert (reply["tokens"], reply["token_strs"]) == (expected.ids, expected.tokens)


def test_tokenizer_info_has_the_special_tokens_and_the_template(tiny, tiny_model):
    config = json.loads((tiny_model / "tokenizer_config.json").read_text())
    assert tiny.get("/tokenizer_info") == config


def test_tokenizer_info_has_the_template_that_replaced_the_models(tiny_server):
    with tiny_server("--chat-template", "{{ messages[0].content }}") as server:
        assert server.get("/tokenizer_info")["chat_template"] == "{{ messages[0].content }}"


def test_the_load_counts_requests_whether_running_or_queued(one_slot):
    with endless_request(one_slot), start_request(one_slot, prompt="a", n=3):
        assert one_slot.get("/load") == {"server_load": 2}
    one_slot.wait_until_idle()
    assert one_slot.get("/load") == {"server_load": 0}


def test_the_load_counts_prompts_that_wait_to_be_tokenized(tiny):
    body = {"prompt": "ab " * 500_000, "truncate_prompt_tokens": 4, "n": 3, "max_tokens": 1}

    def is_counted():
        """The state passes, so a try that comes too late is made again."""
        with ExitStack() as stack:
            for _ in range(8):
                stack.enter_context(Connection(tiny, completion_request(body)))
            for _ in range(50):
                if tiny.metrics()("troupe_choices_waiting", reason="intake") >= 4 * 3:
                    return tiny.get("/load")["server_load"] >= 2
        return False

    wait_until(is_counted, timeout=60)
    assert tiny.wait_until_idle()("vllm:num_requests_waiting") == 0


def test_the_request_after_a_reset_finds_nothing_cached(tiny):
    def cached_tokens():
        usage = tiny.complete(prompt=list(range(100, 150)), max_tokens=1)["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    cached_tokens()
    for _ in range(10):
        assert cached_tokens() == 48
        assert tiny.post("/reset_prefix_cache") == {"success": True}
        assert cached_tokens() == 0
