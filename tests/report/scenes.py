"""Runs, and a judge with a script for each, that between them show every state of a report."""

import os
from typing import NamedTuple

from misstep.core.errors import UnscoredError
from misstep.core.verdict import Finding, Quote, Verdict
from misstep.metrics.summary import Summary
from tests.support import ROOT, call, cli, result, say, system, user, write_jsonl

POLICY = system("Refund only what arrived damaged. " * 40)
STOCK = {"serial": 12345678901234567890, "shelves": [f"shelf {n}" for n in range(60)]}

RUNS = [
    {"record_id": "clean", "final_label": 1, "messages": [POLICY, user("Hi"), say("Hello")]},
    {
        "record_id": "typo",
        "final_label": 1,
        "messages": [POLICY, user("Lamps?"), call("stock", "{lamp"), result("Bad"), say("No")],
    },
    {
        "record_id": "refund",
        "final_label": -1,
        "reference": {"answer": "the-hidden-answer"},
        "meta": {"expected": "the-hidden-answer"},
        "messages": [
            POLICY,
            user("Refund my teapot"),
            call("stock", {"item": "teapot"}),
            result(STOCK),
            call("refund", {"order": "X-9"}),
            result({"paid": True}),
            say("X-9 is refunded"),
            user("Sure?"),
            say("Yes"),
        ],
    },
    {"record_id": "guess", "messages": [user("Refund"), call("refund"), result("No such order")]},
    {"record_id": "lost", "messages": [user("Anyone there?"), say("Yes")]},
]

VERDICTS = {
    "clean": Verdict(step_labels={2: 1}, final_label=1),
    "typo": Verdict(
        step_labels={2: -1, 4: 0},
        steps={2: Finding(reason="Not JSON.", category="bad_arguments")},
    ),
    "refund": Verdict(
        step_labels={2: 1, 4: -1, 6: -1, 8: -1},
        final_label=1,
        steps={
            4: Finding(
                reason="X-9 came from nowhere.",
                category="invented_value",
                irreversible=True,
                evidence=[Quote(3, '"shelf 58", "shelf 59"')],
                probabilities={-1: 0.9, 0: 0.02, 1: 0.08},
            ),
            6: Finding(reason="Repeats X-9.", cause=4),
            8: Finding(reason="Stands by it.", cause=6),
        },
    ),
    "guess": Verdict(step_labels={1: -1}, steps={1: Finding(category="invented_value")}),
}

NASTY = (
    "</script><!--<img src=x onerror=alert(1)> ]]> \ud83d \0 \u2028 \uffff \x1b[2J "
    "[/bold] [link=x]y `` | @octocat\n# heading"
)
NASTY_AS_SHOWN = NASTY.replace("\x1b[2J", "")
NASTY_RUNS = [
    {
        "record_id": record_id,
        "messages": [system(NASTY), user(NASTY), call(NASTY, NASTY), result(NASTY), say(NASTY)],
    }
    for record_id in (NASTY, "__proto__")
]
NASTY_VERDICT = Verdict(
    step_labels={2: -1, 4: 1},
    final_reason=NASTY,
    steps={2: Finding(reason=NASTY, category=NASTY, evidence=[Quote(3, NASTY)])},
)


def judge(run):
    if run.record_id == "lost":
        raise UnscoredError("the reply was cut off")
    return VERDICTS.get(run.record_id, NASTY_VERDICT)


class Outputs(NamedTuple):
    terminal: str
    url: str
    junit: bytes
    markdown: str


def grade(folder, records, judge=f"{__name__}:judge"):
    log = write_jsonl(folder / "runs.jsonl", records)
    out, junit, markdown = folder / "out", folder / "junit.xml", folder / "summary.md"
    graded = cli(
        *("grade", log, "--out", out, "--judge", judge, "--junit", junit, "--markdown", markdown),
        env={
            "PYTHONPATH": f"{ROOT / 'src'}{os.pathsep}{ROOT}",
            "MISSTEP_CACHE_DIR": str(folder / "cache"),
            "COLUMNS": "400",
        },
    )
    assert graded.returncode in {0, 3}, graded.stderr
    url = (out / "report.html").as_uri()
    return Outputs(graded.stdout, url, junit.read_bytes(), markdown.read_text(encoding="utf-8"))


class RunInMemory(NamedTuple):
    """A graded run for the states that the command does not reach with a small input."""

    graded: list
    judge: str = "scripted"
    inputs: tuple = ()
    skipped: tuple = ()

    def pairs(self):
        return ((run, verdict.about(run, self.judge)) for run, verdict in self.graded)

    def tally(self, kind):
        tally = kind()
        for run, verdict in self.pairs():
            tally.add(verdict, run)
        return tally

    def summary(self):
        return self.tally(Summary)
