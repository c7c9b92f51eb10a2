import json
from functools import partial

import pytest
from harness import SMOLLM2, Server, write_tiny_model


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def tiny_server(tiny_model):
    """Makes a server of the tiny model with the given flags."""
    return partial(Server, tiny_model, "--load-format", "dummy")


@pytest.fixture(scope="session")
def ending_server(tmp_path_factory):
    """Makes a server of a tiny model that can draw its end token."""
    model = write_tiny_model(tmp_path_factory.mktemp("ending"), eos_token="</s>")
    return partial(Server, model, "--load-format", "dummy")


@pytest.fixture(scope="session")
def tiny(tiny_server):
    with tiny_server("--served-model-name", "tiny") as server:
        yield server


@pytest.fixture(scope="session")
def smollm2():
    with Server(SMOLLM2) as server:
        yield server


@pytest.fixture(scope="session")
def one_slot(tiny_server):
    """Runs one choice at a time, so a request sent after `wire.endless_request` stays queued."""
    with tiny_server("--max-num-seqs", 1, "--threads", 1) as server:
        yield server


@pytest.fixture(scope="session")
def tiny_vocabulary(tiny_model):
    return json.loads((tiny_model / "config.json").read_text())["vocab_size"]
