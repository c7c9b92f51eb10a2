"""Speculation changes no token, whatever drafts; and each drafter really does guess right."""

import json
import shutil
import uuid

import pytest
from harness import FIXTURES, Server, edit_json, failure_of, write_checkpoint

PROMPT = [(7 * i * i + i) % 97 + 3 for i in range(45)]
OUTPUT = 70
SPELLINGS = [*map(chr, range(ord("!"), ord("~") + 1)), *"ĠĊčĉÃ©ï"]  # As many as the models have.
A, B, C = map(SPELLINGS.index, "abc")
# With only a few tokens to choose from, any drafter is often right.
FEW = {"allowed_token_ids": [A, B, C], "temperature": 3}
RULES = {
    "greedy": {"temperature": 0},
    "penalties": FEW | {"frequency_penalty": 0.4, "presence_penalty": 1, "repetition_penalty": 1.2},
    "min_p and bias": {"min_p": 0.2, "top_p": 0.95, "logit_bias": {A: 12, B: 12, C: 12}},
    "min_tokens": FEW | {"stop_token_ids": [C], "min_tokens": 41},
    "bad words": FEW | {"bad_words": ["aa", "bcb"]},
    "grammar": {"structured_outputs": {"regex": "([ab]{3}=XYZ;){4,6}"}},
    "stop strings": FEW | {"stop": ["abcab", "cbbac", "acca"], "min_tokens": 20},
    "max_tokens": {"allowed_token_ids": [A], "max_tokens": 23},
    "siblings": FEW | {"n": 3},
    "scored prompt": FEW | {"prompt_logprobs": 1},
}
# A model; what drafts for it (text at hand, its own head, or another model); and a number of blocks
# in which three choices can start, but not all of them finish.
ENGINES = [
    ("llama", "ngram", 12),
    ("gemma4_e", "ngram", 10),
    ("nemotron_h", "ngram", 70),
    ("qwen3_5_moe_hub", "mtp", 24),
    ("deepseek_v3_hub", "mtp", 12),
    ("mistral", "lfm2", 10),
]


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    def make(name, spellings=SPELLINGS):
        path = tmp_path_factory.mktemp("models") / name
        shutil.copytree(FIXTURES / "models" / name, path)
        checkpoint = write_checkpoint(tmp_path_factory.mktemp("tokenizer"), spellings)
        shutil.copy(checkpoint / "tokenizer.json", path)
        template = "{% for message in messages %}{{ message.content }}{% endfor %}"
        (path / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
        return path

    return make


def speculating(target, *flags, **config):
    """A given number of drafts is always tried, however long steps take."""
    config = json.dumps({"num_speculative_tokens": 4} | config, default=str)
    return Server(target, "--threads", 1, "--speculative-config", config, *flags)


def ask(server, **fields):
    request = {"prompt": PROMPT, "max_tokens": OUTPUT, "ignore_eos": True, "seed": 5, "logprobs": 2}
    request |= {"return_token_ids": True, "cache_salt": uuid.uuid4().hex}
    return server.complete(**request | fields)


def outcome(reply):
    return reply["choices"], reply["usage"]


def drafts(record):
    figures = record["speculative_decoding"]
    return figures["num_accepted_draft_tokens"], figures["num_draft_tokens"]


@pytest.fixture(scope="module", params=ENGINES, ids=lambda row: f"{row[0]}-{row[1]}")
def engine(request, folder_of):
    """A model, a config, the outcome of each of the rules with no speculation, and few blocks."""
    name, drafter, blocks = request.param
    model = folder_of(name)
    config = {"method": drafter} if drafter in ("ngram", "mtp") else {"model": folder_of(drafter)}
    with Server(model, "--threads", 1, "--no-speculation") as server:
        replies = {name: ask(server, **fields) for name, fields in RULES.items()}
    assert all(reply["metrics"]["speculative_decoding"] is None for reply in replies.values())
    return model, config, {name: outcome(reply) for name, reply in replies.items()}, blocks


def test_on_and_off_give_the_same_replies_and_the_counters_add_up(engine):
    model, config, plain, _ = engine
    with speculating(model, **config) as server:
        replies = {name: ask(server, **fields) for name, fields in RULES.items()}
        scrape = server.wait_until_idle()
    counts = {name: drafts(reply["metrics"]) for name, reply in replies.items()}
    for name, reply in replies.items():
        assert outcome(reply) == plain[name], name
        assert name == "greedy" or counts[name][0] > 0, name
    accepted, drafted = map(sum, zip(*counts.values(), strict=True))
    assert drafted > accepted
    assert scrape("vllm:spec_decode_num_accepted_tokens_total") == accepted
    assert scrape("vllm:spec_decode_num_accepted_tokens_per_pos_total") == accepted
    assert scrape("vllm:spec_decode_num_draft_tokens_total") == drafted
    tokens = sum(reply["usage"]["completion_tokens"] for reply in replies.values())
    assert scrape("vllm:generation_tokens_total") == tokens
    firsts = scrape("vllm:time_to_first_token_seconds_count")
    assert firsts + scrape("vllm:inter_token_latency_seconds_count") == tokens


def test_preemption_and_small_steps_change_nothing(engine):
    model, config, plain, blocks = engine
    flags = ["--admission-policy", "optimistic", "--max-num-batched-tokens", 13]
    with speculating(model, *flags, "--num-gpu-blocks-override", blocks, **config) as server:
        reply = ask(server, **RULES["siblings"])
    assert reply["metrics"]["num_preemptions"] > 0
    assert drafts(reply["metrics"])[0] > 0
    assert reply["choices"] == plain["siblings"][0]


@pytest.mark.parametrize("method", ["ngram", "mtp", "draft_model"])
def test_rank_0_drafts_for_all_the_ranks(folder_of, method):
    model = folder_of("qwen3_5_hub")
    config = {"method": method} | ({} if method == "ngram" else {"model": model})
    with speculating(model, "--tensor-parallel-size", 2, **config) as server:
        reply = ask(server, **FEW)
        assert drafts(reply["metrics"])[0] > 0
        assert outcome(reply) == outcome(ask(server, **FEW, speculation=False))


def test_an_adapter_verifies_drafts_that_the_base_model_wrote(folder_of):
    model = folder_of("llama")
    flags = ["--enable-lora", "--lora-modules", f"tuned={FIXTURES / 'lora' / 'llama'}"]
    with speculating(model, *flags, model=model) as server:
        reply = ask(server, **FEW, model="tuned")
        assert outcome(reply) == outcome(ask(server, **FEW, model="tuned", speculation=False))
    accepted, drafted = drafts(reply["metrics"])
    assert 0 < accepted < drafted


@pytest.mark.parametrize("name", ["llama", "gemma4_e", "qwen3_5"])
def test_a_model_that_drafts_for_itself_is_always_right(folder_of, name):
    model = folder_of(name)
    fields = {"frequency_penalty": 0.5, "top_p": 0.9, "n": 3, "cache_salt": "shared"}
    with speculating(model, "--max-num-batched-tokens", 24, model=model) as server:
        forked, cached = (ask(server, **fields, seed=seed)["metrics"] for seed in [1, 10])
    assert cached["cached_tokens"] > 0
    for choice in forked["choices"] + cached["choices"]:
        accepted, drafted = drafts(choice)
        assert accepted == drafted > OUTPUT / 2


def test_the_default_drafter_learns_from_outputs_of_the_same_tenant_and_salt_only(
    folder_of, tmp_path
):
    tenants = tmp_path / "tenants.yaml"
    tenants.write_text(
        "one: {key: key-of-one, cache_group: both, admin: true}\n"
        "two: {key: key-of-two, cache_group: both}\n"
    )
    with speculating(folder_of("llama"), "--tenants", tenants, "--api-key", "first") as server:

        def drafts_for(key, salt):
            server.http.headers["Authorization"] = f"Bearer {key}"
            return drafts(ask(server, temperature=5, cache_salt=salt)["metrics"])

        unaided = drafts_for("key-of-one", "x")
        assert unaided[0] < 5
        assert drafts_for("key-of-two", "x") == unaided
        assert drafts_for("key-of-one", "y") == unaided
        assert drafts_for("key-of-one", "x")[0] > OUTPUT / 2
        server.http.post("/reset_prefix_cache").raise_for_status()
        assert drafts_for("key-of-one", "x") == unaided


def test_a_prediction_and_forced_text_become_drafts(folder_of):
    chat = {"messages": [{"role": "user", "content": "hello"}], "max_tokens": OUTPUT, "seed": 1}
    with speculating(folder_of("llama"), suffix_decoding_max_cached_requests=0) as server:
        letters = chat | {"allowed_token_ids": list(range(A, A + 26)), "temperature": 5}
        text = server.post("/v1/chat/completions", **letters)["choices"][0]["message"]["content"]
        prediction = {"type": "content", "content": text}
        reply = server.post("/v1/chat/completions", **letters, prediction=prediction)
        assert reply["choices"][0]["message"]["content"] == text
        assert drafts(reply["metrics"])[0] > OUTPUT / 2

        reply = ask(server, structured_outputs={"regex": "[ab]QZJXKQVZWJXQ"})
        assert drafts(reply["metrics"])[0] >= 9


def test_a_draft_model_with_another_vocabulary_is_refused_by_name(folder_of):
    model = folder_of("llama")
    other = folder_of("mistral", spellings=[*SPELLINGS[:A], "b", "a", *SPELLINGS[C:]])
    message = failure_of(speculating(model, model=other))
    assert f"{other} cannot be the draft model: it has another vocabulary" in message
    assert f'its token {A} is "b", and the model\'s is "a"' in message

    smaller = folder_of("mistral")
    edit_json(smaller / "config.json", vocab_size=90)
    assert "of 90 tokens where the model has 101" in failure_of(speculating(model, model=smaller))


@pytest.mark.parametrize(
    ("config", "flags", "complaint"),
    [
        ({"method": "eagle3", "model": "x"}, [], "it must be ngram, suffix, draft_model or mtp"),
        ({"method": "draft_model"}, [], "no `model` names the draft model"),
        ({"method": "mtp"}, [], "this model's type is llama"),
        ({"num_speculative_tokens": 0}, [], "num_speculative_tokens is 0"),
        ({"num_speculative_token": 3}, [], "has the key num_speculative_token,"),
        ({"prompt_lookup_min": 5, "prompt_lookup_max": 2}, [], "prompt_lookup_min is 5"),
        ({"num_speculative_tokens_per_batch_size": [[4, 1, 2]]}, [], "[first batch size,"),
        ({}, ["--no-speculation"], "cannot go with --no-speculation"),
    ],
)
def test_a_bad_config_names_its_fault(folder_of, config, flags, complaint):
    assert complaint in failure_of(speculating(folder_of("llama"), *flags, **config), (1, 2))
