"""The routes that describe the model and its load, or clear its cache."""

import json

from tokenizers import Tokenizer
from wire import endless_request, start_request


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


def test_the_request_after_a_reset_finds_nothing_cached(tiny):
    def cached_tokens():
        usage = tiny.complete(prompt=list(range(100, 150)), max_tokens=1)["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    cached_tokens()
    for _ in range(10):
        assert cached_tokens() == 48
        assert tiny.post("/reset_prefix_cache") == {"success": True}
        assert cached_tokens() == 0
