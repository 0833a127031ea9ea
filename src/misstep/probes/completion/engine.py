"""A loaded model and its queue of jobs.

Prompts are packed together if a trial shows that the model then answers the same. Otherwise each
goes alone through transformers' own calls, which is slow but suits any causal model.
"""

import inspect
import logging
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache, DynamicLayer

from misstep.core.errors import UnscoredError
from misstep.probes.completion.jobs import Generation, Job, Scoring
from misstep.probes.completion.packed import Limits, Packer

log = logging.getLogger("misstep")

_TOKENS_ON_A_CPU = 256
_TOKENS_ON_A_GPU = 4096
_BYTES_OF_KEYS_AND_VALUES = 2 * 2**30
"""Where the device does not say how much is free."""


class Engine:
    """Every call here blocks, and all must come from one thread."""

    def __init__(self, model: Any, batch_size: int) -> None:
        self._model = model
        own = model.generation_config.eos_token_id
        self.ends: set[int] = set(own if isinstance(own, list) else [own]) - {None}
        # A checkpoint's own settings may ask for sampling, penalties or banned tokens.
        model.generation_config = type(model.generation_config)(do_sample=False)
        self._arrived: list[Job] = []
        self._waiting: deque[Job] = deque()
        self._alone: deque[Job] = deque()
        self._packer: Packer | None = None
        try:
            slots = _memory_to_use(model.device) // _try_packing(model)
        except Exception as error:  # noqa: BLE001 - a model's own code can refuse in any way
            log.warning("This model reads one prompt at a time, which is slow: %s", error)
        else:
            tokens = _TOKENS_ON_A_CPU if model.device.type == "cpu" else _TOKENS_ON_A_GPU
            self._limits = Limits(batch_size, tokens, slots)
            self._packer = Packer(model, self._limits)

    @property
    def jobs(self) -> list[Job]:
        running = self._packer.jobs if self._packer else []
        return [*running, *self._alone, *self._waiting, *self._arrived]

    @property
    def is_packing(self) -> bool:
        return self._packer is not None

    def add(self, job: Job) -> None:
        (self._arrived if self._packer else self._alone).append(job)

    @torch.inference_mode()
    def step(self) -> None:
        """One forward pass, or one whole job unpacked. A failure goes to its job."""
        if self._alone:
            self._run_alone(self._alone.popleft())
        elif self._packer:
            if not self._waiting:
                # Sorting puts similar prompts side by side. In rounds, it lets none starve.
                self._waiting.extend(sorted(self._arrived, key=lambda job: job.tokens))
                self._arrived.clear()
            try:
                self._alone += self._packer.step(self._waiting)
            except Exception as error:  # noqa: BLE001 - run alone, only the job at fault fails
                log.warning("A batch failed, so its prompts are run one by one: %r", error)
                self._alone += self._packer.jobs
                self._restart(short_of_memory=isinstance(error, torch.OutOfMemoryError))

    def _run_alone(self, job: Job) -> None:
        if not job.result.done():
            try:
                job.settle(_run_unpacked(self._model, job))
            except Exception as error:  # noqa: BLE001 - it is raised to the job's caller
                job.settle(error)

    def _restart(self, short_of_memory: bool) -> None:
        if short_of_memory:
            tokens, slots = max(self._limits.tokens // 2, 1), self._limits.slots // 2
            self._limits = replace(self._limits, tokens=tokens, slots=slots)
        self._packer = Packer(self._model, self._limits)


@torch.inference_mode()
def _try_packing(model: Any) -> int:
    """The bytes that a token's keys and values take. Raises unless packing is right here."""
    config = model.config.get_text_config(decoder=True)
    # These two go wrong only on long prompts, so the trial would miss them.
    if any(type(layer) is not DynamicLayer for layer in DynamicCache(config=config).layers):
        raise NotImplementedError("some of its layers are not full attention")
    if any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("dynamic", "longrope")):
        raise NotImplementedError("its positions are scaled by the prompt's length")
    if not model.is_backend_compatible():
        raise NotImplementedError("its attention cannot be replaced")

    tokens = np.random.default_rng(0).integers(min(config.vocab_size, 1000), size=24).tolist()
    tails = [(token,) for token in tokens]
    jobs = [Scoring(tokens[:12], tails), Scoring(tokens[:5] + tokens[12:], tails)]
    packer, waiting = Packer(model, Limits(rows=2, tokens=16, slots=32)), deque[Job](jobs)
    while waiting or packer.jobs:
        if packer.step(waiting):
            raise ArithmeticError("its output is NaN or infinite")
    tolerance = max(1e-3, 32 * torch.finfo(model.dtype).eps)
    for job in jobs:
        if np.abs(np.subtract(job.result.result(), _run_unpacked(model, job))).mean() > tolerance:
            raise ArithmeticError("it answers differently when prompts are packed together")
    return packer.bytes_per_slot


def _memory_to_use(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] // 2
    return _BYTES_OF_KEYS_AND_VALUES


def _run_unpacked(model: Any, job: Job) -> Any:
    ids = torch.tensor([job.tokens], device=model.device)
    try:
        return (
            _generate(model, job, ids) if isinstance(job, Generation) else _score(model, job, ids)
        )
    except (RuntimeError, IndexError) as error:  # Memory or learnt positions ran out.
        cause = str(error).partition("\n")[0][:200]
        raise UnscoredError(
            f"the model failed on {len(job.tokens):,} tokens ({cause}). Lower --context-window."
        ) from None


def _generate(model: Any, job: Generation, ids: torch.Tensor) -> list[int]:
    def stop(so_far: torch.Tensor, *_: Any, **__: Any) -> bool:
        return job.result.cancelled() or job.is_finished(so_far[0, len(job.tokens) :].tolist())

    output = model.generate(
        input_ids=ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=job.most,
        logits_processor=[lambda _, logits: _checked(logits)],
        stopping_criteria=[stop],
    )
    return list(output[0, len(job.tokens) :].tolist())


def _score(model: Any, job: Scoring, ids: torch.Tensor) -> list[float]:
    can_skip = "logits_to_keep" in inspect.signature(model.forward).parameters
    options = {"logits_to_keep": job.positions} if can_skip else {}
    logits = model(input_ids=ids, use_cache=False, **options).logits
    return job.score(_checked(logits[0, -job.positions :]))


def _checked(logits: torch.Tensor) -> torch.Tensor:
    if not logits.amax(-1).isfinite().all():
        raise UnscoredError(
            "the model's output is NaN or infinite. Try --dtype float32, or check the weights."
        )
    return logits
