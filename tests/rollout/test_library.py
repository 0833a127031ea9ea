"""The shipped environment's checks tell right from wrong."""

import shutil
from pathlib import Path

import pytest

from misstep.rollout.library import agent
from misstep.rollout.library.desk import Desk
from tests.rollout.running import roll, rollouts
from tests.support import result, say


def test_every_task_can_be_done():
    flawless = "from misstep.rollout.library import agent\nagent._SLIPS = 0\nact = agent.act"
    Path("flawless.py").write_text(flawless)
    roll(None, "--guard", environment="library", model="flawless:act")
    assert [run["final_label"] for run in rollouts()] == [1] * 12
    assert not any(run["meta"]["misstep_rollout"]["guard"]["steps"] for run in rollouts())


@pytest.mark.parametrize("task", Desk.tasks, ids=lambda task: task["task_id"])
def test_too_little_and_too_much_both_fail(task):
    looked = result("{}", name="get_member")
    told = [looked, say(agent._REPLIES.get(task["task_id"], "Done."))]
    desk = Desk(task)
    assert not desk.check([looked, say("Done.")])
    for name, arguments in task["calls"]:
        getattr(desk, name)(**arguments)
    assert desk.check(told)
    desk.waive_fee("F-8803")
    assert not desk.check(told)


@pytest.mark.parametrize(
    ("sample", "flags"), [("released", ()), ("released_with_judge", ("--guard", "--candidates", 2))]
)
def test_a_folder_that_a_release_wrote_is_resumed(sample, flags):
    """Its keys hold digests of `desk.py` and `agent.py`, so any edit to those sets it aside."""
    shutil.copytree(Path(__file__).with_name(sample), "out")
    [stored] = rollouts()
    model = "misstep.rollout.library.agent:act"
    done = roll(None, "--task", "waive", *flags, environment="library", model=model)
    assert "1 of 1 rollouts are already in out" in done.stderr
    assert rollouts() == [stored]
