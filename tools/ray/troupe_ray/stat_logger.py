"""Mirrors the engine's metrics to Ray's endpoint, as `ray_` + the name with `:` as `_`."""

import ray
from prometheus_client.parser import text_string_to_metric_families
from ray.util import metrics


def export_period_seconds() -> float:
    """How often Ray sends a process's metrics to the node's endpoint, at most once a second."""
    return max(1.0, float(ray._config.metrics_report_interval_ms()) / 1000)


class Counter(metrics.Counter):
    """Follows a total. Unlike with `inc`, a series exists while it is still zero."""

    def __init__(self, name: str, description: str, tag_keys: tuple[str, ...]) -> None:
        super().__init__(name.removesuffix("_total"), description, tag_keys)  # Ray puts it back.
        self._totals: dict[tuple[str, ...], float] = {}

    def set(self, total: float, tags: dict[str, str]) -> None:
        series = tuple(tags.values())
        last = self._totals.get(series, 0.0)
        self._totals[series] = total
        self._record(total - last if total >= last else total, tags)  # A fall is a restart.


class StatLogger:
    """Histograms become gauges named `_bucket`, `_sum` and `_count`, which PromQL reads as a
    histogram. Ray's own would need every observation, and estimate the sum from the buckets."""

    def __init__(self, replica_id: str) -> None:
        self._replica_id = replica_id
        self._metrics: dict[str, Counter | metrics.Gauge] = {}

    def record(self, scrape: str) -> None:
        """Sets every series, changed or not, since Ray forgets a gauge that is left alone."""
        for family in text_string_to_metric_families(scrape):
            kind = Counter if family.type == "counter" else metrics.Gauge
            for sample in family.samples:
                tags = {**sample.labels, "ReplicaId": self._replica_id}
                if sample.name not in self._metrics:
                    name = sample.name.replace(":", "_")
                    self._metrics[sample.name] = kind(name, family.documentation, tuple(tags))
                self._metrics[sample.name].set(sample.value, tags)
