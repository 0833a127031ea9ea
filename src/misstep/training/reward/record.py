"""What a trained model's folder says of how it was made."""

import math

from msgspec import Struct

from misstep.core.errors import MisstepError, check_above_zero
from misstep.core.labels import Neutral
from misstep.metrics.bootstrap import Difference, Estimate

RECORD_FORMAT = 1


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
    format: int = RECORD_FORMAT
    versions: dict[str, str]
    settings: Settings
    data: Data
    finished: bool = False
    losses: list[float] = []
    """The mean training loss of each epoch."""
    held_out: HeldOut | None = None
