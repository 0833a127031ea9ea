"""Base models: greedy completions and the likelihoods of options, with no chat template."""

from misstep.core.errors import MisstepError, check_above_zero
from misstep.models.meter import Meter
from misstep.probes.completion.base import Completer, Completion, Likelihoods, Prompt

__all__ = ["DTYPES", "Completer", "Completion", "Likelihoods", "Prompt", "load_completer"]

DTYPES = ("float32", "bfloat16", "float16")


def load_completer(
    spec: str,
    meter: Meter,
    *,
    base_url: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    batch_size: int | None = None,
    trust_remote_code: bool = False,
    context_window: int | None = None,
    deadline: float = 600,
    price: tuple[float, float] | None = None,
    cache: bool = True,
) -> Completer:
    """`hf:NAME_OR_PATH` or `openai:MODEL`. Nothing is loaded or called until it is used.

    `dtype` is one of `DTYPES`; unset is float32 on a CPU and the checkpoint's own on a GPU.
    `batch_size` is the most prompts that a local model has in hand. `deadline` is for servers.
    """
    from misstep.probes.completion.cached import CachedCompleter

    check_above_zero(batch_size=batch_size, context_window=context_window, deadline=deadline)
    if dtype is not None and dtype not in DTYPES:
        raise MisstepError(f"--dtype must be one of {', '.join(DTYPES)}, not {dtype}")
    kind, _, name = spec.partition(":")
    completer: Completer
    if kind == "hf" and name:
        from misstep.models.local import Checkpoint
        from misstep.probes.completion.local import LocalCompleter

        checkpoint = Checkpoint(name, trust_remote_code=trust_remote_code, device=device)
        completer = LocalCompleter(checkpoint, meter, dtype, batch_size, context_window)
    elif kind == "openai" and name:
        from misstep.probes.completion.served import ServedCompleter
        from misstep.probes.completion.server import Server

        completer = ServedCompleter(Server(name, base_url, meter, deadline, price), context_window)
    else:
        raise MisstepError(f"--model must be hf:NAME_OR_PATH or openai:MODEL, not {spec!r}")
    return CachedCompleter(completer, meter) if cache else completer
