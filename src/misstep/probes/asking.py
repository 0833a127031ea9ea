"""Putting one question to a model."""

import math
from typing import Literal

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.errors import UnscoredError
from misstep.probes.completion import Completer, Prompt
from misstep.probes.question import Question

Mode = Literal["generate", "likelihood"]

_ASKING_VERSION = ("c8da80176deebe33", "8d7c9361c766df25")
"""Part of every stored reply's key, so users pay for all their replies again when it changes.

Change it only if the same question would get another reply: if generation stops elsewhere, or
options are rotated otherwise. Any new value will do. This is the one that the first release stored.
"""


class Reply(Struct, kw_only=True, omit_defaults=True):
    """What the model gave: `output` or `rotations`, or else `error`."""

    output: str | None = None
    rotations: list[list[float]] | None = None
    """The probability of each letter, with the options moved up by 0, 1, 2… places."""
    prompt_tokens: int | None = None
    shortened: bool = False
    error: str | None = None


def mode_for(question: Question, wanted: Mode) -> Mode:
    """Only a choice of one option has likelihoods to compare. All else is generated."""
    return wanted if question.kind == "choice" and question.spans else "generate"


def reply_key(question: Question, wanted: Mode) -> str:
    """A digest of what is asked. The right answer is left out, so correcting it costs nothing."""
    asked = question.kind, question.max_tokens, question.spans, question.text
    return jsonio.digest([_ASKING_VERSION, mode_for(question, wanted), *asked])


async def ask(model: Completer, question: Question, mode: Mode) -> Reply:
    try:
        if mode_for(question, mode) == "likelihood":
            return await _weigh_options(model, question)
        prompt = Prompt(question.text, question.shared)
        done = await model.complete(prompt, question.max_tokens, question.rule.decided)
    except UnscoredError as error:
        return Reply(error=str(error))
    return Reply(output=done.text, prompt_tokens=done.prompt_tokens, shortened=done.shortened)


async def _weigh_options(model: Completer, question: Question) -> Reply:
    count, rotations, shortened = len(question.spans), [], False
    for shift in range(count):
        turned = question.reordered([(place + shift) % count for place in range(count)])
        found = await model.likelihoods(Prompt(turned.text, turned.shared), list(turned.letters))
        rotations.append(_shares(found.logprobs))
        shortened |= found.shortened
    return Reply(rotations=rotations, prompt_tokens=found.prompt_tokens, shortened=shortened)


def _shares(logprobs: list[float | None]) -> list[float]:
    known = [each for each in logprobs if each is not None]
    if not known:
        raise UnscoredError("no option's letter is among the tokens that the server lists")
    if not all(map(math.isfinite, known)):
        raise UnscoredError("a log-probability is NaN or infinite")
    weights = [0.0 if each is None else math.exp(each - max(known)) for each in logprobs]
    return [weight / sum(weights) for weight in weights]
