"""Unix sockets, a proxy's prefix, and the headers by which a router steers a request."""

from contextlib import closing

import httpx
from harness import failure_of


def test_a_unix_socket_serves_and_only_a_dead_servers_is_replaced(tiny_server, tmp_path):
    path = tmp_path / "s"
    for _ in range(2):  # The first is killed, and leaves its socket.
        with closing(tiny_server("--uds", path)) as server:
            server.wait_for_log("ready; try")
            assert "(--uds): Address already in use" in failure_of(tiny_server("--uds", path))
            with httpx.Client(transport=httpx.HTTPTransport(uds=str(path))) as client:
                body = {"prompt": "a", "max_tokens": 3, "ignore_eos": True}
                reply = client.post("http://localhost/v1/completions", json=body)
            assert reply.json()["usage"]["completion_tokens"] == 3


def test_a_file_in_the_sockets_place_is_left_alone(tiny_server, tmp_path):
    path = tmp_path / "notes"
    path.write_text("keep")
    assert "(--uds)" in failure_of(tiny_server("--uds", path))
    assert path.read_text() == "keep"


def test_a_route_is_served_with_or_without_the_root_path(tiny_server):
    with tiny_server("--root-path", "/llm/", "--api-key", "sesame") as server:
        for root in ["", "/llm"]:
            assert server.post(f"{root}/tokenize", prompt="a")["count"] == 1
        assert server.http.get("/llmv1/models").status_code == 404
        assert httpx.get(f"{server.url}/llm/v1/models").status_code == 401
        assert server.metrics()("http_requests_total", handler="/tokenize") == 2


def test_headers_pick_the_replica_and_the_priority(tiny_server):
    def post(name, value):
        body = {"prompt": "a", "max_tokens": 1}
        return server.http.post("/v1/completions", json=body, headers={name: value})

    with tiny_server("-dp", 2) as server:
        for rank in [1, 1, 0, 1]:
            record = server.get(f"/requests/{post('X-data-parallel-rank', str(rank)).json()['id']}")
            assert record["engine"] == rank
        assert post("X-data-parallel-rank", "any").status_code == 200
        assert post("X-data-parallel-rank", "2").status_code == 400
        assert post("X-Vllm-Priority", "3").json()["error"]["param"] == "priority"


def test_usage_says_what_the_prefix_cache_gained(tiny_server):
    with tiny_server() as server:
        for length, cached, created in [(40, 0, 32), (70, 32, 32), (70, 64, 0)]:
            usage = server.complete(prompt=list(range(10, 10 + length)), max_tokens=1)["usage"]
            details = {"cached_tokens": cached, "created_cache_tokens": created}
            assert usage["prompt_tokens_details"] == details
