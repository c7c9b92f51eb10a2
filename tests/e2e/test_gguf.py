"""GGUF files from the `gguf` package, served whole, against transformers and tokenizers."""

import json
import shutil

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType, TokenType
from gguf_cases import CASES, write_case
from gguf_conversion import (
    add_vocabulary,
    convert_tensors,
    piece_scores,
    read_checkpoint,
    write_gguf,
)
from harness import FIXTURES, Server, failure_of, write_checkpoint
from tokenizers import Tokenizer

MODELS = FIXTURES / "models"
TOKENIZERS = FIXTURES / "tokenizers"
FLAGS = ["--dtype", "float32", "--threads", 1]


def prompt_logprobs(model, tokens, *flags):
    with Server(model, *flags) as server:
        reply = server.complete(prompt=tokens, echo=True, logprobs=0, max_tokens=0)
    return reply["choices"][0]["logprobs"]["token_logprobs"][1:]


def write_fixture(path, model="llama", changes=None, **options):
    """A tensor in `changes` is added or replaced, or with None left out."""
    config, tensors = read_checkpoint(MODELS / model)
    stored = convert_tensors(config, tensors) | (changes or {})
    return write_gguf(path, config, {n: t for n, t in stored.items() if t is not None}, **options)


def assert_serves(path, model, *flags):
    expected = json.loads((MODELS / model / "expected.json").read_text())
    logprobs = prompt_logprobs(path, expected["tokens"], *FLAGS, *flags)
    assert logprobs == pytest.approx(expected["logprobs"], abs=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        "llama",
        "llama_biased",
        "mixtral",
        "ministral3",
        "qwen3_5_text",
        "qwen3_5_moe_text",
        "gemma3_text",
        "gemma4_text",
        "gemma4_e_text",
        "gemma4_moe_text",
        "gpt_oss",
    ],
)
def test_a_converted_model_gives_the_logprobs_of_its_original(tmp_path, model):
    assert_serves(write_fixture(tmp_path / "model.gguf", model), model)


@pytest.mark.parametrize("case", CASES)
def test_each_type_gives_the_logprobs_of_its_dequantized_weights(tmp_path, case):
    path = tmp_path / "model.gguf"
    tokens, expected = write_case(path, case)
    for ranks in [1, 2]:
        logprobs = prompt_logprobs(path, tokens, *FLAGS, "--tensor-parallel-size", ranks)
        assert logprobs == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("case", ["mixed", "gpt_oss", "qwen3_5_moe_k"])
def test_rounded_activations_stay_near(tmp_path, case):
    tokens, expected = write_case(tmp_path / "model.gguf", case)
    logprobs = prompt_logprobs(tmp_path / "model.gguf", tokens, "--threads", 1)
    assert np.median(np.abs(np.subtract(logprobs, expected))) < 0.03


def test_ranks_may_not_split_a_block(tmp_path):
    write_case(tmp_path / "model.gguf", "Q4_K")
    message = failure_of(Server(tmp_path / "model.gguf", "--tensor-parallel-size", 4))
    assert "would split a group of blk.0.attn_output.weight" in message


def test_the_blocks_that_only_draft_are_left_out(tmp_path):
    def add_block(writer):
        writer.add_block_count(4)
        writer.add_nextn_predict_layers(1)

    extra = {"blk.3.nextn.enorm.weight": np.ones(32, np.float32)}
    path = write_fixture(tmp_path / "model.gguf", "qwen3_5_text", extra, edit=add_block)
    assert_serves(path, "qwen3_5_text")


def test_parts_make_one_model_and_a_missing_one_is_named(tmp_path):
    write_fixture(tmp_path / "m.gguf", split_max_tensors=8)
    first, second, third = sorted(tmp_path.iterdir())
    for name in [first, third, tmp_path]:
        assert_serves(name, "llama")
    second.unlink()
    assert f"part 2 of 3 is missing: {second}" in failure_of(Server(first))
    shutil.copy(third, second)
    assert f"{second} holds part 3 of 3, but its name says 2 of 3" in failure_of(Server(first))
    renamed = first.rename(tmp_path / "m.gguf")
    assert "holds part 1 of 3, but its name says 1 of 1" in failure_of(Server(renamed))


def test_quantization_gguf_is_accepted_for_a_gguf_file_alone(tmp_path):
    log = failure_of(Server(write_checkpoint(tmp_path), "--quantization", "gguf"))
    assert "--quantization is gguf, but the model is not a GGUF file" in log
    assert_serves(write_fixture(tmp_path / "m.gguf"), "llama", "--quantization", "gguf")


