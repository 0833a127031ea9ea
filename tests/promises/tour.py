"""A tour of the commands, which leaves a sample of every stored format in the working folder."""

import json
import zlib
from pathlib import Path
from random import Random

from tests.batches.services import Services
from tests.batches.support import judging
from tests.loopback import Loopback
from tests.probes import agent_runs, scripted
from tests.review.serving import serving
from tests.support import cli, read_jsonl, write_jsonl

JUDGE = """from pathlib import Path

from misstep import Finding, Quote, Verdict


def judge(run):
    Path("judged").touch()
    if run.record_id == "0:1":
        raise ValueError("no answer")
    failed = [step for step in run.steps[:-1] if run.messages[step + 1].content.startswith("Error")]
    chances = {-1: 0.75, 0: 0.125, 1: 0.125}
    found = {
        step: Finding(
            reason="A bad id: \\u5317\\u4eac.",
            category="invented_value",
            cause=failed[0] if step != failed[0] else None,
            irreversible=step != failed[0],
            evidence=[Quote(step + 1, "Error")],
            probabilities=chances,
        )
        for step in failed
    }
    labels = {step: -1 if step in found else 1 for step in run.steps}
    return Verdict(step_labels=labels, steps=found, final_label=1, final_reason="It ends well.")
"""
# Every other proposal is bad, so that each field of a search is there every time.
POLICY = """from itertools import cycle

from misstep.rollout.library import agent

agent._SLIPS = 0
BAD = {"tool_calls": [{"function": {"name": "shred", "arguments": "{}"}}]}
turns = cycle([False, True])


def act(messages, tools):
    return BAD if next(turns) else agent.act(messages, tools)
"""
RULES = """format = 1

[constants]
first = 0

[values]
earlier = 'size(calls())'

[[rule]]
id = "first-call"
says = "Never open with a call."
breach = 'earlier == first'

[[rule.example]]
expect = "kept"
tool = "any"
before = [{ user = "Hello." }, { tool = "any", args = { id = 1 }, result = { found = true } }]

[[rule]]
id = "misspelt"
says = "Never pass a fine."
breach = 'args.fine > 0'
level = "warning"
"""
GRADE = "grade runs.jsonl --judge own.py:judge --out run --no-report --no-mask"
ROLL_OUT = (
    "rollout library --model policy.py:act --task waive --samples 2 --concurrency 1 "
    "--candidates 2 --guard --out rollouts"
)
BATCH = "grade runs.jsonl --judge openai:m --out batched --no-report"
MEMBERS = "Member1.jsonl Member2.jsonl Member3.jsonl"


def succeed(line):
    done = cli(*line.split())
    assert done.returncode in (0, 3), done.stderr
    return done.stdout


def tour():
    """Returns what was printed or sent as JSON, by who gave it."""
    said = {}

    def ask(name, rest=""):
        said[f"{name} --json"] = json.loads(succeed(f"{name} {rest} --json"))

    _write_inputs()
    succeed(GRADE)
    with Services(judging) as services:
        succeed(f"{BATCH} --batch --base-url {services.url}")
    said |= _review_runs()
    succeed("labels export run --out reviewed.jsonl")
    succeed(f"panel fit {MEMBERS} --labels runs.jsonl --cheap Member1 --out panel.json")
    succeed(f"panel apply panel.json {MEMBERS} --out applied")
    succeed("probe build runs.jsonl --limit 4 --out questions")
    said |= _review_questions()
    for number in range(4):
        with scripted.base_model(_answering("ABCD"[number])) as server:
            model = f"--model openai:Model{number} --base-url {server.url}"
            ask("probe run", f"{model} --data questions --no-report --out probed/{number}")
    ask("probe correlate", "probed --scores scores.csv")
    said["compare --json, of probes"] = json.loads(succeed("compare probed/0 probed/1 --json"))
    ask("probe audit", "--data questions")
    ask("score", "run Member1.jsonl --labels runs.jsonl")
    ask("compare", "Member1.jsonl Member2.jsonl --labels runs.jsonl")
    said["compare --json, with no labels"] = json.loads(succeed("compare run Member2.jsonl --json"))
    ask("agree", "run Judge1=Member1.jsonl")
    ask("estimate", "Member1.jsonl --labels runs.jsonl")
    ask("select", "Member1.jsonl --labels runs.jsonl")
    ask("panel eval", f"{MEMBERS} --labels runs.jsonl --cheap Member1")
    ask("diagnose", "runs.jsonl --out diagnosed")
    with Loopback(diagnosing) as server:
        named = f"--judge openai:m --judge-all --base-url {server.url} --no-report --out named"
        said["diagnose --json, with a model"] = json.loads(
            succeed(f"diagnose runs.jsonl {named} --json")
        )
    said["compare --json, of diagnoses"] = json.loads(succeed("compare diagnosed named --json"))
    ask("guard replay", "runs.jsonl")
    ask("rules test", "rules.toml runs.jsonl")
    succeed("grade runs.jsonl --rules rules.toml --out ruled --no-report")
    ask("data list")
    said["rollout --json"] = json.loads(succeed(f"{ROLL_OUT} --json"))
    for kind in ("stepwise", "chat", "pairs", "rewards"):
        ask("export", f"{kind} runs.jsonl --by model --test-share 0 --out exported/{kind}")
    return said


