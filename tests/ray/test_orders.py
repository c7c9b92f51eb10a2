"""The guard on orders, with no cluster, while Serve's controller does not answer."""

import asyncio
import threading

from starlette.requests import Request
from troupe_ray import orders


def test_orders_share_one_question_and_get_503_until_it_is_answered(monkeypatch):
    may_answer, questions = threading.Event(), []

    def most_replicas():
        questions.append(None)
        may_answer.wait(60)
        return 1

    async def send():
        guard = orders.OrderGuard()
        request = Request({"type": "http", "method": "POST", "path": "/resume"})
        monkeypatch.setattr(orders, "PATIENCE_SECONDS", 0.05)
        refusals = [await guard.refusal_of(request) for _ in range(3)]
        monkeypatch.setattr(orders, "PATIENCE_SECONDS", 60)
        may_answer.set()
        return [each.status_code for each in refusals], await guard.refusal_of(request)

    monkeypatch.setattr(orders, "most_replicas", most_replicas)
    monkeypatch.setattr(orders, "FRESH_SECONDS", 60)
    assert asyncio.run(send()) == ([503] * 3, None)
    assert len(questions) == 1