def test_a_folder_with_several_models_needs_a_type(tmp_path):
    write_fixture(tmp_path / "m-Q4_K_M.gguf", "mixtral")
    write_fixture(tmp_path / "m-F16.gguf")
    assert_serves(f"{tmp_path}:q4_k_m", "mixtral")
    assert "m-F16.gguf, m-Q4_K_M.gguf" in failure_of(Server(tmp_path))


def test_load_format_chooses_between_two_copies(tmp_path):
    write_checkpoint(tmp_path)
    assert "has no GGUF model" in failure_of(Server(tmp_path, "--load-format", "gguf"))
    path = write_fixture(tmp_path / "m.gguf", "mixtral")
    assert_serves(tmp_path, "mixtral", "--load-format", "gguf")
    with Server(tmp_path) as server:
        assert "the model's type is llama" in server.log
    assert "is GGUF" in failure_of(Server(path, "--load-format", "safetensors"))
    assert_serves(path.rename(tmp_path / "blob"), "mixtral")


@pytest.mark.parametrize(("kept", "part"), [(300, "its header"), (-100, "the tensor ")])
def test_a_file_that_is_cut_short_is_named(tmp_path, kept, part):
    path = write_fixture(tmp_path / "model.gguf")
    path.write_bytes(path.read_bytes()[:kept])
    size = path.stat().st_size
    expected = f"{path} is cut short: it ends after {size} bytes, before the end of {part}"
    assert expected in failure_of(Server(path))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("general.architecture", "falcon"),
        ("general.type", "adapter"),
        ("llama.logit_scale", 0.5),
        ("llama.attention.causal", False),
        ("llama.attention.value_length", 8),
        ("llama.pooling_type", 1),
        ("llama.rope.dimension_count", 8),
        ("llama.rope.scaling.type", "longrope"),
        ("tokenizer.ggml.model", "bert"),
        ("tokenizer.ggml.pre", "falcon"),
    ],
)
def test_a_setting_that_is_not_implemented_is_named(tmp_path, key, value):
    def edit(writer):
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))

    path = write_fixture(tmp_path / "model.gguf", edit=edit)
    assert f"{path}: {key} is {json.dumps(value)}, but" in failure_of(Server(path))


@pytest.mark.parametrize(
    ("name", "tensor", "fault"),
    [
        ("blk.0.attn_gate.weight", np.ones(4, np.float32), "holds blk.0.attn_gate.weight, which"),
        ("blk.1.attn_v.weight", None, "has no tensor for model.layers.1.self_attn.v_proj.weight"),
        ("output.weight", np.ones((101, 4), np.float32), "[101, 4], but the metadata implies"),
        (
            "output.weight",
            (np.zeros((1, 74), np.uint8), GGMLQuantizationType.IQ2_XS),
            "has the tensor output.weight in type IQ2_XS, but the supported types are F32",
        ),
        ("output_norm.weight", np.full(32, np.inf, np.float32), "holds NaN or infinity"),
        (
            "output.weight",
            (np.full((101, 18), 255, np.uint8), GGMLQuantizationType.Q4_0),
            "holds NaN or infinity",
        ),
    ],
)
def test_a_tensor_that_does_not_fit_is_named(tmp_path, name, tensor, fault):
    path = write_fixture(tmp_path / "model.gguf", "mixtral", {name: tensor})
    assert fault in failure_of(Server(path))


def test_another_tokenizer_can_stand_in_for_one_that_is_refused(tmp_path):
    path = write_fixture(
        tmp_path / "m.gguf", edit=lambda writer: writer.add_tokenizer_pre("falcon")
    )
    with Server(path, "--tokenizer", write_checkpoint(tmp_path / "original")) as server:
        assert server.post("/tokenize", prompt="abz")["tokens"] == [0, 1, 25]


def serve_vocabulary(folder, edit):
    """A model with room for 700 tokens."""
    table = np.random.RandomState(0).normal(size=(700, 48)).astype(np.float32)
    tables = {"token_embd.weight": table, "output.weight": table}
    return Server(write_fixture(folder / "model.gguf", "llama", tables, edit=edit), *FLAGS)


def read_tokenizer(name):
    """GGUF has no place for the other settings of an added token."""
    tokenizer = json.loads((TOKENIZERS / f"{name}.json").read_text())
    for token in tokenizer["added_tokens"]:
        token.update(single_word=False, lstrip=False, rstrip=False, normalized=False)
    return tokenizer


