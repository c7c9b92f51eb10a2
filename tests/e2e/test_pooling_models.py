"""Real embedders and a cross-encoder, served with no flags, agree with sentence-transformers."""

import json

import numpy as np
import pytest
from harness import FIXTURES, Server, failure_of

REAL = FIXTURES / "real"
RECORDED = json.loads((REAL / "pooling.json").read_text(encoding="utf-8"))
TEXTS = [*RECORDED["texts"], (REAL / "passage.txt").read_text()]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
CUT = {"truncate_prompt_tokens": -1}  # sentence-transformers cuts a long text unasked.


def embed(server, texts):
    reply = server.openai.embeddings.create(model=server.model, input=texts, extra_body=CUT)
    return [item.embedding for item in reply.data]


def largest_error(model, actual):
    assert np.shape(actual) == np.shape(RECORDED[model])
    error = np.abs(np.subtract(actual, RECORDED[model])).max()
    print(f"{model}: largest error {error:.6f}")
    return error


@pytest.mark.parametrize(("model", "context"), [(MINILM, 256), (MULTILINGUAL, 128)])
def test_embeddings_are_within_a_thousandth_and_the_same_in_any_company(model, context):
    with Server(model) as server:
        assert server.get("/v1/models")["data"][0]["max_model_len"] == context
        together = embed(server, TEXTS)
        assert largest_error(model, together) < 0.001
        assert [embed(server, text)[0] for text in TEXTS] == together


def test_a_cross_encoders_scores_are_within_a_thousandth():
    with Server(CROSS_ENCODER) as server:
        reply = server.post("/v1/score", text_1=RECORDED["query"], text_2=TEXTS, **CUT)
    assert largest_error(CROSS_ENCODER, [item["score"] for item in reply["data"]]) < 0.001


def test_the_pooler_config_cuts_an_embedding_and_leaves_its_length():
    settings = {"use_activation": False, "dimensions": 100}
    with Server(MINILM, "--pooler-config", json.dumps(settings)) as server:
        (vector,) = embed(server, TEXTS[1])
    expected = np.array(RECORDED[MINILM][1][:100])
    assert np.linalg.norm(vector) > 2
    assert vector / np.linalg.norm(vector) == pytest.approx(
        expected / np.linalg.norm(expected), abs=0.001
    )


def test_a_step_that_cannot_hold_a_whole_prompt_is_refused():
    failure = failure_of(Server(MINILM, "--max-num-batched-tokens", 100))
    assert "reads a prompt in one step, and its context is 256 tokens" in failure
