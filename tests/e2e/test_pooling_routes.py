"""The routes for embeddings, scores and classes: their fields, their replies and their refusals."""

import base64
import json
import math
import shutil
import struct

import openai
import pytest
from harness import FIXTURES, Server, wait_until
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from wire import Connection, post_request

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUERY = "What is the capital of France?"
DOCUMENTS = ["Bananas are yellow.", "Paris is the capital of France.", "Berlin is in Germany."]
LONG = "The ferry leaves the harbour at dawn. " * 100
LABELS = {"0": "sad", "1": "calm", "2": "glad"}


def write_tiny_bert(folder, **config):
    shutil.copy(FIXTURES / "tokenizers" / "bert.json", folder / "tokenizer.json")
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
    sizes |= {"num_hidden_layers": 1, "vocab_size": 512, "max_position_embeddings": 512}
    (folder / "config.json").write_text(json.dumps({"model_type": "bert", **sizes, **config}))
    return folder


@pytest.fixture(scope="module")
def embedder():
    with Server(MINILM, "--api-key", "first", "second") as server:
        yield server


@pytest.fixture(scope="module")
def reranker():
    with Server(RERANKER) as server:
        yield server


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A Matryoshka model with prompts for its tasks, a chat template and random weights."""
    folder = write_tiny_bert(
        tmp_path_factory.mktemp("small"), architectures=["BertModel"], is_matryoshka=True
    )
    prompts = {"prompts": {"query": "the act: ", "document": "the play: "}}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    template = "{% for m in messages %}{{ m.role }} {{ m.content }} {% endfor %}"
    flags = ["--chat-template", template, "--max-buffered-bytes", "1M"]
    with Server(folder, "--load-format", "dummy", *flags) as server:
        yield server


def embed(server, texts, **fields):
    return [
        row["embedding"] for row in server.post("/v1/embeddings", input=texts, **fields)["data"]
    ]


def as_float32(vector):
    return struct.pack(f"<{len(vector)}f", *vector)


def cosine(left, right):
    product = math.fsum(a * b for a, b in zip(left, right, strict=True))
    return product / (math.hypot(*left) * math.hypot(*right))


def scores(server, path="/score", **body):
    return [row["score"] for row in server.post(path, **body)["data"]]


def refusal(server, path, status=400, **body):
    reply = server.http.post(path, json=body)
    assert reply.status_code == status, reply.text
    return reply.json()["error"]


def reference_tokenizer(model):
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def test_the_sdk_gets_a_unit_vector_for_each_text_in_order(embedder):
    reply = embedder.openai.embeddings.create(model=embedder.model, input=[QUERY, *DOCUMENTS])
    assert [row.index for row in reply.data] == [0, 1, 2, 3]
    query, *others = vectors = [row.embedding for row in reply.data]
    assert (len(query), math.hypot(*query)) == (384, pytest.approx(1, abs=1e-5))
    assert cosine(query, others[1]) > cosine(query, others[2]) > cosine(query, others[0])
    encoded = reference_tokenizer(MINILM).encode_batch([QUERY, *DOCUMENTS])
    assert reply.usage.prompt_tokens == reply.usage.total_tokens == sum(map(len, encoded))
    # The SDK asks for base64. As numbers, and alone, each has the same bits.
    alone = [embed(embedder, text)[0] for text in [QUERY, *DOCUMENTS]]
    assert list(map(as_float32, alone)) == list(map(as_float32, vectors))


@pytest.mark.parametrize("side", ["left", "right"])
def test_truncation_keeps_the_special_tokens(embedder, side):
    tokenizer = reference_tokenizer(MINILM)
    tokenizer.enable_truncation(9, direction=side)
    cut = embed(embedder, LONG + QUERY, truncate_prompt_tokens=9, truncation_side=side)
    assert cut == embed(embedder, tokenizer.encode(LONG + QUERY).ids)


def test_a_text_that_is_too_long_is_refused_unless_it_may_be_cut(embedder):
    with pytest.raises(openai.BadRequestError, match="truncate_prompt_tokens") as raised:
        embedder.openai.embeddings.create(model=embedder.model, input=["short", LONG])
    assert raised.value.param == "input"
    reply = embedder.post("/v1/embeddings", input=LONG, truncate_prompt_tokens=-1)
    assert reply["usage"]["prompt_tokens"] == 256  # max_seq_length in sentence_bert_config.json


def test_token_ids_of_another_tokenizer_are_refused(embedder):
    foreign = [[15339, 1917]]  # "hello world", as LangChain sends it by default.
    error = refusal(embedder, "/v1/embeddings", input=foreign)
    assert error["param"] == "input[0]"
    assert "check_embedding_ctx_length=False" in error["message"]
    assert len(embed(embedder, foreign, add_special_tokens=False)) == 1


def test_foreign_ids_are_also_refused_by_a_tokenizer_that_adds_no_special_tokens(tiny_server):
    own = Tokenizer.from_file(str(FIXTURES / "tokenizers" / "smollm2.json"))
    other = reference_tokenizer(MINILM)
    texts = [QUERY, "雨が降る 🎭  " * 30, LONG]
    foreign = [token % own.get_vocab_size() for token in other.encode(" ".join(DOCUMENTS)).ids]
    assert own.encode(own.decode(foreign, skip_special_tokens=False)).ids != foreign
    with tiny_server("--convert", "embed") as server:
        assert embed(server, [own.encode(text).ids for text in texts]) == embed(server, texts)
        for ids in [foreign, foreign * 10, [100_000]]:
            error = refusal(server, "/v1/embeddings", input=[ids])
            assert "check_embedding_ctx_length=False" in error["message"]
        assert len(embed(server, foreign, add_special_tokens=False)) == 1


def test_a_vector_comes_in_other_types_and_byte_orders(embedder):
    (vector,) = embed(embedder, QUERY)
    vector = struct.unpack("<384f", as_float32(vector))
    for dtype, code in [("float32", "f"), ("float16", "e")]:
        for order, mark in [("little", "<"), ("big", ">")]:
            fields = {"encoding_format": "base64", "embed_dtype": dtype, "endianness": order}
            (text,) = embed(embedder, QUERY, **fields)
            assert base64.b64decode(text) == struct.pack(f"{mark}384{code}", *vector)


def test_a_binary_reply_is_described_in_a_header_of_plain_text(embedder):
    name = "é\r\nX-Other: 🎭"
    body = {"input": DOCUMENTS, "encoding_format": "bytes", "request_id": name}
    reply = embedder.http.post("/v1/embeddings", json=body)
    assert reply.headers["content-type"] == "application/octet-stream"
    assert reply.headers["metadata"].isascii()
    metadata = json.loads(reply.headers["metadata"])
    assert metadata["id"] == f"embd-{name}"
    parts = [reply.content[row["start"] : row["end"]] for row in metadata["data"]]
    assert parts == [as_float32(vector) for vector in embed(embedder, DOCUMENTS)]
    assert metadata["data"][0]["shape"] == [384]
    bare = embedder.http.post("/v1/embeddings", json=body | {"encoding_format": "bytes_only"})
    assert (bare.content, "metadata" in bare.headers) == (reply.content, False)


def test_dimensions_keep_the_start_of_a_matryoshka_vector_only(small, embedder):
    (whole,), (short,) = embed(small, "the play"), embed(small, "the play", dimensions=16)
    assert (len(short), cosine(whole[:16], short)) == (16, pytest.approx(1))
    assert refusal(embedder, "/v1/embeddings", input="a", dimensions=16)["param"] == "dimensions"
    error = refusal(small, "/v2/embed", texts=["a"], output_dimension=72)
    assert error["param"] == "output_dimension"


def test_chats_are_embedded_as_their_template_writes_them(small):
    chats = [[{"role": "user", "content": text}] for text in ["the play", "the act"]]
    expected = embed(small, ["user the play", "user the act"], add_special_tokens=False)
    assert embed(small, chats) == expected
    assert small.post("/v1/embeddings", messages=chats[1])["data"][0]["embedding"] == expected[1]


def test_pooling_gives_the_usual_task_or_a_row_for_each_token(embedder):
    usual = embedder.post("/pooling", input=QUERY)["data"][0]
    assert (usual["object"], [usual["data"]]) == ("pooling", embed(embedder, QUERY))
    rows = embedder.post("/pooling", input=QUERY, task="token_embed", use_activation=False)
    rows = rows["data"][0]["data"]
    assert len(rows) == len(reference_tokenizer(MINILM).encode(QUERY))
    total = [math.fsum(column) for column in zip(*rows, strict=True)]
    assert cosine(total, usual["data"]) == pytest.approx(1, abs=1e-5)  # It pools by the mean.


def test_coheres_types_are_forms_of_the_same_vector(embedder):
    types = ["float", "base64", "ubinary", "binary"]
    reply = embedder.post(
        "/v2/embed", texts=[QUERY, LONG], input_type="search_query", embedding_types=types
    )
    vectors = embed(embedder, [QUERY, LONG], truncate_prompt_tokens=-1)
    assert (reply["embeddings"]["float"], reply["texts"]) == (vectors, [QUERY, LONG])
    assert base64.b64decode(reply["embeddings"]["base64"][0]) == as_float32(vectors[0])
    signs = "".join("01"[value >= 0] for value in vectors[0])
    packed = [int(signs[at : at + 8], 2) for at in range(0, 384, 8)]
    assert reply["embeddings"]["ubinary"][0] == packed
    assert reply["embeddings"]["binary"][0] == [byte - 128 for byte in packed]
    assert refusal(embedder, "/v2/embed", texts=[LONG], truncate="NONE")["param"] == "texts"


def test_coheres_input_type_puts_the_models_prompt_in_front(small):
    for name, prompt in [("query", "the act: "), ("search_document", "the play: ")]:
        reply = small.post("/v2/embed", texts=["rain"], input_type=name)
        assert reply["embeddings"] == {"float": embed(small, prompt + "rain")}


def test_packed_signs_fill_their_last_byte_with_zeros(tmp_path):
    flags = ["--load-format", "dummy", "--pooler-config", '{"dimensions": 12}']
    with Server(write_tiny_bert(tmp_path), *flags) as server:
        reply = server.post("/v2/embed", texts=["rain"], embedding_types=["float", "ubinary"])
    signs = "".join("01"[value >= 0] for value in reply["embeddings"]["float"][0]) + "0000"
    assert reply["embeddings"]["ubinary"] == [[int(signs[:8], 2), int(signs[8:], 2)]]


def test_a_saved_default_prompt_goes_in_front_unless_another_or_none_is_named(tmp_path):
    saved = {"prompts": {"query": "the act: ", "topic": "a play: "}, "default_prompt_name": "topic"}
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps(saved))
    with Server(write_tiny_bert(tmp_path), "--load-format", "dummy") as server:
        texts = ["a play: rain", "a play: sun", "the act: rain"]
        rain, sun, query = embed(server, texts, prompt_name="")
        assert embed(server, ["rain", "sun"]) == [rain, sun]
        assert embed(server, "rain", prompt_name="query") == [query]
        assert embed(server, server.post("/tokenize", prompt=texts[0])["tokens"]) == [rain]
        assert server.post("/pooling", input="rain")["data"][0]["data"] == rain
        for name, vector in [(None, rain), ("clustering", rain), ("search_query", query)]:
            reply = server.post("/v2/embed", texts=["rain"], input_type=name)
            assert reply["embeddings"]["float"] == [vector]
        expected = pytest.approx([cosine(rain, sun)], abs=1e-6)
        assert scores(server, text_1="rain", text_2="sun") == expected
        for body in [{"input": "a", "prompt_name": "poem"}, {"input": [5], "prompt_name": "query"}]:
            error = refusal(server, "/v1/embeddings", add_special_tokens=False, **body)
            assert error["param"] == "prompt_name"
        assert "a play: " in server.log


def test_an_embedding_model_scores_by_cosine(embedder):
    query, *others = embed(embedder, [QUERY, *DOCUMENTS])
    expected = pytest.approx([cosine(query, other) for other in others], abs=1e-6)
    assert scores(embedder, text_1=QUERY, text_2=DOCUMENTS) == expected
    assert scores(embedder, "/v1/score", queries=[QUERY], items=DOCUMENTS) == expected
    across = scores(embedder, data_1=DOCUMENTS[:2], data_2=[DOCUMENTS[0], QUERY])
    assert across == pytest.approx([1, cosine(query, others[1])], abs=1e-6)


@pytest.mark.parametrize("path", ["/rerank", "/v1/rerank", "/v2/rerank"])
def test_rerank_gives_the_best_documents_first(reranker, path):
    reply = reranker.post(path, query=QUERY, documents=DOCUMENTS, top_n=2)
    each = [scores(reranker, queries=QUERY, documents=text)[0] for text in DOCUMENTS]
    order = sorted(range(3), key=lambda index: -each[index])
    assert order[0] == 1
    found = [(r["index"], r["document"]["text"], r["relevance_score"]) for r in reply["results"]]
    assert found == [(index, DOCUMENTS[index], each[index]) for index in order[:2]]
    pairs = reference_tokenizer(RERANKER).encode_batch([(QUERY, text) for text in DOCUMENTS])
    assert reply["usage"]["prompt_tokens"] == sum(map(len, pairs))


def test_a_pair_is_cut_in_its_longer_text_or_by_limits_of_its_own(reranker):
    short = scores(reranker, text_1="what is", text_2="the ferry leaves")
    assert scores(reranker, text_1="what is", text_2=LONG, truncate_prompt_tokens=8) == short
    limits = {"max_tokens_per_query": 2, "max_tokens_per_doc": 3}
    assert scores(reranker, text_1=QUERY, text_2=LONG, **limits) == short


def test_classify_names_the_likeliest_label(tmp_path):
    kind = {"architectures": ["BertForSequenceClassification"], "id2label": LABELS}
    with Server(write_tiny_bert(tmp_path, **kind), "--load-format", "dummy") as server:
        rows = server.post("/classify", input=["the play", "rain"])["data"]
        raw = server.post("/classify", input="rain", use_activation=False)["data"][0]["probs"]
        error = refusal(server, "/rerank", 404, query="a", documents=["b"])
    weights = [math.exp(value) for value in raw]
    assert rows[1]["probs"] == pytest.approx([weight / sum(weights) for weight in weights])
    for row in rows:
        best = row["probs"].index(max(row["probs"]))
        assert (row["label"], row["num_classes"]) == (LABELS[str(best)], 3)
    assert "several labels" in error["message"]


def test_generative_scoring_is_the_probability_of_the_first_label(tiny):
    def probability(prompt, label):
        reply = tiny.complete(prompt=[*prompt, label], max_tokens=0, echo=True, logprobs=0)
        return math.exp(reply["choices"][0]["logprobs"]["token_logprobs"][-1])

    query = tiny.post("/tokenize", prompt="the play")["tokens"]
    body = {"query": "the play", "items": [[40], [41, 42]], "label_token_ids": [90, 7, 90]}
    pairs = [[probability(query + item, label) for label in (90, 7)] for item in body["items"]]
    among_two = scores(tiny, "/generative_scoring", **body)
    assert among_two == pytest.approx([yes / (yes + no) for yes, no in pairs], rel=1e-5)
    among_all = scores(tiny, "/generative_scoring", **body, apply_softmax=False, item_first=True)
    expected = [probability(item + query, 90) for item in body["items"]]
    assert among_all == pytest.approx(expected, rel=1e-5)
    error = refusal(tiny, "/generative_scoring", **body | {"label_token_ids": [10**6]})
    assert error["param"] == "label_token_ids"


def test_a_route_for_another_task_says_what_the_model_does(tiny, embedder, reranker):
    for server, path, words in [
        (tiny, "/v1/embeddings", "generates text"),
        (tiny, "/score", "generates text"),
        (embedder, "/classify", "embeds"),
        (embedder, "/generative_scoring", "embeds"),
        (reranker, "/v2/embed", "scores"),
    ]:
        assert words in refusal(server, path, 404, input="a")["message"]
    assert "/v1/embeddings" in refusal(embedder, "/v1/completions", prompt="a")["message"]


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/v1/embeddings", {}, "input"),
        ("/v1/embeddings", {"input": []}, "input"),
        ("/v1/embeddings", {"input": 3}, "input"),
        ("/v1/embeddings", {"input": ["a", None]}, "input[1]"),
        ("/v1/embeddings", {"input": [[]]}, "input[0]"),
        ("/v1/embeddings", {"input": ["a"] * 8193}, "input"),
        ("/v1/embeddings", {"input": [101, 10**6, 102]}, "input"),
        ("/v1/embeddings", {"input": " ", "add_special_tokens": False}, "input"),
        ("/v1/embeddings", {"input": "a", "encoding_format": "hex"}, "encoding_format"),
        ("/v1/embeddings", {"input": ["a"] * 513, "encoding_format": "bytes"}, "encoding_format"),
        ("/v1/embeddings", {"input": "a", "normalize": True}, "normalize"),
        ("/v1/embeddings", {"input": "a", "truncate_prompt_tokens": 1}, "truncate_prompt_tokens"),
        ("/v1/embeddings", {"messages": [{"role": "user", "content": "a"}]}, "messages"),
        ("/pooling", {"input": "a", "task": "classify"}, "task"),
        ("/v2/embed", {"texts": ["a"], "input_type": "poem"}, "input_type"),
        ("/v2/embed", {"texts": ["a"], "embedding_types": ["int8"]}, "embedding_types[0]"),
        ("/v2/embed", {"images": ["data:"]}, "images"),
        ("/score", {"text_1": ["a", "b"], "text_2": ["c"]}, "text_1"),
        ("/score", {"text_1": "a"}, "text_2"),
        ("/rerank", {"query": "a", "documents": []}, "documents"),
        ("/rerank", {"query": "a", "documents": ["b"], "top_n": -1}, "top_n"),
    ],
)
def test_a_bad_body_is_refused_by_its_field(embedder, path, body, field):
    assert refusal(embedder, path, **body)["param"] == field


def test_a_request_has_a_record_a_tenant_and_its_counts(embedder):
    before = embedder.wait_until_idle()
    body = {"input": DOCUMENTS, "request_id": "mine"}
    post = embedder.http.post
    assert post("/v1/embeddings", json=body, headers={"Authorization": "x"}).status_code == 401
    reply = post("/v1/embeddings", json=body, headers={"Authorization": "Bearer second"}).json()
    record = embedder.get("/requests/embd-mine")
    assert (record["tenant"], len(record["metrics"]["choices"])) == ("key-2", 3)
    after = embedder.wait_until_idle()
    counted = after("vllm:prompt_tokens_total") - before("vllm:prompt_tokens_total")
    assert counted == reply["usage"]["prompt_tokens"] == reply["metrics"]["prompt_tokens"]
    assert after("vllm:generation_tokens_total") == 0


def test_a_client_that_leaves_aborts_its_request(embedder):
    def aborts():
        return embedder.metrics()("troupe_requests_total", outcome="abort")

    before = aborts()
    body = json.dumps({"input": [LONG] * 1000, "truncate_prompt_tokens": -1}).encode()
    request = post_request("/v1/embeddings", body, headers=["x-api-key: first"])
    with Connection(embedder, request):
        wait_until(lambda: embedder.metrics()("troupe_requests_in_flight") == 1)
    embedder.wait_until_idle()
    assert aborts() == before + 1


def test_a_reply_past_the_limit_on_memory_is_refused(small):
    error = refusal(small, "/pooling", input=["a " * 400] * 4, task="token_embed")
    assert "--max-buffered-bytes" in error["message"]
    assert len(embed(small, "a")) == 1