@pytest.mark.parametrize(
    ("name", "model", "pre"),
    [
        ("gpt2", "gpt2", "gpt-2"),
        ("llama3", "gpt2", "llama-bpe"),
        ("qwen2", "gpt2", "qwen2"),
        ("smollm2", "gpt2", "smollm"),
        ("tekken", "gpt2", "tekken"),
        ("gemma", "gemma4", None),
    ],
)
def test_the_tokenizer_agrees_with_the_one_that_was_converted(tmp_path, name, model, pre):
    tokenizer = read_tokenizer(name)

    def edit(writer):
        add_vocabulary(writer, tokenizer, model, pre)
        writer.add_bos_token_id(1)
        if model == "gemma4":
            writer.add_add_bos_token(False)  # As its early files have, by mistake.

    reference = Tokenizer.from_str(json.dumps(tokenizer))
    with serve_vocabulary(tmp_path, edit) as server:
        for text in json.loads((TOKENIZERS / "texts.json").read_text()):
            expected = reference.encode(text).ids
            assert server.post("/tokenize", prompt=text)["tokens"] == expected
            decoded = server.post("/detokenize", tokens=expected)["prompt"]
            assert decoded == reference.decode(expected, skip_special_tokens=False)


def merge_by_score(text, scores):
    """SentencePiece's rule: join the neighbours that make the best piece, the leftmost first."""
    pieces = list(text)
    while ats := [at for at in range(len(pieces) - 1) if "".join(pieces[at : at + 2]) in scores]:
        best = max(ats, key=lambda at: scores["".join(pieces[at : at + 2])])
        pieces[best : best + 2] = ["".join(pieces[best : best + 2])]
    return pieces


@pytest.mark.parametrize("space", ["▁", ""])
def test_pieces_merge_by_their_scores(tmp_path, space):
    tokenizer = read_tokenizer("llama2")
    ids = tokenizer["model"]["vocab"]
    scores = piece_scores(tokenizer)

    def edit(writer):
        add_vocabulary(writer, tokenizer, "llama")
        if not space:
            writer.add_add_space_prefix(False)

    def encode(text):
        for piece in merge_by_score(space + text.replace(" ", "▁"), scores):
            spellings = [piece] if piece in ids else [f"<0x{byte:02X}>" for byte in piece.encode()]
            yield from (ids[spelling] for spelling in spellings)

    texts = json.loads((TOKENIZERS / "texts.json").read_text())
    with serve_vocabulary(tmp_path, edit) as server:
        for text in [text.replace("<", "(") for text in texts if text]:
            tokens = server.post("/tokenize", prompt=f"{text}</s>{text}")["tokens"]
            assert tokens == [1, *encode(text), 2, *encode(text)]
            decoded = server.post("/detokenize", tokens=list(encode(text)))["prompt"]
            assert decoded == text.replace("▁", " ")


def test_a_chat_has_the_file_s_template_frame_end_tokens_and_defaults(tmp_path):
    kinds = {
        "<|start|>": TokenType.CONTROL,
        "<|return|>": TokenType.CONTROL,
        "<|call|>": TokenType.CONTROL,
        "<|end|>": TokenType.CONTROL,
        "<|own end|>": TokenType.CONTROL,
        "<end_of_turn>": TokenType.NORMAL,
        "</s>": TokenType.USER_DEFINED,
        **dict.fromkeys(["a", "b", "ab"], TokenType.NORMAL),
        "[PAD10]": TokenType.UNUSED,
    }

    def edit(writer):
        writer.add_token_list(list(kinds))
        writer.add_token_types(list(kinds.values()))
        writer.add_bos_token_id(0)
        writer.add_eos_token_id(1)
        writer.add_eot_token_id(4)
        writer.add_add_bos_token(True)
        writer.add_chat_template("{{ bos_token }}{{ messages[0].content }}</s>{{ eos_token }}")
        writer.add_sampling_top_k(1)

    with serve_vocabulary(tmp_path, edit) as server:
        assert server.post("/tokenize", prompt="ba")["tokens"] == [0, 8, 7]
        messages = [{"role": "user", "content": "aba"}]
        assert server.post("/tokenize", messages=messages)["tokens"] == [0, 9, 7, 6, 1]

        def forced(token):
            reply = server.complete(prompt=[7], max_tokens=1, allowed_token_ids=[token])
            return reply["choices"][0]["finish_reason"], reply["choices"][0]["text"]

        assert [token for token in range(10) if forced(token)[0] == "stop"] == [1, 2, 4, 5]
        assert [forced(token)[1] for token in [3, 6]] == ["", "</s>"]
        assert server.http.post("/v1/completions", json={"prompt": [10]}).status_code == 400
        bias = dict.fromkeys(map(str, range(7)), -100)
        reply = server.complete(prompt=[7], n=20, max_tokens=1, temperature=2, logit_bias=bias)
        assert len({choice["text"] for choice in reply["choices"]}) == 1
