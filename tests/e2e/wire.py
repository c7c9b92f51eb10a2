"""HTTP over a bare socket, for tests that decide what is sent and when it is read."""

import http.client
import json
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from harness import read_events, wait_until

# Four million tokens: minutes of work even for the tiny model, so a test decides when it ends.
ENDLESS = {"prompt": [10, 11, 12], "n": 1024, "max_tokens": 4000, "ignore_eos": True}


def head(first_line, *headers):
    return "\r\n".join([first_line, "Host: localhost", *headers, "", ""]).encode()


def post_request(path, data, version="1.1", headers=()):
    return head(f"POST {path} HTTP/{version}", f"Content-Length: {len(data)}", *headers) + data


def completion_request(body, version="1.1", headers=()):
    return post_request("/v1/completions", json.dumps(body).encode(), version, headers)


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes = b""

    def json(self):
        return json.loads(self.body)

    @property
    def is_stream(self):
        return self.headers.get_content_type() == "text/event-stream"

    def events(self):
        return list(read_events([self.body]))

    def parts(self):
        """The events of a stream, or else the one body."""
        return self.events() if self.is_stream else [self.json()]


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
            reply.body = b"".join(iter(self.read_chunk, b""))
        else:
            reply.body = self._input.read(int(reply.headers.get("Content-Length", -1)))
        return reply

    def read_until_closed(self):
        return self._input.read()

    def read_chunk(self):
        chunk = self._input.read(int(self._input.readline(), 16))
        assert self._input.readline() == b"\r\n"
        return chunk


def start_request(server, headers=(), **body):
    """Sends a completion request, and returns once the engine has it. Closing aborts it."""
    # A counter, since a gauge would stand still if another request ended meanwhile.
    before = server.metrics()("troupe_prompt_tokens_total")
    connection = Connection(server, completion_request(body, headers=headers))
    wait_until(lambda: server.metrics()("troupe_prompt_tokens_total") > before)
    return connection


def endless_request(server, **fields):
    """Keeps the tiny model busy until the connection that is returned is closed."""
    server.wait_until_idle()
    connection = start_request(server, **ENDLESS | fields)
    wait_until(lambda: server.metrics()("vllm:num_requests_running") > 0)
    return connection
