"""A probe run's folder: each checkpoint's stored replies, and the files made from them."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from misstep.core import jsonio
from misstep.core.concurrency import work_through
from misstep.core.errors import MisstepError
from misstep.core.files import replacing
from misstep.grading.folder import PROBE_SETTINGS, REPORT, SETTINGS
from misstep.grading.lock import locked_store
from misstep.grading.settings import without_secrets
from misstep.grading.store import Store
from misstep.probes.asking import Answer, Reply, ask, mark, reply_key
from misstep.probes.completion import Completer
from misstep.probes.results import RESULTS_FILE, RESULTS_FORMAT, Results, as_document
from misstep.probes.scoring import Exam

_STEP = re.compile(
    r"(?<![a-z])(?:steps?|checkpoint|ckpt|iter(?:ation)?)[-_=]?(\d+(?:\.\d+(?=[km]))?)"
    r"([km](?![a-z]))?",
    re.IGNORECASE,
)
_UNITS = {"": 1, "k": 1_000, "m": 1_000_000}

ANSWERS_FILE = "answers.jsonl"
OUTPUTS = (RESULTS_FILE, ANSWERS_FILE, REPORT)

_NOT_REACHED = "the run stopped before this question was asked"


class Checkpoint(NamedTuple):
    spec: str
    step: int | None


def in_training_order(specs: Sequence[str], steps: Sequence[int] = ()) -> list[Checkpoint]:
    """Steps that are not given are read from the names. If any is unknown, the order stays."""
    if steps and len(steps) != len(specs):
        raise MisstepError(
            f"give one --step for each --model, or none: found {len(steps)} and {len(specs)}"
        )
    if twice := [spec for spec in specs if specs.count(spec) > 1]:
        raise MisstepError(f"--model {twice[0]} is given twice")
    found = list(map(Checkpoint, specs, steps or map(_step_in, specs)))
    if any(each.step is None for each in found):
        return found
    return sorted(found, key=lambda each: each.step or 0)


def _step_in(name: str) -> int | None:
    if not (found := _STEP.findall(name)):
        return None
    number, unit = found[-1]
    return round(float(number) * _UNITS[unit.lower()])


class ProbeFolder:
    """The store holds one checkpoint's questions at a time, and the replies of all."""

    def __init__(self, path: Path, store: Store, exam: Exam) -> None:
        self.path = path
        self._store = store
        self._exam = exam
        self._questions = list(exam.questions)
        self._keys = [reply_key(question, exam.mode) for question in self._questions]
        self._answers: list[Answer] = []
        self.results: list[Results] = []

    @classmethod
    @contextmanager
    def locked(
        cls, path: Path, exam: Exam, checkpoints: Sequence[Checkpoint], options: dict[str, Any]
    ) -> Iterator["ProbeFolder"]:
        with locked_store(path, OUTPUTS, rival=SETTINGS) as store:
            with replacing(path / PROBE_SETTINGS) as file:
                file.write(jsonio.pretty(_settings(exam, checkpoints, options)))
            yield cls(path, store, exam)

    def begin(self, model: Completer, *, fresh: bool) -> None:
        """Turn to this model. Replies that it gave before are kept, unless `fresh`."""
        fingerprint = jsonio.digest(dict(model.fingerprint))
        # Prompts of one task and like length batch best.
        order = sorted(
            range(len(self._questions)),
            key=lambda at: (self._questions[at].task, len(self._questions[at].text)),
        )
        with self._store.transaction():
            self._store.set_items((fingerprint + self._keys[at], b"%d" % at) for at in order)
            if fresh:
                self._store.forget_results()
        if not self.results:
            # Left in place, the last run's files would pose as this one's after a crash.
            for name in OUTPUTS:
                (self.path / name).unlink(missing_ok=True)

    def counts(self) -> tuple[int, int]:
        """How many questions there are, and how many the present model has answered."""
        return self._store.counts()

    async def ask_the_rest(
        self, model: Completer, concurrency: int | None, on_reply: Callable[[bool], None]
    ) -> None:
        """`on_reply` is told whether the question failed."""

        async def ask_one(item: tuple[str, bytes]) -> None:
            key, at = item
            reply = await ask(model, self._questions[int(at)], self._exam.mode)
            self._store.put_result(key, jsonio.dumps(reply), done=reply.error is None)
            on_reply(reply.error is not None)

        try:
            await work_through(self._store.pending(), ask_one, concurrency or model.concurrency)
        finally:
            await model.close()

    def score(self, checkpoint: Checkpoint) -> None:
        """Add the present model to `results`, and write the files again."""
        replies = {
            int(at): jsonio.decode(body, Reply) if body else Reply(error=_NOT_REACHED)
            for at, body in self._store.rows(every_item=True)
        }
        marked = [mark(checkpoint.spec, q, replies[at]) for at, q in enumerate(self._questions)]
        self._answers += marked
        self.results.append(self._exam.score(checkpoint.spec, checkpoint.step, marked))
        with replacing(self.path / ANSWERS_FILE) as file:
            file.writelines(jsonio.dumps(answer) + b"\n" for answer in self._answers)
        with replacing(self.path / RESULTS_FILE) as file:
            file.write(jsonio.pretty(as_document(self.results)))


def _settings(
    exam: Exam, checkpoints: Sequence[Checkpoint], options: dict[str, Any]
) -> dict[str, Any]:
    """What it takes to repeat the run. It never holds a key."""
    url = options.get("base_url")
    return {
        "format": RESULTS_FORMAT,
        "misstep_version": version("misstep"),
        "models": [each._asdict() for each in checkpoints],
        "data": str(exam.whole.path.resolve()),
        "tasks": list(exam.whole.tasks),
        "limit": exam.limit,
        "mode": exam.mode,
        "accepted_only": exam.whole.accepted_only,
        "options": options | ({"base_url": without_secrets(url)} if url else {}),
    }
