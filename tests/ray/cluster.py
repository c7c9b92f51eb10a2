"""A real two-node Ray cluster on loopback, and the Troupe application on it."""

import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import openai
import psutil
import ray
from harness import TROUPE, Metrics, wait_until
from ray import serve
from ray.cluster_utils import Cluster as RayCluster
from wire import ENDLESS, Connection, head

PATIENCE = 120  # Seconds. Only a failing test waits this long.
PROXY = "http://127.0.0.1:8000"
MOCK = "http://127.0.0.1:4318"
API_KEY = "secret"
AUTHORIZATION = {"Authorization": f"Bearer {API_KEY}"}


def eventually(condition):
    return wait_until(condition, timeout=PATIENCE, interval=0.2)


def isolation_fault():
    """Why Ray must not be started in this process, or None under tests/ray/isolated."""
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        return f"the network has {', '.join(interfaces)}, not only lo"
    settings = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": f"{MOCK}/usage",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "TPU_VISIBLE_CHIPS": "",
    }
    for name, value in settings.items():
        if os.environ.get(name) != value:
            return f"{name} is not {value!r}"
    if not (Path.home() / "ray_bootstrap_config.yaml").exists():
        return "there is no ~/ray_bootstrap_config.yaml"
    return None


class Mock(ThreadingHTTPServer):
    """Stands in for Ray's usage server and for a trace collector, and keeps what is posted."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.server.posts.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", urlsplit(MOCK).port), self.Handler)
        self.posts = []
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Cluster:
    """As a context manager, it has Serve running inside and nothing left after."""

    def __init__(self, cpus_per_node=1, **system_config):
        if fault := isolation_fault():
            raise RuntimeError(f"run this under tests/ray/isolated: {fault}")
        self._cpus_per_node = cpus_per_node
        # Ray would run its workers at nice 15, where any other load on the machine starves them.
        self._system_config = {"worker_niceness": 0, **system_config}
        self._ray = RayCluster()
        self._metrics_ports = {}
        self._next_metrics_port = 9100

    def __enter__(self):
        self.mock = Mock()
        try:
            self.add_node(include_dashboard=False, _system_config=self._system_config)
            ray.init(address=self._ray.address)
            # The nodes share an address, so only one can have a proxy.
            serve.start(proxy_location="HeadOnly")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        ray.shutdown()
        self._ray.shutdown()
        self.mock.shutdown()
        self.mock.server_close()

    @property
    def address(self):
        return self._ray.address

    def add_node(self, **options):
        port = self._next_metrics_port
        self._next_metrics_port += 1
        node = self._ray.add_node(num_cpus=self._cpus_per_node, metrics_export_port=port, **options)
        self._metrics_ports[node] = port

    def lose_worker_node(self):
        (node,) = self._ray.worker_nodes
        del self._metrics_ports[node]
        self._ray.remove_node(node, allow_graceful=False)

    def scrapes(self):
        """The text of each node's metrics endpoint, which wants the token that the cluster made."""
        token = (Path.home() / ".ray" / "auth_token").read_text().strip()
        client = httpx.Client(
            headers={"Authorization": f"Bearer {token}"},
            timeout=PATIENCE,
            transport=httpx.HTTPTransport(retries=8),  # A new node's endpoint opens late.
        )
        with client:
            return [
                client.get(f"http://127.0.0.1:{port}/metrics").raise_for_status().text
                for port in self._metrics_ports.values()
            ]


class Endpoint:
    """Ray's proxy or an engine, with the API key."""

    def __init__(self, url):
        self.url = url
        self.tls = None
        self.http = httpx.Client(base_url=url, headers=AUTHORIZATION, timeout=PATIENCE)
        self.openai = openai.OpenAI(
            base_url=f"{url}/v1", api_key=API_KEY, max_retries=0, http_client=self.http
        )

    def complete(self, **body):
        return self.http.post("/v1/completions", json={"prompt": [10, 11, 12], **body})


class Engine(Endpoint):
    """A replica's child process, reached behind Ray's back."""

    def __init__(self, process):
        (port,) = (c.laddr.port for c in process.net_connections() if c.status == "LISTEN")
        super().__init__(f"http://127.0.0.1:{port}")
        self.process = process

    def metrics(self):
        return Metrics(self.http.get("/metrics").raise_for_status().text)


def engine_processes():
    """Only the cluster's own are visible, since it has its own process ids."""
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if (process.info["cmdline"] or [])[:2] == [str(TROUPE), "serve"]
    ]


def count_running_replicas(app):
    status = serve.status().applications.get(app)
    deployment = status and status.deployments.get("Troupe")
    return deployment.replica_states.get("RUNNING", 0) if deployment else 0


def wait_for_engines(app, count):
    """Returns the engines once `count` replicas run, and there are just as many engines."""
    eventually(lambda: len(engine_processes()) == count == count_running_replicas(app))
    return [Engine(process) for process in engine_processes()]


def endless_request(endpoint, **fields):
    """A million tokens, which thrash. Closing the connection that is returned ends it."""
    body = json.dumps(ENDLESS | {"max_tokens": 1000} | fields).encode()
    headers = (f"Authorization: Bearer {API_KEY}", f"Content-Length: {len(body)}")
    first_line = f"POST {urlsplit(endpoint.url).path}/v1/completions HTTP/1.1"
    return Connection(endpoint, head(first_line, *headers) + body)


def total(engines, name, **labels):
    return sum(engine.metrics()(name, **labels) for engine in engines)


def wait_until_idle(engines):
    eventually(lambda: total(engines, "troupe_requests_in_flight") == 0)
    eventually(lambda: total(engines, "troupe_kv_blocks", state="used") == 0)
