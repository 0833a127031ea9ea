"""The work of `probe build` on a long run, in function calls, which load cannot sway."""

import cProfile

from misstep.judges.base import JudgeOptions
from misstep.probes.build import Builder
from misstep.probes.build.rollouts import sort_runs
from misstep.readers import Reading
from tests.probes.agent_runs import long_run
from tests.support import write_jsonl


def work(steps):
    runs = list(Reading([write_jsonl("runs.jsonl", [long_run(steps)])]))
    with cProfile.Profile() as profile:
        rollouts = sort_runs(runs, None, JudgeOptions(), accept_unknown=False).successes
        assert any(task.questions for task in Builder(0, 1024, 500).build(rollouts))
    return sum(entry.callcount for entry in profile.getstats())


def test_four_times_the_steps_take_about_four_times_the_work():
    assert work(240) < 6 * work(60)
