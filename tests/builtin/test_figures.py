"""The figures that the built-in judge must reach on public data."""

import pytest

from benchmarks import builtin_judge as bench
from benchmarks.planted import PLANTERS, wordings
from benchmarks.planted.scenes import small_runs
from misstep.judges.builtin import BuiltinJudge

pytestmark = pytest.mark.slow

judge = BuiltinJudge().verdict
WORDS = wordings.load("development")


@pytest.fixture(scope="module")
def runs(data):
    return bench.pooled(bench.load(data))


@pytest.fixture(scope="module")
def hosts(runs):
    return bench.hosts(runs, WORDS)


def test_few_steps_of_successful_runs_are_marked_wrong(runs):
    wrong, steps = bench.alarms(judge, runs.tau2_successes)
    assert steps > 10_000
    assert wrong / steps <= 0.03


@pytest.mark.parametrize("kind", PLANTERS)
def test_planted_faults_are_found_and_their_twins_pass(hosts, kind):
    pairs, found, named, twins_passed = bench.planted(kind, hosts, WORDS)
    assert pairs >= 200
    assert found >= named >= 0.9
    assert twins_passed >= 0.97


@pytest.mark.parametrize("kind", PLANTERS)
def test_faults_in_small_runs_are_found_with_no_public_data(kind):
    _, found, _, twins_passed = bench.planted(kind, [small_runs(WORDS)], WORDS)
    assert found >= 0.85
    assert twins_passed >= 0.97


def test_it_agrees_with_people_more_than_always_good_does(runs):
    steps, first_errors = bench.accuracy(judge, runs.hotpotqa)
    baseline = bench.accuracy(bench.always_good, runs.hotpotqa)
    assert baseline == pytest.approx((0.723, 0.63), abs=0.001)
    assert steps > baseline[0]
    assert first_errors > baseline[1]
