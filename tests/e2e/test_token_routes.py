"""Rendering requests to token ids, and generating from those."""

import pytest

GENERATE = "/inference/v1/generate"
CHAT = [{"role": "user", "content": "Name a river."}]
SAMPLING = {"n": 2, "max_tokens": 6, "seed": 5, "temperature": 0.7, "top_k": 40}


def ids_of(reply):
    return [choice["token_ids"] for choice in reply["choices"]]


def test_generating_from_tokens_draws_what_a_completion_does(tiny):
    sampling = SAMPLING | {"logprobs": 2, "prompt_logprobs": 1}
    as_ids = {"return_token_ids": True, "return_tokens_as_token_ids": True}
    expected = tiny.complete(prompt=[4, 5, 6], **sampling, **as_ids)
    reply = tiny.post(
        GENERATE, token_ids=[4, 5, 6], sampling_params=sampling, return_token_ids=True
    )
    assert ids_of(reply) == ids_of(expected)
    assert reply["prompt_token_ids"] == [4, 5, 6]
    assert reply["prompt_logprobs"] == expected["choices"][0]["prompt_logprobs"]
    assert reply["usage"]["completion_tokens"] == 12
    for choice, other in zip(reply["choices"], expected["choices"], strict=True):
        content = choice["logprobs"]["content"]
        assert [entry["top_logprobs"][0]["token_id"] for entry in content] == choice["token_ids"]
        assert other["logprobs"]["top_logprobs"] == [
            {f"token_id:{top['token_id']}": top["logprob"] for top in entry["top_logprobs"]}
            for entry in content
        ]
    assert tiny.get(f"/requests/{reply['request_id']}")


def test_a_stream_has_the_same_tokens_and_ends_with_usage(tiny):
    body = {"token_ids": [4, 5, 6], "sampling_params": SAMPLING}
    *chunks, last = tiny.stream(GENERATE, **body, stream_options={"include_usage": True})
    streamed = [[], []]
    for chunk in chunks:
        streamed[chunk["choices"][0]["index"]] += chunk["choices"][0]["token_ids"]
    assert streamed == ids_of(tiny.post(GENERATE, **body))
    assert (last["choices"], last["usage"]["total_tokens"]) == ([], 15)


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        (GENERATE, {}, "token_ids"),
        (GENERATE, {"token_ids": []}, "token_ids"),
        (GENERATE, {"token_ids": [10**7]}, "token_ids"),
        (GENERATE, {"token_ids": [1], "features": {"mm_hashes": 1}}, "features"),
        (GENERATE, {"token_ids": [1], "sampling_params": {"n": "x"}}, "sampling_params.n"),
        ("/v1/completions/render", {"prompt": [10**7]}, "prompt"),
        ("/v1/completions/render", {"prompt": "a", "top_p": 2}, "top_p"),
        ("/v1/completions/render", {"prompt": ["a", "b c " * 5000]}, "prompt"),
    ],
)
def test_a_bad_request_names_its_field(tiny, route, body, field):
    reply = tiny.http.post(route, json=body)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, field)


def test_a_rendered_chat_generates_what_the_chat_does(tiny):
    body = {"messages": CHAT, "logit_bias": {"9": 3}, "cache_salt": "s", **SAMPLING}
    body["structured_outputs"] = {"regex": "[a-m]{30}"}
    expected = tiny.post("/v1/chat/completions", **body, return_token_ids=True)
    rendered = tiny.post("/v1/chat/completions/render", **body)
    assert rendered["token_ids"] == expected["prompt_token_ids"]
    assert (rendered["model"], rendered["cache_salt"]) == ("tiny", "s")
    assert ids_of(tiny.post(GENERATE, **rendered)) == ids_of(expected)
    for route, other in {
        "/v1/responses/render": {"input": CHAT},
        "/v1/messages/render": {"messages": CHAT, "max_tokens": 5, "model": "tiny"},
    }.items():
        assert tiny.post(route, **other)["token_ids"] == rendered["token_ids"]


def test_a_rendered_chat_keeps_its_thinking_budget_and_listed_tokens(tiny_server):
    template = "{{ messages[0].content }}<think>"
    with tiny_server("--reasoning-parser", "qwen3", "--chat-template", template) as server:
        chat = {"messages": CHAT, "seed": 1, "max_tokens": 12, "return_token_ids": True}
        body = chat | {"thinking_token_budget": 2, "logprobs": True, "logprob_token_ids": [71, 70]}
        reply = server.post(GENERATE, **server.post("/v1/chat/completions/render", **body))
        assert ids_of(reply) == ids_of(server.post("/v1/chat/completions", **body))
        assert ids_of(reply) != ids_of(server.post("/v1/chat/completions", **chat))
        _, *listed = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        assert [(top["token_id"], top["rank"]) for top in listed] == [(71, None), (70, None)]


def test_each_prompt_of_a_completion_is_rendered_as_it_would_be_read(tiny):
    body = {"prompt": ["The longest river of all is", "a"], "truncate_prompt_tokens": 3}
    expected = tiny.complete(**body, return_token_ids=True)["choices"]
    rendered = tiny.post("/v1/completions/render", **body)
    assert [each["token_ids"] for each in rendered] == [c["prompt_token_ids"] for c in expected]
    assert len(rendered[0]["token_ids"]) == 3


def test_a_trainer_learns_the_servers_settings(tiny_server):
    flags = ["--tensor-parallel-size", 2, "--data-parallel-size", 3, "--hf-token", "hf_secret"]
    with tiny_server(*flags, "--logprobs-mode", "processed_logprobs") as server:
        config = server.get("/server_info?config_format=json")["vllm_config"]
        assert config["model_config"]["logprobs_mode"] == "processed_logprobs"
        assert config["parallel_config"]["data_parallel_size"] == 3
        assert (config["lora_config"], config["weight_transfer_config"]) == (None, None)
        assert "hf_secret" not in server.get("/server_info")["vllm_config"]
        assert server.get("/get_world_size") == {"world_size": 6}
        assert server.get("/get_world_size?include_dp=False") == {"world_size": 2}
        assert server.http.post("/reset_encoder_cache").status_code == 200
