"""Runs a real Prometheus on loopback, with the configuration and alerts that Troupe ships."""

import re
import subprocess
from contextlib import contextmanager

import httpx
import yaml
from harness import ROOT, wait_until

MONITORING = ROOT / "tools" / "monitoring"
INTERVAL = "250ms"
WINDOW = "3s"


def shipped(name):
    return yaml.safe_load((MONITORING / name).read_text())


def shipped_alerts():
    groups = shipped("alerts.yml")["groups"]
    return {rule["alert"]: rule for group in groups for rule in group["rules"]}


def with_short_windows(text):
    return re.sub(r"\[\d+m\]", f"[{WINDOW}]", text)


class Prometheus:
    def __init__(self, http):
        self._http = http

    def get(self, path, **params):
        reply = self._http.get(f"/api/v1/{path}", params=params)
        assert reply.status_code == 200, reply.text
        return reply.json()["data"]

    def values(self, expression, **params):
        """One value for each series of the result: none if a comparison is false."""
        result = self.get("query", query=expression, **params)["result"]
        return [float(series["value"][1]) for series in result]

    def wait_for(self, expression):
        """Returns the expression's first value, once it has one."""
        return wait_until(lambda: self.values(expression), timeout=120, interval=0.1)[0]


def _write_config(folder, target, is_hurried):
    """The shipped files with another target and, in a hurry, with minutes cut to seconds."""
    config = shipped("prometheus.yml")
    if is_hurried:
        config["global"] |= {"scrape_interval": INTERVAL, "evaluation_interval": INTERVAL}
    (job,) = config["scrape_configs"]
    job["static_configs"] = [{"targets": [target]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    for name in config["rule_files"]:
        rules = (MONITORING / name).read_text()
        if is_hurried:
            rules = re.sub(r"for: \d+m", f"for: {INTERVAL}", with_short_windows(rules))
        (folder / name).write_text(rules)


@contextmanager
def prometheus_scraping(server, folder, is_hurried=True):
    """Yields a Prometheus that has scraped `server` at least once."""
    _write_config(folder, server.url.removeprefix("http://"), is_hurried)
    log = folder / "log"
    command = [
        "prometheus",
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        "--enable-feature=exemplar-storage",
        "--web.listen-address=127.0.0.1:0",
    ]
    with log.open("w") as output:
        process = subprocess.Popen(command, stderr=output)

    def address_once_ready():
        text = log.read_text()
        assert process.poll() is None, text
        return "Server is ready" in text and re.search(r'"Listening on" address=(\S+)', text)

    try:
        address = wait_until(address_once_ready, timeout=120)[1]
        with httpx.Client(base_url=f"http://{address}", timeout=120) as http:
            prometheus = Prometheus(http)
            prometheus.wait_for('up{job="troupe"} == 1')
            yield prometheus
    finally:
        process.kill()
        process.wait()
