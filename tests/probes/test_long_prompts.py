"""What a prompt that is too long loses, and what is then said of the published figures."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from misstep.grading.store import Store
from misstep.probes.aptbench import SIZES
from misstep.probes.stored import StoredQuestion
from tests.loopback import Reply
from tests.probes.scripted import always_right, arguments, base_model, probe, prompts, write_task
from tests.support import cli, write_jsonl

pytestmark = pytest.mark.slow

EXAMPLES = [
    f"Example {n}.\n\n{'some ' * 120}\n(A) x\n(B) y\nThe answer is (A)\n\n" for n in range(3)
]


def long_set(words):
    question = {"question": f"START {'word ' * words}END", "options": ["x", "y"], "answer": 0}
    return write_jsonl("set.jsonl", [question | {"prefix": "".join(EXAMPLES)}])


@pytest.mark.parametrize("mode", ["generate", "likelihood"])
@pytest.mark.parametrize(("words", "kept"), [(1, 3), (400, 1), (560, 0), (3000, 0)])
def test_whole_examples_go_before_any_of_the_question(words, kept, mode):
    def model(prompt, _):
        if len(prompt) > 3000:
            return Reply("This model's maximum context length is 1000 tokens", status=400)
        return "A)" if mode == "generate" else {"A": 0.6, "B": 0.4}

    with base_model(model) as server:
        [task] = probe(server, long_set(words), "--mode", mode)["tasks"].values()
    sent = prompts(server)[-1]
    assert sent.startswith("".join(EXAMPLES[:kept]) + "START")
    assert (sent.count("word ") == words) == (words < 3000)
    assert (task["shortened"], task["failed"]) == (kept < 3, 0)


def test_a_stored_reply_to_a_question_cut_behind_its_examples_is_asked_again_once():
    flags = (long_set(400), "--context-window", 1000, "--no-cache")
    with base_model(lambda *_: "A)") as server:
        probe(server, *flags)
        with closing(Store(Path("run/store.sqlite"))) as store:
            store.put_result(store.row(0).key, b'{"output": "B)", "shortened": true}', done=True)
        assert [probe(server, *flags)["overall"]["score"] for _ in range(2)] == [1, 1]
    assert len(prompts(server)) == 2


@pytest.mark.parametrize(
    ("examples", "cue"),
    [
        (["Q: 1\nA: x\n", "Q: 2\n\nmore\nA: y\n"], "A:"),
        (["one\nx\n\n", "two\ny\n\n"], ""),
        (["### Run\na\n\nb\n$ ls -l\n\n", "### Run\nc\n$ cat d\n\n"], "$ grep"),
        (["a\nThe next command:\n```bash\nls\n```\n\n", "b"], "The next command:\n```bash\n"),
    ],
)
def test_examples_are_told_apart(examples, cue):
    stored = StoredQuestion(prefix="".join(examples), question="?", cue=cue, answer="z")
    assert stored.asked().example_starts == (0, len(examples[0]))


def test_published_figures_carry_a_warning_unless_the_run_is_like_the_papers():
    task = "deepresearch/openend_quality_zh"
    write_task("apt", task, [{"query": f"{n} {'word ' * 300}"} for n in range(SIZES[task])])
    with base_model(always_right) as server:
        assert probe(server, "apt")["published_warning"] is None
        flags = ("--limit", 2, "--context-window", 200, "--out", "run")
        done = cli(*arguments(server, "apt", *flags))
    warning = json.loads(Path("run/results.json").read_text())["published_warning"]
    assert "asked 2 where the paper asked 103 questions; 2 of its questions were short" in warning
    assert "Published figures, not comparable" in done.stdout
    assert warning in done.stderr
    assert warning in Path("run/report.html").read_text()
