"""A probe folder keeps the replies that were paid for, as long as the same thing is asked.

The first release wrote `format1/probe-folder/run`, by running both modes of `set.jsonl` against
`script`. `requests.jsonl` is what it sent. If a test of what is asked fails, stored replies are
outdated: undo the change, or give `_ASKING_VERSION` in `probes/asking.py` a new value.
"""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from misstep.probes.asking import ask
from misstep.probes.completion import Completion
from misstep.probes.question import Question
from tests.probes.scripted import base_model, item, probe
from tests.promises.test_stored import assert_holds
from tests.support import read_jsonl

SAMPLE = Path(__file__).parent / "format1/probe-folder"
MODES = ("generate", "likelihood")
PORT = 18431
"""A served model is known by its address, so this must be the port that the release used."""


def script(prompt, _model):
    if item(prompt) < 2:
        return {letter: 0.3 if f"({letter}) right" in prompt else 0.1 for letter in "ABC"}
    return ["C,A) and so on", "make all\n```", "北京]", "ls -a\n"][item(prompt) - 2]


def run_both_modes(server):
    for mode in MODES:
        probe(server, SAMPLE / "set.jsonl", "--mode", mode, "--no-cache", "--no-report")


def test_a_released_folder_keeps_every_reply():
    shutil.copytree(SAMPLE / "run", "run")
    Path("run/answers.jsonl").unlink()
    with base_model(script, PORT) as server:
        run_both_modes(server)
    assert server.requests == []
    then = read_jsonl(SAMPLE / "run/answers.jsonl")
    assert len(then) == 6
    assert_holds(read_jsonl("run/answers.jsonl"), then)


def test_a_server_is_sent_what_the_release_sent():
    with base_model(script) as server:
        run_both_modes(server)
    sent = [each.body for each in server.requests if each.path.endswith("/completions")]
    assert in_order(sent) == in_order(read_jsonl(SAMPLE / "requests.jsonl"))


def in_order(bodies):
    return sorted(json.dumps(body, sort_keys=True) for body in bodies)


class Reciter:
    """A local model that writes a fixed text, a character at a time, until it is stopped."""

    def __init__(self, text):
        self.text = text

    async def complete(self, prompt, max_tokens, decided):
        starts = (self.text[:end] for end in range(1, len(self.text)))
        return Completion(next(filter(decided, starts), self.text), 1, False)


@pytest.mark.parametrize(
    ("kind", "kept", "rest"),
    [
        ("choice", " **B**)", " because"),
        ("choice", "Answer: b\nn", "ext)"),
        ("choice", "AB) or C)", " then"),
        ("citation", "A, C\n)", " and B)"),
        ("command", "\n ls -a\n", "pwd\n"),
        ("command", "cd a; ls\n\n`", "``\n"),
        ("text", "[北京\n2008]", " or ]"),
        ("line", "\n cd a; ls\n", "more"),
    ],
)
def test_generation_stops_where_the_release_stopped_it(kind, kept, rest):
    question = Question(id="1", task="t", kind=kind, text="?", shared=0, answer="")
    assert asyncio.run(ask(Reciter(kept + rest), question, "generate")).output == kept
