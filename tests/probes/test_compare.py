"""`misstep compare` on two probe folders."""

import json
import shutil
from pathlib import Path

import pytest

from tests.loopback import Reply
from tests.probes.scripted import base_model, item, probe
from tests.promises.test_probe_folder import SAMPLE
from tests.support import cli, write_jsonl

pytestmark = pytest.mark.slow


def questions(path="set.jsonl", wording=""):
    """30 questions of one task and 10 of another."""
    choice = {"options": ["right one", "wrong one"], "answer": 0}
    rows = [
        {"task": "big" if n < 30 else "small", "question": f"item-{n}{wording}"} | choice
        for n in range(40)
    ]
    return write_jsonl(path, rows)


def model(prompt, name):
    """Model N knows the first N questions."""
    if name == "broken" and item(prompt) >= 20:
        return Reply("refused", status=400)
    return "A)" if name == "broken" or item(prompt) < int(name) else "B)"


def probed(server, name, *flags, data=None, **others):
    probe(server, data or questions(), "--no-report", *flags, models=[name], **others)
    return Path("run").rename(f"m{name}")


def compare(*arguments, status=0):
    done = cli("compare", *arguments, "--json")
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) if done.stdout else done.stderr


def test_the_difference_is_paired_by_question_and_each_task_weighs_the_same():
    with base_model(model) as server:
        old, close = probed(server, "20"), probed(server, "22")
        new = probed(server, "32", data=questions("renamed.jsonl"))
    found = compare(old, new, "--fail-on-regression", "--markdown", "out.md")
    score = found["differences"]["score"]
    assert (score["first"], score["second"]) == pytest.approx((1 / 3, (1 + 0.2) / 2))
    assert 0 < score["interval"][0] < score["difference"] < score["interval"][1] < 0.5
    assert (found["conclusion"], found["questions"]) == ("better", 40)
    verdicts = {name: task["conclusion"] for name, task in found["by_task"].items()}
    assert verdicts == {"big": "better", "small": "no clear difference"}
    assert "m32 is better than m20" in Path("out.md").read_text()
    assert compare(new, old, "--fail-on-regression", status=1)["conclusion"] == "worse"
    assert compare(close, old, "--fail-on-regression")["conclusion"] == "no clear difference"


def test_the_right_probability_tells_apart_models_that_score_alike():
    def sure(prompt, name):
        share = int(name) / 100 + item(prompt) / 1000
        return {letter: share if f"({letter}) right" in prompt else 1 - share for letter in "AB"}

    with base_model(sure) as server:
        folders = [probed(server, n, "--mode", "likelihood", "--limit", 4) for n in ("60", "70")]
    found = compare(*folders)
    assert found["differences"]["score"]["difference"] == 0
    assert found["differences"]["right_probability"]["difference"] == pytest.approx(0.1)
    assert found["conclusion"] == "better"
    assert "Right option's probability by task" in cli("compare", *folders).stdout


def test_gaps_are_left_out_and_do_not_pass_the_gate():
    with base_model(model) as server:
        whole, broken = probed(server, "40"), probed(server, "broken", status=3)
        few = probed(server, "41", "--limit", 5)
    found = compare(whole, broken, status=3)
    assert (found["questions"], found["unscored"]) == (20, [0, 20])
    assert (found["conclusion"], found["regression"]) == ("no clear difference", True)
    found = compare(whole, few, "--fail-on-regression", status=1)
    assert "only m40 was asked them: 30 of its 40" in " ".join(found["notes"])


def test_what_cannot_be_compared_says_why():
    with base_model(model) as server:
        usual = probed(server, "1", "--limit", 1)
        other = probed(server, "2", "--limit", 1, data=questions(wording=", reworded"))
        probe(server, questions(), "--limit", 1, models=["3", "4"])
    assert "different questions" in compare(usual, other, status=2)
    assert "holds 2 checkpoints" in compare(usual, "run", status=2)
    assert "not a folder of `misstep probe run`" in compare("set.jsonl", usual, status=2)
    assert "no scoring flags" in compare(usual, usual, "--labels", "set.jsonl", status=2)
    assert "one mode" in compare(usual, shutil.copytree(SAMPLE / "run", "released"), status=2)
    assert "not verdicts" in cli("select", usual).stderr
    (other / "results.json").unlink()
    assert "unfinished" in compare(usual, other, status=2)


def test_released_folders_are_compared_with_or_without_their_store():
    shutil.copytree(SAMPLE / "run", "a")
    shutil.copytree(SAMPLE / "run", "b", ignore=shutil.ignore_patterns("*.sqlite"))
    assert compare("a", "a")["questions"] == compare("old=a", "b/results.json")["questions"] == 6