def _write_inputs():
    runs = [_labelled(task, trial) for task in range(12) for trial in range(2)]
    write_jsonl("runs.jsonl", runs)
    Path("rules.toml").write_text(RULES)
    Path("own.py").write_text(JUDGE)
    Path("policy.py").write_text(POLICY)
    Path("scores.csv").write_text("model,Score\n" + "".join(f"Model{n},{n}\n" for n in range(4)))
    for name in MEMBERS.split():
        chance = Random(name)
        write_jsonl(name, (_prediction(run, chance) for run in runs))


def _labelled(task, trial):
    run = agent_runs.library(task, trial, typo=bool(trial), outcome=-1 if trial else 1)
    messages = run["messages"]
    messages[1]["content"] = messages[1]["content"].partition(": ")[2]
    failed = {at - 1 for at, each in enumerate(messages) if each["content"].startswith("Error")}
    steps = (at for at, each in enumerate(messages) if each["role"] == "assistant")
    return run | {"step_labels": {step: -1 if step in failed else 1 for step in steps}}


def _prediction(run, chance):
    labels = {
        step: label if chance.random() < 0.9 else chance.choice([-1, 0])
        for step, label in run["step_labels"].items()
    }
    reasons = {step: {"reason": "A bad id." if labels[step] < 1 else "Fine."} for step in labels}
    kept = {name: run[name] for name in ("record_id", "task_id", "final_label")}
    return kept | {"step_labels": labels, "steps": reasons}


def diagnosing(request):
    if "Find the patterns" in request.text:
        named = {"title": "Bad id", "description": "A typo.", "change": "rule", "suggestion": "No."}
        return json.dumps({"patterns": [named]})
    if "[§diagnoses]" in request.text:
        return json.dumps({"assigned": dict.fromkeys(range(1, 41), 1)})
    reason = f"Typo {zlib.crc32(request.text.encode())}."
    return json.dumps({"reason": reason, "step": 2, "blame": "agent", "quotes": ["Error"]})


def _answering(letter):
    return lambda prompt, model: f"{letter})"


def _review_runs():
    """Agreed, settled, disputed and unfinished work. The script stands in for both labellers."""
    with serving("run") as server:
        one, other = server.person("Script1"), server.person("Script2")
        for id in ("1:1", "2:1", "3:1"):
            one.finish(id, {2: -1}, outcome=-1)
            other.finish(id, {2: -1 if id == "1:1" else 0}, outcome=-1)
        settled = one.save("settlement", "2:1", steps={2: -1}, note="The id was known.")
        noted = {2: {"label": -1, "note": "A bad id."}, 4: {"label": -1, "cause": 2}}
        return {
            "PUT /api/settlement": settled.json(),
            "PUT /api/labelling": one.save("labelling", "5:1", steps=noted, note="Later.").json(),
            "POST /api/next": one.post("/api/next", json={"queue": "random"}).json(),
            "GET /api/run": one.read("run", id="1:1", suggestions=1),
            "GET /api/settlement": one.read("settlement", id="2:1"),
            **{f"GET /api/{route}": one.read(route) for route in ("session", "runs", "progress")},
        }


def _review_questions():
    with serving("questions") as server:
        person = server.person("Script1")
        listed = person.read("questions")
        kept, dropped = (row["id"] for row in listed["questions"][:2])
        person.save("question", dropped, decision="rejected", note="Two answers fit.")
        return {
            "PUT /api/question": person.save("question", kept, decision="accepted").json(),
            "GET /api/question": person.read("question", id=kept),
            "GET /api/questions": listed,
        }


def stored_json(path):
    path = Path(path)
    return read_jsonl(path) if path.suffix == ".jsonl" else json.loads(path.read_bytes())
