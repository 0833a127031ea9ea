"""`training.json`, and its folder: first a record and a checkpoint, in the end a model."""

import math
import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct

from misstep.core import jsonio
from misstep.core.errors import MisstepError, check_above_zero
from misstep.core.files import remove_drafts, replacing
from misstep.core.labels import Neutral
from misstep.metrics.bootstrap import Difference, Estimate

_RECORD_FORMAT = 1

_RECORD = "training.json"
_MARKS_A_MODEL = "config.json"


class Settings(Struct, frozen=True, kw_only=True):
    """All that changes the weights. Each but `revision` is a flag of `misstep train`."""

    model: str
    revision: str
    neutral: Neutral
    context_window: int
    epochs: int
    learning_rate: float
    batch_size: int
    accumulate: int
    lora: int | None
    balance: bool
    test_share: float
    seed: int

    def __post_init__(self) -> None:
        check_above_zero(learning_rate=self.learning_rate)
        if math.isinf(self.learning_rate):
            raise MisstepError("--learning-rate takes a finite number")


class Part(Struct, kw_only=True):
    """The runs on one side of the split."""

    tasks: list[str]
    runs: int
    steps: dict[int, int]
    """By label, once `--neutral` is applied."""
    labelled_by: dict[str, int]
    """Runs, by `person`, `model` or `unstated`."""


class Data(Struct, kw_only=True):
    digest: str
    """Of every example's tokens, label, place and side, in order."""
    inputs: list[str]
    train: Part
    test: Part


class HeldOut(Struct, kw_only=True):
    step_acc: Estimate
    always_good: Estimate
    """The step accuracy of labelling every step +1."""
    gain: Difference
    auroc: float | None
    """Of errors against all other steps, if there are both."""
    error_precision: Estimate
    error_recall: Estimate


class Record(Struct, kw_only=True):
    format: int = _RECORD_FORMAT
    versions: dict[str, str]
    settings: Settings
    data: Data
    finished: bool = False
    losses: list[float] = []
    """The mean training loss of each epoch."""
    held_out: HeldOut | None = None


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "checkpoint.pt"

    def begin(self, planned: Record, *, fresh: bool) -> Record:
        """The record of the same training if it was begun before, or else the planned one."""
        remove_drafts(self.checkpoint)
        if (self.path / _RECORD).exists() and not fresh:
            stored = self._stored()
            self._check_same(stored, planned)
            if stored.finished and not (self.path / _MARKS_A_MODEL).exists():
                raise MisstepError(f"{self.path} has lost its model: add --fresh to train again")
            return stored
        self.checkpoint.unlink(missing_ok=True)
        (self.path / _MARKS_A_MODEL).unlink(missing_ok=True)
        self._write(planned)
        return planned

    def save_model(self, save: Callable[[Path], None]) -> None:
        """The folder loads as a model only once all of it is there."""
        draft = self.path / ".draft"
        shutil.rmtree(draft, ignore_errors=True)
        save(draft)
        for old in [*self.path.glob("model*.safetensors*"), *self.path.glob("chat_template.*")]:
            old.unlink()
        for file in sorted(draft.iterdir(), key=lambda file: file.name == _MARKS_A_MODEL):
            if file.is_dir():
                shutil.rmtree(self.path / file.name, ignore_errors=True)
            file.replace(self.path / file.name)
        draft.rmdir()

    def finish(self, record: Record) -> None:
        self._write(record)
        self.checkpoint.unlink(missing_ok=True)

    def _write(self, record: Record) -> None:
        with replacing(self.path / _RECORD) as file:
            file.write(jsonio.pretty(record))

    def _stored(self) -> Record:
        path = self.path / _RECORD
        try:
            return jsonio.decode_stored(path.read_bytes(), Record, path, _RECORD_FORMAT)
        except (ValueError, msgspec.ValidationError) as error:
            raise MisstepError(f"{path} is damaged ({error}): add --fresh to start again") from None

    def _check_same(self, stored: Record, planned: Record) -> None:
        before, now = (msgspec.to_builtins(each.settings) for each in (stored, planned))
        changes = [
            f"{name.replace('_', '-')} {before[name]}, not {now[name]}"
            for name in now
            if before[name] != now[name]
        ]
        if changes or stored.data.digest != planned.data.digest:
            raise MisstepError(
                f"{self.path} was begun with {'; '.join(changes) or 'other runs or labels'}. "
                "Repeat that command, give another --out, or add --fresh to replace it."
            )


def check_usable(path: Path) -> None:
    """Before a model is loaded, which takes long."""
    if path.exists() and not path.is_dir():
        raise MisstepError(f"{path} is a file; --out takes a folder")
    if not (path / _RECORD).exists() and any(path.glob("[!.]*")):
        raise MisstepError(f"{path} holds files that training did not write: give another --out")
