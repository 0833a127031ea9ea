"""A probe run's folder: each checkpoint's stored replies, and the files made from them."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from misstep.core import jsonio
from misstep.core.concurrency import work_through
from misstep.core.errors import MisstepError
from misstep.core.files import replacing
from misstep.grading.folder import PROBE_SETTINGS, REPORT
from misstep.grading.lock import locked, locked_store
from misstep.grading.settings import SETTINGS, without_secrets
from misstep.grading.store import Counts, Store
from misstep.probes.asking import Answer, Reply, ask, is_outdated, reply_key, score_reply
from misstep.probes.completion import Completer
from misstep.probes.report import write_probe_page
from misstep.probes.results import RESULTS_FILE, RESULTS_FORMAT, Results, as_document, read_results
from misstep.probes.scoring import Suite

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

    def __init__(self, path: Path, store: Store, suite: Suite) -> None:
        self.path = path
        self._store = store
        self._suite = suite
        self._questions = list(suite.questions)
        self._keys = [reply_key(question, suite.mode) for question in self._questions]
        self._answers: list[Answer] = []
        self.results: list[Results] = []

    @classmethod
    @contextmanager
    def locked(
        cls, path: Path, suite: Suite, checkpoints: Sequence[Checkpoint], options: dict[str, Any]
    ) -> Iterator["ProbeFolder"]:
        with locked_store(path, OUTPUTS, rival=SETTINGS) as store:
            with replacing(path / PROBE_SETTINGS, own=True) as file:
                file.write(jsonio.pretty(_settings(suite, checkpoints, options)))
            yield cls(path, store, suite)

    def probe(
        self,
        checkpoint: Checkpoint,
        model: Completer,
        progress: AbstractContextManager[Callable[[bool], None]],
        *,
        concurrency: int | None,
        fresh: bool,
        report: bool,
    ) -> None:
        """Ask what this model has not answered, add it to `results`, and write the files again.

        `progress` is held while the model is asked, and is told whether each question failed.
        """
        self._queue_questions(model, fresh)
        with progress as on_reply:
            asyncio.run(self._ask_pending(model, concurrency, on_reply))
        self._score(checkpoint, model)
        if report:
            write_probe_page(self.path / REPORT, self.results)

    def counts(self) -> Counts:
        """How many questions there are, and how many the current model has answered."""
        return self._store.counts()

    def _queue_questions(self, model: Completer, fresh: bool) -> None:
        fingerprint = jsonio.digest(dict(model.fingerprint))
        # Prompts of one task and similar length batch best.
        order = sorted(
            range(len(self._questions)),
            key=lambda at: (self._questions[at].task, len(self._questions[at].text)),
        )
        with self._store.transaction():
            self._store.set_items((self._key(fingerprint, at), b"%d" % at) for at in order)
            if fresh:
                self._store.redo_all()
        if not self.results:
            # Left in place, the last run's files would be mistaken for this one's after a crash.
            for name in OUTPUTS:
                (self.path / name).unlink(missing_ok=True)

    def _key(self, fingerprint: str, at: int) -> str:
        """An outdated reply stays under its key, and its question gets another."""
        stored = self._store.finished(fingerprint + self._keys[at])
        if stored and is_outdated(self._questions[at], self._store.decode(stored, Reply)):
            fingerprint = jsonio.digest([fingerprint, "examples go first"])
        return fingerprint + self._keys[at]

    async def _ask_pending(
        self, model: Completer, concurrency: int | None, on_reply: Callable[[bool], None]
    ) -> None:
        async def ask_one(item: tuple[str, bytes]) -> None:
            key, at = item
            reply = await ask(model, self._questions[int(at)], self._suite.mode)
            self._store.put_result(key, jsonio.dumps(reply), done=reply.error is None)
            on_reply(reply.error is not None)

        try:
            await work_through(self._store.pending(), ask_one, concurrency or model.concurrency)
        finally:
            await model.close()

    def _score(self, checkpoint: Checkpoint, model: Completer) -> None:
        replies = {
            int(at): jsonio.decode(body, Reply) if body else Reply(error=_NOT_REACHED)
            for at, body in self._store.rows(every_item=True)
        }
        scored = [
            score_reply(checkpoint.spec, q, replies[at]) for at, q in enumerate(self._questions)
        ]
        self._answers += scored
        self.results.append(self._suite.score(checkpoint.spec, checkpoint.step, scored))
        self.results[-1].local_model = model.as_run()
        with replacing(self.path / ANSWERS_FILE, own=True) as file:
            file.writelines(jsonio.dumps(answer) + b"\n" for answer in self._answers)
        with replacing(self.path / RESULTS_FILE, own=True) as file:
            file.write(jsonio.pretty(as_document(self.results)))


def asked_digests(store: Store) -> list[str]:
    """The `reply_key` of each question, in the order of the last checkpoint's answers."""
    rows = filter(None, map(store.row, range(store.counts().total)))
    # The model's digest is the first half of a key.
    return [row.key[len(row.key) // 2 :] for row in sorted(rows, key=lambda row: int(row.item))]


def stored_results(path: Path) -> list[Results]:
    def refuse(skipped: object) -> None:
        raise MisstepError(str(skipped))

    return [each.results for each in read_results([path / RESULTS_FILE], refuse)]


def report_again(path: Path) -> Path:
    """The page, from the results that the folder stores."""
    with locked(path):
        write_probe_page(path / REPORT, stored_results(path))
    return path / REPORT


def _settings(
    suite: Suite, checkpoints: Sequence[Checkpoint], options: dict[str, Any]
) -> dict[str, Any]:
    """What it takes to repeat the run. It never holds a key."""
    url = options.get("base_url")
    return {
        "format": RESULTS_FORMAT,
        "misstep_version": version("misstep"),
        "models": [each._asdict() for each in checkpoints],
        "data": str(suite.whole.path.resolve()),
        "tasks": list(suite.whole.tasks),
        "limit": suite.limit,
        "mode": suite.mode,
        "accepted_only": suite.whole.accepted_only,
        "options": options | ({"base_url": without_secrets(url)} if url else {}),
    }
