import pytest
from ray.util.metrics import Metric
from troupe_ray.stat_logger import StatLogger


@pytest.fixture
def record(monkeypatch):
    """Gives a scrape to one logger, and returns what that handed to Ray."""
    logger, recorded = StatLogger("r1"), []

    def keep(metric, value, tags):
        assert tags.pop("ReplicaId") == "r1"
        recorded.append((type(metric).__name__, metric.info["name"], tags, value))

    def record(scrape):
        recorded.clear()
        logger.record(scrape)
        return recorded

    monkeypatch.setattr(Metric, "_record", keep)
    return record


def test_a_counter_starts_at_zero_grows_by_differences_and_survives_a_restart(record):
    for total, increment in [(0, 0), (5, 5), (5, 0), (12, 7), (3, 3)]:
        scrape = f'# TYPE v:t_total counter\nv:t_total{{k="a"}} {total}\nv:t_total{{k="b"}} 0\n'
        assert record(scrape) == [
            ("Counter", "v_t", {"k": "a"}, increment),
            ("Counter", "v_t", {"k": "b"}, 0),
        ]


def test_a_histogram_is_set_whole_at_every_poll(record):
    scrape = """# TYPE v:h histogram
v:h_bucket{le="1.0"} 2
v:h_bucket{le="+Inf"} 3
v:h_sum 40.25
v:h_count 3
"""
    for _ in range(2):
        assert record(scrape) == [
            ("Gauge", "v_h_bucket", {"le": "1.0"}, 2),
            ("Gauge", "v_h_bucket", {"le": "+Inf"}, 3),
            ("Gauge", "v_h_sum", {}, 40.25),
            ("Gauge", "v_h_count", {}, 3),
        ]
