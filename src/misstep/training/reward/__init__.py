"""`misstep train`: fine-tuning a Hugging Face model into a step classifier."""

import os
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from msgspec import Struct

from misstep.core.errors import MisstepError
from misstep.core.labels import Neutral
from misstep.core.trajectory import Trajectory
from misstep.grading.lock import locked
from misstep.masking import Masker
from misstep.models.local import Checkpoint, libraries
from misstep.training.reward import examples, network
from misstep.training.reward.record import Data, Folder, Record, Settings, check_usable
from misstep.training.reward.report import measure
from misstep.training.reward.trainer import Trainer

_SECONDS_BETWEEN_LINES = 15


class Job(Struct, kw_only=True):
    """What to train from and where, beside the settings."""

    inputs: list[str]
    checkpoint: Checkpoint
    out: Path
    masker: Masker
    fresh: bool
    save_every: float
    tell: Callable[[str], None]

    def __post_init__(self) -> None:
        if os.environ.get("WORLD_SIZE", "1") != "1":
            raise MisstepError("training uses one device: run it without a distributed launcher")
        check_usable(self.out)
        if self.checkpoint.is_folder and Path(self.checkpoint.name) == self.out.resolve():
            raise MisstepError(f"--model {self.out} would be overwritten: give another --out")


def train_model(
    runs: Sequence[Trajectory],
    job: Job,
    *,
    neutral: Neutral | None,
    context_window: int | None,
    learning_rate: float | None,
    **given: Any,
) -> Record:
    """The keywords are fields of `Settings`. None stands for the usual value."""
    checkpoint = job.checkpoint
    tokenizer = network.tokenizer_of(checkpoint)
    usual_rate = 2e-4 if given["lora"] else 3e-5
    settings = Settings(
        model=checkpoint.name,
        revision=checkpoint.fingerprint["revision"],
        neutral=neutral or examples.usual_neutral(runs),
        context_window=network.window_of(checkpoint, tokenizer, context_window),
        learning_rate=usual_rate if learning_rate is None else learning_rate,
        **given,
    )
    sides = examples.split(runs, settings)
    # Before the folder is touched, so that a model that cannot load costs no earlier work.
    classifier = network.untrained(checkpoint, tokenizer, settings)
    seen, unseen = (examples.encoded(side, classifier.encoder, job.masker) for side in sides)
    data = Data(
        digest=examples.digest(seen, unseen),
        inputs=job.inputs,
        train=examples.summary(sides[0]),
        test=examples.summary(sides[1]),
    )
    versions = {name: version(name) for name in ("misstep", "torch", "transformers")}
    folder = Folder(job.out)
    with locked(job.out):
        record = folder.begin(
            Record(versions=versions, settings=settings, data=data), fresh=job.fresh
        )
        if record.finished:
            job.tell(f"{job.out} is already trained.")
            return record
        job.tell(f"Training on {len(seen):,} steps, with {len(unseen):,} held out.")
        trainer = Trainer(classifier, seen, settings, half=network.uses_bfloat16(checkpoint))
        _fit(trainer, folder, job)
        folder.save_model(lambda draft: network.save(classifier, settings, draft))
        record.losses = trainer.epoch_losses()
        record.held_out = measure(classifier, unseen, settings) if unseen else None
        record.finished = True
        folder.finish(record)
    return record


def _fit(trainer: Trainer, folder: Folder, job: Job) -> None:
    torch, _ = libraries()
    if folder.checkpoint.exists():
        trainer.restore(folder.checkpoint)
        job.tell(f"Resuming after update {len(trainer.losses):,} of {trainer.updates:,}.")
    started = saved_at = reported_at = time.monotonic()
    first = reported = len(trainer.losses)
    try:
        for _ in trainer.run():
            now, done = time.monotonic(), len(trainer.losses)
            if now - saved_at >= job.save_every or done == trainer.updates:
                trainer.save(folder.checkpoint)
                saved_at = time.monotonic()
            if now - reported_at >= _SECONDS_BETWEEN_LINES:
                loss = sum(trainer.losses[reported:]) / (done - reported)
                minutes = (now - started) / (done - first) * (trainer.updates - done) / 60
                job.tell(f"{done:,}/{trainer.updates:,}, loss {loss:.3f}, {minutes:,.0f} min left")
                reported_at, reported = now, done
    except torch.OutOfMemoryError:
        raise MisstepError(
            "out of memory: lower --batch-size (and raise --accumulate) or --context-window, "
            "or use --lora; then add --fresh"
        ) from None
