"""The training loop. An update depends only on the seed and its number, so resuming is exact."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from random import Random
from typing import Any

from misstep.core.errors import MisstepError
from misstep.core.files import replacing
from misstep.judges.prm.trained import Classifier
from misstep.models.local import libraries, library
from misstep.training.reward.examples import Example
from misstep.training.reward.network import head_of
from misstep.training.reward.record import Settings

_WARM_UP = 0.1
_WEIGHT_DECAY = 0.01
_HEAD_RATE_FACTOR = 10
"""The head begins at random, and learns this many times as fast as the rest."""
_BATCHES_SORTED_TOGETHER = 16


class Trainer:
    def __init__(
        self, classifier: Classifier, examples: Sequence[Example], settings: Settings, *, half: bool
    ) -> None:
        self._torch, _ = libraries()
        self._classifier, self._examples, self._settings = classifier, examples, settings
        self._per_epoch = math.ceil(len(examples) / (settings.batch_size * settings.accumulate))
        self.updates = self._per_epoch * settings.epochs
        self.losses: list[float] = []
        network = classifier.network
        self._accelerator = library("accelerate").Accelerator(
            cpu=network.device.type == "cpu",
            device_placement=False,
            mixed_precision="bf16" if half else "no",
        )
        self._weights = {name: w for name, w in network.named_parameters() if w.requires_grad}
        head = {w for part in head_of(network).values() for w in part.parameters()}
        groups = [
            {
                "params": [weights],
                "weight_decay": _WEIGHT_DECAY if weights.ndim > 1 else 0,
                "peak": settings.learning_rate * (_HEAD_RATE_FACTOR if weights in head else 1),
            }
            for weights in self._weights.values()
        ]
        self._optimiser = self._torch.optim.AdamW(groups, fused=True)
        counts = Counter(each.label for each in examples)
        self._class_weights = {
            label: len(examples) / (len(counts) * count) if settings.balance else 1
            for label, count in counts.items()
        }

    def run(self) -> Iterator[None]:
        """Make the updates that remain, pausing after each."""
        self._classifier.network.train()
        for epoch in range(len(self.losses) // self._per_epoch, self._settings.epochs):
            for examples in self._groups(epoch)[len(self.losses) % self._per_epoch :]:
                self.losses.append(self._update(examples))
                yield
        self._classifier.network.eval()

    def epoch_losses(self) -> list[float]:
        starts = range(0, self.updates, self._per_epoch)
        return [sum(self.losses[at : at + self._per_epoch]) / self._per_epoch for at in starts]

    def save(self, path: Path) -> None:
        state = {
            "weights": {name: weights.detach() for name, weights in self._weights.items()},
            "optimiser": self._optimiser.state_dict(),
            "losses": self.losses,
        }
        with replacing(path) as file:
            try:
                self._torch.save(state, file)
            except RuntimeError:  # torch hides the system's own error.
                raise MisstepError(f"cannot write {path}: is the disk full?") from None

    def restore(self, path: Path) -> None:
        try:
            state = self._torch.load(path, map_location="cpu", weights_only=True)
            for name, weights in self._weights.items():
                weights.data.copy_(state["weights"][name])
            self._optimiser.load_state_dict(state["optimiser"])
            self.losses = list(state["losses"])
        except Exception:  # noqa: BLE001 - a damaged archive fails in any way
            raise MisstepError(f"{path} is damaged: add --fresh to start again") from None

    def _groups(self, epoch: int) -> list[list[Example]]:
        """Each update's examples. They are of similar length, so that little is padding."""
        rng = Random(f"{self._settings.seed}:{epoch}")
        size = self._settings.batch_size * self._settings.accumulate
        # Steps at one place in one task are much alike, so side by side they show what matters.
        alike = defaultdict(list)
        for each in rng.sample(self._examples, len(self._examples)):
            alike[each.task, each.step].append(each)
        shuffled = list(chain.from_iterable(rng.sample(list(alike.values()), len(alike))))
        groups = [
            group
            for pool in _chunks(shuffled, size * _BATCHES_SORTED_TOGETHER)
            for group in _chunks(sorted(pool, key=_rough_length), size)
        ]
        return rng.sample(groups, len(groups))

    def _update(self, examples: list[Example]) -> float:
        number = len(self.losses)
        self._torch.manual_seed(Random(f"{self._settings.seed}:dropout:{number}").getrandbits(63))
        warm_up = math.ceil(_WARM_UP * self.updates)
        schedule = min(
            (number + 1) / warm_up, (self.updates - number) / (self.updates - warm_up + 1)
        )
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak"] * schedule
        total = 0.0
        for batch in _chunks(examples, self._settings.batch_size):
            loss = self._summed_loss(batch) / len(examples)
            self._accelerator.backward(loss)
            total += loss.item()
        norm = self._accelerator.clip_grad_norm_(list(self._weights.values()), 1.0)
        if not math.isfinite(total + float(norm)):
            raise MisstepError(
                f"training diverged at update {number + 1}: lower --learning-rate, and add --fresh"
            )
        self._optimiser.step()
        self._optimiser.zero_grad()
        return total

    def _summed_loss(self, batch: list[Example]) -> Any:
        with self._accelerator.autocast():
            logits = self._classifier.logits([each.encoded for each in batch])
        classes = [self._classifier.labels.index(each.label) for each in batch]
        losses = -logits.log_softmax(dim=-1)[range(len(batch)), classes]
        return losses @ losses.new_tensor([self._class_weights[each.label] for each in batch])


def _rough_length(example: Example) -> int:
    """Sorting by exact length would separate the steps that belong side by side."""
    return math.ceil(len(example.encoded.tokens) / 128)


def _chunks(examples: list[Example], size: int) -> list[list[Example]]:
    return [examples[start : start + size] for start in range(0, len(examples), size)]
