"""One job at a time, through transformers' own calls. It is slow, and suits any causal model."""

import inspect
from typing import Any

import torch

from misstep.core.errors import UnscoredError
from misstep.probes.completion.jobs import Job, Scoring, Writing


def run_plainly(model: Any, job: Job) -> Any:
    ids = torch.tensor([job.tokens], device=model.device)
    try:
        return _write(model, job, ids) if isinstance(job, Writing) else _score(model, job, ids)
    except (RuntimeError, IndexError) as error:  # Memory or learnt positions ran out.
        cause = str(error).partition("\n")[0][:200]
        raise UnscoredError(
            f"the model failed on {len(job.tokens):,} tokens ({cause}). Lower --context-window."
        ) from None


def _write(model: Any, job: Writing, ids: torch.Tensor) -> list[int]:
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
