"""HTTPS, against Python's own TLS client."""

import socket
import subprocess
from urllib.parse import urlsplit

import httpx
import pytest
from harness import Server, failure_of
from wire import Connection, completion_request, endless_request, head

REQUEST = {"prompt": "The play", "seed": 1, "max_tokens": 8, "ignore_eos": True}
NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1"


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A root signs a middle certificate, which signs the server's, so the chain must be sent."""
    folder = tmp_path_factory.mktemp("pem")

    def openssl(arguments):
        subprocess.run(["openssl", *arguments.split()], cwd=folder, check=True, capture_output=True)

    def issue(name, options):
        files = f"-keyout {name}.key -out {name}.crt"
        openssl(f"req -x509 {NEW_KEY} -noenc -subj /CN={name} {files} {options}")

    authority = "-addext keyUsage=keyCertSign"
    issue("root", authority)
    issue("middle", f"-CA root.crt -CAkey root.key {authority}")
    issue("server", "-CA middle.crt -CAkey middle.key -addext subjectAltName=IP:127.0.0.1")
    openssl("pkey -in server.key -aes256 -passout pass:sesame -out locked.key")
    chain = (folder / "server.crt").read_text() + (folder / "middle.crt").read_text()
    (folder / "chain.crt").write_text(chain)
    (folder / "both.pem").write_text((folder / "server.key").read_text() + chain)
    return folder


@pytest.fixture(scope="module")
def secure(tiny_server, pem):
    flags = ["--ssl-certfile", pem / "chain.crt", "--ssl-keyfile", pem / "server.key"]
    with tiny_server(*flags, "--threads", 1, trust=pem / "root.crt") as server:
        yield server


def test_replies_and_streams_share_a_connection_and_equal_plain_ones(secure, tiny):
    assert secure.url.startswith("https://")
    expected = tiny.complete(**REQUEST)["choices"][0]["text"]
    with Connection(secure) as connection:
        for _ in range(3):
            connection.send(completion_request(REQUEST))
            connection.send(completion_request(REQUEST | {"stream": True}))
            assert connection.read_reply().json()["choices"][0]["text"] == expected
            events = connection.read_reply().events()
            assert "".join(event["choices"][0]["text"] for event in events) == expected


def test_a_body_and_a_reply_larger_than_the_socket_buffers_arrive_whole(secure):
    word = " station"
    tokens = secure.post("/tokenize", prompt=word)["tokens"]
    count = 6_000_000 // len(word) // len(tokens)
    assert secure.post("/detokenize", tokens=tokens * count)["prompt"] == word * count


def test_closing_the_connection_cancels_its_request(secure):
    endless_request(secure).close()
    assert secure.wait_until_idle()("troupe_requests_total", outcome="abort") == 1


def test_a_reply_that_ends_by_closing_is_not_taken_for_a_cut_one(secure):
    with Connection(secure, completion_request(REQUEST | {"stream": True}, "1.0")) as connection:
        assert len(connection.read_reply().events()) == REQUEST["max_tokens"]


def test_a_refusal_reaches_a_client_that_is_still_sending(secure):
    size = 2**24 + 1
    data = head("POST /v1/completions HTTP/1.1", f"Content-Length: {size}") + b" " * size
    with Connection(secure, data) as connection:
        assert connection.read_reply().status == 413


def test_a_client_that_is_silent_or_speaks_no_tls_holds_up_nobody(secure):
    address = urlsplit(secure.url)
    with socket.create_connection((address.hostname, address.port)):
        with pytest.raises(httpx.TransportError):
            httpx.get(f"http://{address.netloc}/health", timeout=60)
        with Connection(secure, head("GET /health HTTP/1.1")) as connection:
            assert connection.read_reply().status == 200


def test_the_key_may_be_in_the_certificates_file(tiny_server, pem):
    with tiny_server("--ssl-certfile", pem / "both.pem", trust=pem / "root.crt") as server:
        assert server.url.startswith("https://")
        assert server.http.get("/health").status_code == 200


@pytest.mark.parametrize(
    ("certificate", "key", "words"),
    [
        (None, "server.key", "--ssl-keyfile needs --ssl-certfile"),
        ("absent.crt", "server.key", "absent.crt (--ssl-certfile): No such file"),
        ("server.key", "server.key", "server.key (--ssl-certfile)"),
        ("chain.crt", None, "chain.crt (--ssl-keyfile)"),
        ("chain.crt", "root.key", "root.key (--ssl-keyfile): key values mismatch"),
        ("chain.crt", "locked.key", "no passphrase"),
    ],
)
def test_an_unusable_file_is_named(tiny_model, pem, certificate, key, words):
    flags = ["--ssl-certfile", pem / certificate] if certificate else []
    flags += ["--ssl-keyfile", pem / key] if key else []
    assert words in failure_of(Server(tiny_model, *flags))
