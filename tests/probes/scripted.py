"""A tiny copy of APTBench's layout, and a base model that follows a script."""

import json
import math
import re
from pathlib import Path

from misstep.probes.aptbench import TASKS
from tests.loopback import Loopback, Reply
from tests.support import cli, write_jsonl

PREFIX = "Some worked examples.\n\n"
CHOICES = "(A) wrong one\n(B) right one\n(C) wrong two"
RIGHT = {
    "choice": ("B", "B) because"),
    "citation": (["A", "C"], "C,A) and so on"),
    "command": ("make all", "make all\n```\n"),
    "text": ("北京 2008", " 北京 2008]\n"),
}
"""For each kind: a row's answer, and an output that earns it."""


def write_task(root, name, rows):
    """Each row is completed with the fields that its task needs."""
    task = TASKS[name]
    prompt, data = Path(root, task.prompt_file()), Path(root, task.data_file())
    for path in (prompt, data):
        path.parent.mkdir(parents=True, exist_ok=True)
    slots = "".join(f"${placeholder}$\n" for placeholder in task.fields)
    prompt.write_text(f"{PREFIX}{slots}Give the {task.kind}:")
    usual = {field: f"{name} {field}" for field in task.fields.values()}
    usual |= {"choices": CHOICES, task.answer_field: RIGHT[task.kind][0]}
    write_jsonl(data, [{"uuid": f"u{n}"} | usual | row for n, row in enumerate(rows)])


def write_choices(count, path="set.jsonl"):
    rows = [
        {"question": f"item-{n}", "options": ["right one", "wrong one", "wrong two"], "answer": 0}
        for n in range(count)
    ]
    return write_jsonl(path, rows)


def item(prompt):
    return int(re.search(r"item-(\d+)", prompt)[1])


def always_right(prompt, _model):
    return RIGHT[prompt.rpartition(" ")[2].rstrip(":")][1]


def base_model(script, port=0):
    """`script(prompt, model)` gives text, a `Reply`, or each next token's probability."""

    def reply(request):
        if not request.path.endswith("/completions"):
            return Reply("no such path", status=404)
        prompt = request.body["prompt"]
        # The client first tries whether the server lists probabilities.
        said = script(prompt, request.body["model"]) if "\n" in prompt else {"x": 1.0}
        if isinstance(said, Reply):
            return said
        choice = {"text": said, "finish_reason": "stop"}
        if isinstance(said, dict):
            listed = {token: math.log(share) for token, share in said.items()}
            choice |= {"text": "x", "logprobs": {"top_logprobs": [listed]}}
        usage = {"prompt_tokens": len(prompt) // 3, "completion_tokens": 1}
        return Reply(body={"choices": [choice], "usage": usage})

    return Loopback(reply, port=port)


def prompts(server):
    return [each.body["prompt"] for each in server.requests if each.path.endswith("/completions")]


def arguments(server, data, *flags, models=("m",)):
    named = [part for model in models for part in ("--model", f"openai:{model}")]
    return ["probe", "run", *named, "--base-url", server.url, "--data", str(data), *flags]


def probe(server, data, *flags, status=0, **others):
    done = cli(*arguments(server, data, "--json", "--out", "run", *flags, **others))
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)
