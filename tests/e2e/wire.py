"""HTTP over a bare socket, for tests that decide what is sent and when it is read."""

import http.client
import json
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from harness import wait_until

# Four million tokens: minutes of work even for the tiny model, so a test decides when it ends.
ENDLESS = {"prompt": [10, 11, 12], "n": 1024, "max_tokens": 4000, "ignore_eos": True}


def head(first_line, *headers):
    return "\r\n".join([first_line, "Host: localhost", *headers, "", ""]).encode()


def post_request(path, data, version="1.1"):
    return head(f"POST {path} HTTP/{version}", f"Content-Length: {len(data)}") + data


def completion_request(body, version="1.1"):
    return post_request("/v1/completions", json.dumps(body).encode(), version)


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes = b""

    def json(self):
        return json.loads(self.body)

    def events(self):
        """The events of a stream, which must end with [DONE]."""
        *events, done, rest = self.body.decode().split("\n\n")
        assert (done, rest) == ("data: [DONE]", "")
        assert all(event.startswith("data: ") for event in events)
        return [json.loads(event.removeprefix("data: ")) for event in events]


class Connection:
    """Connects, and sends `data`."""

    def __init__(self, server, data=b""):
        address = urlsplit(server.url)
        self._socket = socket.create_connection((address.hostname, address.port), timeout=120)
        if server.tls:
            self._socket = server.tls.wrap_socket(
                self._socket, server_hostname=address.hostname, suppress_ragged_eofs=False
            )
        self._input = self._socket.makefile("rb")
        self.send(data)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self._input.close()
        self._socket.close()

    def send(self, data):
        self._socket.sendall(data)

    def read_head(self):
        version, status, *_ = self._input.readline().split()
        assert version.startswith(b"HTTP/1.")
        return Reply(int(status), http.client.parse_headers(self._input))

    def read_reply(self):
        reply = self.read_head()
        if reply.headers["Transfer-Encoding"] == "chunked":
            reply.body = b"".join(iter(self._read_chunk, b""))
        else:
            reply.body = self._input.read(int(reply.headers.get("Content-Length", -1)))
        return reply

    def read_until_closed(self):
        return self._input.read()

    def _read_chunk(self):
        chunk = self._input.read(int(self._input.readline(), 16))
        assert self._input.readline() == b"\r\n"
        return chunk


def start_request(server, **body):
    """Sends a completion request that cannot end yet, and returns once the engine has it."""
    before = server.metrics()("troupe_requests_in_flight")
    connection = Connection(server, completion_request(body))
    wait_until(lambda: server.metrics()("troupe_requests_in_flight") > before)
    return connection


def endless_request(server, **fields):
    """Keeps the tiny model busy until the connection that is returned is closed."""
    server.wait_until_idle()
    connection = start_request(server, **ENDLESS | fields)
    wait_until(lambda: server.metrics()("vllm:num_requests_running") > 0)
    return connection
