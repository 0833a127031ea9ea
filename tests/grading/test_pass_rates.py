"""The runs' own outcomes: pass rates, their breakdowns, and the gate."""

import random
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import misstep
from misstep.core.errors import UnscoredError
from misstep.core.verdict import Verdict
from misstep.metrics.proportions import clustered_wilson, wilson
from tests.support import cli, say, user, write_jsonl

OUTCOMES = {"+": 1, "-": -1, "0": 0, "?": None}


def trials(task, outcomes, model="a", reply="Done", **meta):
    return [
        {
            "record_id": f"{task}:{model}:{trial}",
            "task_id": task,
            "final_label": OUTCOMES[outcome],
            "meta": {"model": model, **meta},
            "messages": [user("Help"), say(reply)],
        }
        for trial, outcome in enumerate(outcomes)
    ]


def judge(run):
    reply = run.messages[1].content
    if reply == "crash":
        raise UnscoredError("no reply")
    return Verdict(step_labels={1: -1 if reply == "wrong" else 1}, final_label=1)


@pytest.mark.parametrize("out", [None, "out"])
def test_outcomes_count_whatever_the_judge_said_and_trials_are_one_models(out):
    runs = [
        *trials("x", "+++-"),
        *trials("y", "++?0", reply="crash"),
        *trials("x", "--", model="b", reply="wrong"),
        {"parent_id": "x:a:0", "messages": [user("Look it up"), say("Done")]},
    ]
    found = misstep.grade(runs, judge, out=out).outcomes
    assert (found.passed, found.failed, found.unknown, found.pass_rate) == (5, 3, 2, 5 / 8)
    assert [(each.rate, each.tasks) for each in found.pass_hat_k] == [
        (pytest.approx((3 / 4 + 1 + 0) / 3), 3),
        (pytest.approx((3 / 6 + 1 + 0) / 3), 3),
        (1 / 4, 1),
        (0, 1),
    ]
    assert [(task.task_id, task.model) for task in found.flaky_tasks] == [("x", "a")]
    [models] = found.breakdowns
    assert [(each.value, each.pass_rate, each.with_errors) for each in models.groups] == [
        ("b", 0, 2),
        ("a", 5 / 6, 0),
    ]


def test_the_interval_covers_the_true_rate_though_trials_of_a_task_are_alike():
    draw, covered = random.Random(0), 0
    for _ in range(1000):
        chances = [draw.betavariate(0.6, 0.4) for _ in range(20)]
        low, high = clustered_wilson(
            [(sum(draw.random() < p for _ in range(8)), 8) for p in chances]
        )
        covered += low <= 0.6 <= high
    assert 935 <= covered <= 975
    assert clustered_wilson([(1, 1)] * 7 + [(0, 1)] * 3) == wilson(0.7, 10)
    assert clustered_wilson([(4, 4)] * 10) == wilson(1, 10)
    assert clustered_wilson([(7, 10)]) == wilson(0.7, 10)


def test_long_values_that_start_alike_stay_apart():
    runs = [run for end in "ab" for run in trials(end, "?", prompt="Be kind. " * 100 + end)]
    assert len(misstep.grade(runs, judge, by="prompt").outcomes.breakdowns[0].groups) == 2


@pytest.mark.parametrize(
    ("outcomes", "limit", "passed", "reason"),
    [
        ("+++-", "75%", True, "3 of 4 runs (75.0%) passed"),
        ("+++-", "0.76", False, "3 of 4"),
        ("+++?", "0.76", False, "1 skipped or with no outcome"),
        ("??", "0", False, "no run has an outcome"),
    ],
)
def test_the_gate_never_passes_for_lack_of_outcomes(outcomes, limit, passed, reason):
    [gate] = misstep.grade(trials("x", outcomes), judge, fail_on=f"pass-rate={limit}").gates
    assert gate.passed is passed
    assert reason in gate.reason


@pytest.mark.parametrize("out", [None, "out"])
@pytest.mark.parametrize("by", [[], ["model", "dataset", "task", "env.password", "typo"]])
def test_no_name_or_value_gives_a_secret_away(out, by, recwarn):
    runs = [
        run | {"dataset": f"set-{name}"}
        for name in ("acme1", "acme2")
        for run in trials(name, "+-", model=f"for-{name}", env={"password": "k7Hq2xLp9Zw4"})
    ]
    graded = misstep.grade(runs, judge, out=out, report=False, by=by, mask=[r"acme\d"])
    assert [len(each.groups) for each in graded.outcomes.breakdowns] == [2, 2, 2, 1][
        : 4 if by else 2
    ]
    assert "acme" not in repr(graded.outcomes)
    assert "k7Hq" not in repr(graded.outcomes)
    assert any("--by typo: no run has" in str(each.message) for each in recwarn) == bool(by)


@pytest.mark.slow
def test_summaries_lead_with_the_pass_rate_and_report_breaks_it_down_again():
    team = "<b>@octocat</b> | x"
    runs = [*trials("x", "+--?", env={"team": team}), *trials("y", "++"), {"messages": 1}]
    log = write_jsonl(Path("runs.jsonl"), runs)
    Path("misstep.toml").write_text('by = "person"')
    graded = cli("grade", log, "--out", "my runs", "--fail-on", "pass-rate=45%")
    lead = "3 of 5 runs with an outcome passed: 60.0% (95% interval"
    assert graded.stdout.startswith(lead)
    for words in ("1 outcome unknown", "2 of 2 failures are unexplained", "diagnose 'my runs'"):
        assert words in " ".join(graded.stdout.split())
    assert graded.returncode == 1
    assert "3 of 7 runs" in graded.stderr
    assert "--by" not in graded.stderr

    again = cli("report", "my runs", "--by", "env.team", "--by", "typo", "--markdown", "s.md")
    assert team in again.stdout
    assert "--by typo: no run has this field" in again.stderr
    markdown = MarkdownIt("commonmark").enable("table").render(Path("s.md").read_text("utf-8"))
    assert markdown.startswith(f"<h2>Misstep: {lead}")
    assert "<code>&lt;b&gt;@octocat&lt;/b&gt; ¦ x</code>" in markdown
    assert "&lt;b&gt;@octocat&lt;/b&gt; | x" in Path("my runs/report.html").read_text("utf-8")
