"""An OpenAI-compatible server on loopback that a test can make slow or faulty."""

import json
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockOpenAI(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, fault=None, first_token_s=0, gap_s=0, certificate=None):
        """`fault` spares the first request, which is the warm-up."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.fault, self.first_token_s, self.gap_s = fault, first_token_s, gap_s
        self.requests = []
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self.closing = threading.Event()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def bodies(self):
        """Those after the warm-up."""
        return [body for _, _, body in self.requests[1:]]


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        if self.path == "/metrics" and self.server.fault == "drafts in metrics":
            name = "vllm:spec_decode_num_accepted_tokens_total"
            lines = [f'{name}{{engine="{i}"}} {len(self.server.requests)}.0\n' for i in range(2)]
            return self._reply(200, "".join(lines))
        return self._reply(200, json.dumps({"data": [{"id": "mock"}]}))

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            fault = server.fault if server.requests else None
            server.requests.append((time.monotonic(), self.path, body))
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        with suppress(ConnectionError):
            self._answer(body, fault)
        with server.lock:
            server.in_flight -= 1

    def _answer(self, body, fault):
        if fault == "refusal":
            return self._reply(503, json.dumps({"error": {"message": "too\x1b[2J busy"}}))
        if fault == "page":
            return self._reply(502, "<h1>Bad gateway</h1>")
        if fault == "no stream":
            return self._reply(200, json.dumps({"choices": [{"text": "a"}]}))
        self._reply(200, "")
        if fault == "stall":
            return self.server.closing.wait()
        n = 1 if fault == "no n" else body.get("n", 1)
        length = body["max_tokens"] - (fault == "short")
        for position in range(length):
            time.sleep(self.server.gap_s if position else self.server.first_token_s)
            end = "length" if position == length - 1 else None
            for index in range(n):
                self._event(choices=[{"index": index, "text": "a", "finish_reason": end}])
            if fault == "cut":
                return None
            if fault == "error event":
                return self._event(error={"message": "the device failed"})
        usage = {
            "prompt_tokens": len(body.get("prompt", "chat")),
            "completion_tokens": n * length,
            "prompt_tokens_details": {"cached_tokens": 16 * (fault == "cached")},
        }
        if fault == "drafts in timings":
            self._event(choices=[], timings={"draft_n_accepted": 3})
        if fault != "no usage":
            self._event(choices=[], usage=usage)
        return self.wfile.write(b"data: [DONE]\r\n\r\n")

    def _reply(self, status, text):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def _event(self, **fields):
        self.wfile.write(f"data: {json.dumps(fields)}\r\n\r\n".encode())
