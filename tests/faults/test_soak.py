import sys

import pytest

from benchmarks.soak import FAULTS, Plan, Service, SoakError, check_verdicts, known_answer, soak

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="watches the command in /proc"),
]


def test_a_short_soak(tmp_path):
    figures = soak(Plan(runs=300, kills=4, concurrency=16, deadline=2), tmp_path)
    assert figures.faults.keys() == FAULTS.keys()
    assert figures.kills["judging"]
    assert figures.unscored


def test_the_soak_notices_replies_that_reach_the_wrong_run(tmp_path, monkeypatch):
    answer = Service.answer
    # These have the same steps, so the judge cannot tell.
    monkeypatch.setattr(Service, "answer", lambda self, number: answer(self, number + 5))
    with pytest.raises(SoakError, match="a verdict is wrong"):
        soak(Plan(runs=5, kills=0, deadline=1), tmp_path)


@pytest.mark.parametrize("numbers", [(0, 1), (0, 1, 1), (0, 1, 2, 2)])
def test_the_soak_notices_a_missing_or_doubled_verdict(numbers):
    verdicts = [known_answer(n) | {"record_id": f"r{n}", "status": "done"} for n in numbers]
    with pytest.raises(SoakError, match="not one for each run"):
        check_verdicts(verdicts, runs=3)
