"""What the dashboard's tests share: ways to use the page, and a server of chosen figures."""

import copy
import http.server
import json
from urllib.parse import parse_qs, urlsplit

SHORT = {"prompt": [1, 2, 3], "max_tokens": 4, "ignore_eos": True}
SMALL_CACHE = ["--num-gpu-blocks-override", 12, "--max-model-len", 128, "--max-num-seqs", 4]
PREFIX = "/behind/proxy"


def visit(page, server, status="Live", address=""):
    page.driver.get("about:blank")
    page.driver.get(f"{server.url}/dashboard{address}")
    page.wait_for_text("#status", status)


def listed_ids(page):
    return page.texts("#request-rows button")


class Replay(http.server.ThreadingHTTPServer):
    """Serves the real page under a path prefix, with an unused engine's replies for a test to edit.

    The history is `points`, of 30 s each and the last ending now, with `total` as their sum.
    """

    def __init__(self, source):
        super().__init__(("127.0.0.1", 0), ReplayHandler)
        self.url = f"http://127.0.0.1:{self.server_port}{PREFIX}"
        self.page = source.http.get("/dashboard")
        self.present = source.get("/metrics.json")
        self._blank = source.get("/history")["total"]
        self.total = self.period()
        self.points = [self.period()]
        self.requests = (200, {"data": [], "in_flight": []})

    def period(self, **changes):
        period = copy.deepcopy(self._blank) | {"start": self.present["time"] - 30, "seconds": 30}
        for name, value in changes.items():
            period[name] = period[name] | value if isinstance(value, dict) else value
        return period

    def set_gauge(self, name, value, **labels):
        every = self.present["metrics"][name]["series"]
        [series] = [each for each in every if labels.items() <= each["labels"].items()]
        series["value"] = value

    def history(self, has_points):
        now = self.present["time"]
        points = [
            point | {"start": now - 30 * (len(self.points) - i)}
            for i, point in enumerate(self.points)
        ]
        total = self.total | {"start": points[0]["start"], "seconds": 30 * len(points)}
        head = {"time": now, "step_seconds": 30}
        return head | ({"total": total, "points": points} if has_points else {"total": points[-1]})


class ReplayHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        replay = self.server
        url = urlsplit(self.path)
        status, body = {
            f"{PREFIX}/dashboard": (200, None),
            f"{PREFIX}/metrics.json": (200, replay.present),
            f"{PREFIX}/history": (200, replay.history("points" not in parse_qs(url.query))),
            f"{PREFIX}/requests": replay.requests,
        }.get(url.path, (404, {"error": {"message": "not here"}}))
        self.send_response(status)
        if body is None:
            for name in ["Content-Type", "Content-Security-Policy"]:
                self.send_header(name, replay.page.headers[name])
        self.end_headers()
        self.wfile.write((replay.page.text if body is None else json.dumps(body)).encode())

    def log_message(self, *arguments):
        pass
