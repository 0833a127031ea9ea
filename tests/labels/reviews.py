"""Small reviews, made through the store."""

import json

from typer import Typer
from typer.testing import CliRunner

import misstep
from misstep.cli import evaluation, labels
from misstep.labelling.records import Choice, Labelling, Settlement, StepLabel
from misstep.labelling.store import ReviewStore
from misstep.readers import parse_run
from tests.support import say, user

STEPS = (1, 3, 5)

# Not the real root, which would take over this process's logging.
COMMANDS = Typer()
COMMANDS.add_typer(labels.app, name="labels")
for command in (
    labels.agree,
    evaluation.compare,
    evaluation.estimate,
    evaluation.score,
    evaluation.select,
):
    COMMANDS.command()(command)


def run(id, text="Go on."):
    messages = [each for n in range(3) for each in (user(f"{text} {id}"), say(f"Step {n}."))]
    ids = {"record_id": id, "task_id": f"task-{id}", "source": "log.jsonl"}
    return parse_run(ids | {"messages": messages})


def labelling(name, given, outcome=1, *, suggested=False, **fields):
    steps = {
        step: StepLabel(label=label, suggested=suggested)
        for step, label in zip(STEPS, given, strict=False)
    }
    fields = {"finished": True, "sampled": "random"} | fields
    return Labelling(labeller=name, steps=steps, outcome=outcome, **fields)


def review(folder, work, settled=None):
    """`work` maps a run's id to its labellings, and `settled` to the chosen label of each step."""
    with ReviewStore.open(folder, create=True) as store:
        for id, labellings in work.items():
            for each in labellings:
                store.add(run(id), each)
        for id, steps in (settled or {}).items():
            choices = {step: Choice(label=n, settled_by="ann") for step, n in steps.items()}
            store.put(run(id), Settlement(steps=choices, revision=1))
    return folder


def all_good(trajectory):
    return misstep.Verdict(step_labels=dict.fromkeys(trajectory.steps, 1), final_label=1)


def grade(folder, runs):
    misstep.grade(runs, all_good, out=folder, report=False)
    return folder


def output(name, *arguments):
    """What a command that should succeed prints. It runs in this process, which saves seconds."""
    result = CliRunner().invoke(COMMANDS, [name, *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def as_json(*arguments):
    return json.loads(output(*arguments, "--json"))
