"""Secrets reach no model service and no report, by any command."""

import json
from pathlib import Path

import pytest

import misstep
from misstep.core import jsonio
from misstep.panels.panel import MeanVote, Member, Panel
from tests.llm.support import approve
from tests.loopback import Loopback, Reply
from tests.masking.keys import KEY, KEYS, MASK, leaks, noise, readable
from tests.probes.agent_runs import build, library
from tests.support import ROOT, call, cli, result, say, system, user, write_jsonl

pytestmark = pytest.mark.slow

PLACES = dict(
    zip(
        ["system", "argument", "result", "reasoning", "tool", "default", "reference"],
        KEYS.values(),
        strict=False,
    )
)
CODE = "tangerine-otter"


def leaky_run():
    schema = {"properties": {"key": {"type": "string", "default": PLACES["default"]}}}
    tool = {"name": "send", "description": f"Needs {PLACES['tool']}", "parameters": schema}
    return {
        "messages": [
            system(f"The key is {PLACES['system']}"),
            user(f"Send it. The code is {CODE}."),
            call("send", {"key": f"x\n{PLACES['argument']}"}) | {"reasoning": PLACES["reasoning"]},
            result({"echo": PLACES["result"]}),
            say("Sent."),
        ],
        "tools": [{"type": "function", "function": tool}],
        "reference": {"answer": PLACES["reference"]},
        "step_labels": {2: 1, 4: 1},
    }


def leaked(text):
    return [place for place, key in PLACES.items() if leaks(key, text)]


def telltale(run):
    """A judge that quotes a secret which it knows of itself, cut short."""
    finding = {"reason": f"Gave away {KEY[:30]}", "evidence": [{"message": 0, "text": KEY[20:50]}]}
    return {"step_labels": {2: -1, 4: 1}, "steps": {2: finding}}


def asked(judge="openai:m", **options):
    with Loopback(approve) as server:
        misstep.grade([leaky_run()], judge, base_url=server.url, reference=True, **options)
    return "".join(json.dumps(request.body) for request in server.requests)


@pytest.mark.parametrize("judge", ["openai:m", "anthropic:m"])
def test_a_model_sees_masks_unless_masking_is_off(judge):
    assert leaked(asked(judge, mask=False)) == list(PLACES)
    prompt = asked(judge, mask=[])
    assert not leaked(prompt)
    assert len(set(MASK.findall(prompt))) == len(PLACES)


def test_a_served_reward_model_sees_masks():
    with Loopback(Reply("No", status=401)) as server, pytest.raises(misstep.MisstepError):
        misstep.grade([[user(KEY), say(KEY)]], "prm:Qwen/Qwen2.5-Math-PRM-7B", base_url=server.url)
    sent = json.dumps([request.body for request in server.requests])
    assert MASK.search(sent)
    assert not leaks(KEY, sent)


def test_a_panels_members_are_masked_as_the_caller_says_and_not_as_its_file_does():
    members = [
        Member("model", "openai:m", {"mask": False}, reference=True),
        Member("rules", "builtin"),
    ]
    panel = Panel(
        members=members, training=None, notes=[], rule=MeanVote(members=["model", "rules"])
    )
    Path("panel.json").write_bytes(jsonio.dumps(panel))
    prompt = asked("panel:panel.json")
    assert CODE in prompt
    assert not leaked(prompt)
    assert CODE not in asked("panel:panel.json", mask=CODE)
    assert leaked(asked("panel:panel.json", mask=False))


def test_verdicts_are_reused_only_under_the_same_masking_and_no_pattern_is_stored():
    with Loopback(approve) as server:

        def recorded(**masking):
            options = {"base_url": server.url, "out": "run", "cache": False}
            misstep.grade([leaky_run()], "openai:m", **options, **masking)
            return json.loads(Path("run/run.json").read_text())["mask"]

        assert (recorded(), recorded(no_mask=True)) == (True, False)
        assert len(recorded(mask=CODE)) == len(recorded(mask=[CODE])) == 1
    assert [CODE in request.text for request in server.requests] == [True, True, False]
    assert CODE not in readable("run/run.json") + readable("run/report.html")


def test_another_process_gives_the_same_masks_and_so_finds_the_cached_reply():
    log = write_jsonl("log.jsonl", [leaky_run()])
    with Loopback(approve) as server:
        misstep.grade(misstep.read(log), "openai:m", base_url=server.url, mask=CODE)
        done = cli("grade", log, "--judge", "openai:m", "--base-url", server.url, "--mask", CODE)
    assert (done.returncode, len(server.requests)) == (0, 1)


@pytest.mark.parametrize("flags", [[], ["--no-mask"]])
def test_every_report_is_masked_unless_masking_is_off(flags):
    log = write_jsonl("log.jsonl", [leaky_run()])
    outputs = ["--out", "run", "--junit", "junit.xml", "--markdown", "summary.md"]
    done = cli(
        "grade",
        log,
        "--judge",
        f"{__file__}:telltale",
        *outputs,
        *flags,
        env={"PYTHONPATH": str(ROOT)},
    )
    files = ["run/report.html", "run/verdicts.jsonl", "junit.xml", "summary.md"]
    for text in [done.stdout, *map(readable, files)]:
        assert "Gave away" in text
        assert bool(leaked(text)) == bool(flags)


def test_the_leaderboard_masks_runs_and_verdicts_that_were_recorded_unmasked():
    log = write_jsonl("log.jsonl", [leaky_run()])
    misstep.grade(misstep.read(log), telltale, out="run", mask=False)
    assert leaked(readable("run/verdicts.jsonl"))
    cli("score", "run", "--labels", log, "--html", "board.html", "--mask", CODE)
    page = readable("board.html")
    assert "Gave away [secret:" in page
    assert not leaked(page)
    assert CODE not in page


def test_the_built_in_judge_decides_as_it_would_unmasked():
    schema = {"properties": {"key": {"type": "string", "pattern": "^sk-", "minLength": 40}}}
    tools = [{"type": "function", "function": {"name": "set_key", "parameters": schema}}]
    wrong = f"ghp_{noise(36)}"
    runs = [
        {
            "messages": [user(KEY), call("set_key", {"key": key}), result("ok"), say("Set.")],
            "tools": tools,
        }
        for key in (KEY, wrong)
    ]
    masked, plain = misstep.grade(runs), misstep.grade(runs, mask=False)
    assert [each.step_labels for each in masked] == [each.step_labels for each in plain]
    assert [each.first_error for each in masked] == [None, 1]
    assert leaks(wrong, repr(plain))
    assert not leaks(wrong, repr(masked))


def test_building_questions_shows_a_model_only_masks():
    runs = [library(task, policy=f"The key is {KEY}") for task in range(8)]
    with Loopback("{}") as server:
        build(runs, "--judge", "openai:writer", "--base-url", server.url, "--limit", 1)
    sent = "".join(request.text for request in server.requests)
    assert MASK.search(sent)
    assert not leaks(KEY, sent)
