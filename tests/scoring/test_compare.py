import json

import pytest

from tests.support import cli, write_jsonl

pytestmark = pytest.mark.slow


def version(name, failing=(), unscored=(), tasks=range(30), category="loop", lasting=()):
    def verdict(task, rollout):
        ids = {"record_id": f"{task}:{rollout}", "task_id": f"t{task}", "judge": "j"}
        if task in unscored:
            return ids | {"status": "unscored", "step_labels": {}}
        ids["final_label"] = -1 if task in lasting else None
        label = -1 if task in failing else 1
        return ids | {"step_labels": {"1": label}, "steps": {"1": {"category": category}}}

    return write_jsonl(
        f"{name}.jsonl", [verdict(task, rollout) for task in tasks for rollout in (0, 1)]
    )


def compare(first, second, *flags):
    done = cli("compare", first, second, "--json", "--fail-on-regression", *flags)
    return done.returncode, json.loads(done.stdout)


def test_a_regression_fails_the_gate_and_says_what_changed():
    status, result = compare(
        version("old", {0}), version("new", range(1, 13), category="no_answer")
    )
    assert (status, result["conclusion"], result["compares"]) == (1, "worse", "agents")
    assert result["differences"]["error_rate"]["difference"] == pytest.approx(11 / 30)
    assert len(result["changed_tasks"]) == 13
    assert result["changed_tasks"][-1] == {"name": "t0", "first": 1, "second": 0}
    assert [kind["name"] for kind in result["error_kinds"]] == ["no_answer", "loop"]


def test_a_judge_that_knows_only_failures_is_compared_on_those_and_never_shows_no_success():
    old, new = (version(name, range(12), lasting=range(n)) for name, n in [("a", 3), ("b", 12)])
    status, result = compare(old, new)
    failures = result["differences"]["failure_rate"]
    assert (status, failures["first"], failures["second"]) == (1, 0.1, 0.4)
    assert "success_rate" not in result["differences"]
    assert "no outcome to 54 of 60 runs in a and 36 of 60 runs in b" in result["notes"][0]


def test_an_improvement_passes():
    status, result = compare(version("old", range(12)), version("new"))
    assert (status, result["conclusion"]) == (0, "better")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param({"failing": range(8)}, {"failing": range(5, 15)}, id="changes both ways"),
        pytest.param(
            {"tasks": range(3)}, {"failing": range(3), "tasks": range(3)}, id="too few tasks"
        ),
    ],
)
def test_noise_is_no_clear_difference(old, new):
    done = cli("compare", version("old", **old), version("new", **new), "--fail-on-regression")
    assert done.returncode == 0
    assert "no clear difference" in done.stdout


@pytest.mark.parametrize("gaps", [{"unscored": range(15)}, {"tasks": range(15)}])
def test_the_gate_does_not_pass_for_lack_of_verdicts(gaps):
    status, result = compare(version("old"), version("new", **gaps))
    assert (status, result["conclusion"]) == (1, "no clear difference")
    assert "could hide a regression" in result["notes"][-1]


def test_versions_with_no_task_in_common_are_an_error():
    done = cli("compare", version("old", tasks=[1]), version("new", tasks=[2]))
    assert done.returncode == 2
    assert "'t1' and 't2'" in done.stderr


def test_with_labels_the_judges_are_compared_and_pairing_sees_a_small_steady_gap():
    labels = version("labels", tasks=range(100))
    first, second = (
        version(name, range(n), tasks=range(100)) for name, n in [("a", 45), ("b", 53)]
    )
    status, result = compare(first, second, "--labels", labels)
    assert (status, result["conclusion"], result["compares"]) == (1, "worse", "judges")
    low, high = result["differences"]["step_acc"]["interval"]
    assert -0.15 < low < -0.08 < high < 0
    assert {kind["name"] for kind in result["error_kinds"]} == {
        "+1 called -1",
        "first error invented",
    }
