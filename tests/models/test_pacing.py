"""A limited service is kept busy but not hammered. The clock is simulated, so nothing is timed."""

import math

import pytest

from misstep.core.errors import UnscoredError
from misstep.models import retry
from tests.loopback import Loopback, Reply
from tests.models.asking import ask_many, connect
from tests.models.simulation import Service, send

SIZES = [1, 1, 2, 3, 8]
LIMITS = {
    "calls a second": ({"rate": 20}, [1], 20),
    "calls in each second": ({"rate": 20, "refills_in_steps": True, "seconds": 0.05}, [1], 20),
    "tokens a second": ({"rate": 60}, SIZES, 20),
    "calls at once": ({"at_once": 10}, [1], 20),
    "calls at once, all equally long": ({"at_once": 10, "spread": 0}, [1], 20),
}


@pytest.fixture
def short_pauses():
    """The real pauses, in place of this folder's short ones."""


@pytest.mark.parametrize("says_when", [False, True])
@pytest.mark.parametrize("name", LIMITS)
def test_nine_tenths_of_a_limit_is_used_with_few_refusals(name, says_when):
    terms, sizes, calls_a_second = LIMITS[name]
    service = Service(says_when=says_when, **terms)
    ends = send(service, [{"size": size} for size in sizes] * (600 // len(sizes)))
    assert max(ends) < 600 / calls_a_second / 0.9
    assert len(service.refused) < 300


def test_full_concurrency_returns_when_a_limit_is_lifted():
    service = Service(at_once=4, limited=(0, 5))
    send(service, [{}] * 2000)
    assert sum(15 <= time < 17 for time in service.taken) > 0.9 * 64 * 2 / service.seconds


def test_refusals_that_come_at_any_pace_do_not_slow_calls_to_a_crawl():
    assert max(send(Service(refuses_at_random=0.2, seconds=0.01), [{}] * 1000)) < 20
    # With no refusal at all, these would take 16 s.
    assert max(send(Service(refuses_at_random=0.2), [{}] * 2000)) < 32


def test_a_slow_reply_does_not_stall_calls_that_lost_their_places():
    service = Service(at_once=1, limited=(0, 3))
    slow, *others = send(service, [{"seconds": 500}] + [{}] * 200)
    assert max(others) < 30 < slow


def test_a_large_call_is_not_starved_by_small_ones():
    service = Service(rate=10, period=10)
    ends = send(service, [{}] * 200 + [{"size": 90}] + [{}] * 1500, deadline=60)
    assert ends[200] < max(ends) / 2


def test_the_wait_for_a_turn_is_not_held_against_the_deadline():
    ends = send(Service(at_once=1, seconds=2, spread=0), [{}] * 40, deadline=20)
    assert max(ends) > 80


def test_a_long_wait_that_one_call_is_told_holds_the_others_too():
    service = Service(rate=1, period=60, refills_in_steps=True, says_when=True)
    send(service, [{}] * 100, concurrency=8)
    assert min(service.refused) < 6
    assert not [time for time in service.refused if 6 < time < 59]


def test_a_service_that_refuses_everything_costs_one_deadline_not_one_for_each_call():
    service = Service(at_once=0)
    errors = send(service, [{}] * 64, deadline=100)
    kinds = [(type(error), "Too many" in str(error)) for error in errors]
    assert kinds == [(UnscoredError, True)] * 64
    assert max(service.refused) < 101
    assert len(service.refused) < 64 * math.log2(100)


def test_a_real_server_that_takes_two_calls_at_once_answers_them_all(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_PAUSE", 0.005)

    def two_at_once(_):
        return Reply("Busy", 429) if server._open > 2 else Reply("fine", delay=0.01)

    with Loopback(two_at_once) as server:
        assert ask_many(connect(server), 30, at_once=30) == ["fine"] * 30
    assert len(server.requests) > 30
