"""Putting one question to a model, and scoring its reply as a line of `answers.jsonl`."""

import math
from contextlib import suppress
from statistics import fmean
from typing import Literal

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.errors import UnscoredError
from misstep.metrics.rouge import Rouge, rouge
from misstep.models.chat import ContextOverflowError
from misstep.probes.completion import Completer, Prompt
from misstep.probes.question import Question, is_right

Mode = Literal["generate", "likelihood"]

_ASKING_VERSION = ("c8da80176deebe33", "8d7c9361c766df25")
"""Part of every stored reply's key, so users pay for all their replies again when it changes.

Change it only if the same question would get another reply: if generation stops elsewhere, or
options are rotated otherwise. Any new value will do. This is the one that release 0.1.0 stored.
"""

ANSWERS_FORMAT = 1
_MOST_CUTS = 12


class Reply(Struct, kw_only=True, omit_defaults=True):
    """What the model gave: `output` or `rotations`, or else `error`."""

    output: str | None = None
    rotations: list[list[float]] | None = None
    """The probability of each letter, with the options moved up by 0, 1, 2… places."""
    prompt_tokens: int | None = None
    shortened: bool = False
    lost_examples: bool = False
    error: str | None = None


class Answer(Struct, kw_only=True, omit_defaults=True):
    format: int
    model: str
    task: str
    id: str
    expected: str
    score: float
    """1 if right, else 0. Options that tie in likelihood share the point."""
    output: str | None = None
    given: str | None = None
    """What the answer rule reads in the output, or the likeliest option's letter."""
    error: str | None = None
    rouge: Rouge | None = None
    option_probabilities: list[float] | None = None
    """For each option in the question's own order, averaged over the places that it stood in."""
    letter_probabilities: list[float] | None = None
    """For each letter, averaged over the options that stood there."""
    right_probability: float | None = None
    prompt_tokens: int | None = None
    shortened: bool = False


def mode_for(question: Question, wanted: Mode) -> Mode:
    """Only a choice of one option has likelihoods to compare. All else is generated."""
    return wanted if question.kind == "choice" and question.spans else "generate"


def reply_key(question: Question, wanted: Mode) -> str:
    """A digest of what is asked. The right answer is left out, so correcting it costs nothing."""
    asked = question.kind, question.max_tokens, question.spans, question.text
    return jsonio.digest([_ASKING_VERSION, mode_for(question, wanted), *asked])


def is_outdated(question: Question, reply: Reply) -> bool:
    """Release 0.1.0 cut into a question while its examples stayed."""
    return reply.shortened and bool(question.example_starts) and not reply.lost_examples


async def ask(model: Completer, question: Question, mode: Mode) -> Reply:
    try:
        reply, asked = await _ask_what_fits(model, question, mode)
    except UnscoredError as error:
        return Reply(error=str(error))
    if asked.shared < question.shared:
        reply.shortened = reply.lost_examples = True
    return reply


async def _ask_what_fits(
    model: Completer, question: Question, mode: Mode
) -> tuple[Reply, Question]:
    """Examples go first, from the last. Only a question too long by itself loses its middle."""
    put = _option_likelihoods if mode_for(question, mode) == "likelihood" else _generated
    starts = question.example_starts
    # Each try tokenises the prompt again, so many examples go several at a time.
    for end in reversed(starts[:: len(starts) // _MOST_CUTS + 1]):
        with suppress(ContextOverflowError):
            return await put(model, question, may_cut=False), question
        question = question.with_prefix_cut(end)
    return await put(model, question, may_cut=True), question


async def _generated(model: Completer, question: Question, *, may_cut: bool) -> Reply:
    prompt = Prompt(question.text, question.shared, may_cut)
    done = await model.complete(prompt, question.max_tokens, question.rule.decided)
    return Reply(output=done.text, prompt_tokens=done.prompt_tokens, shortened=done.shortened)


async def _option_likelihoods(model: Completer, question: Question, *, may_cut: bool) -> Reply:
    count, rotations, shortened = len(question.spans), [], False
    for shift in range(count):
        rotated = question.reordered([(place + shift) % count for place in range(count)])
        prompt = Prompt(rotated.text, rotated.shared, may_cut)
        found = await model.likelihoods(prompt, list(rotated.letters))
        rotations.append(_softmax(found.logprobs))
        shortened |= found.shortened
    return Reply(rotations=rotations, prompt_tokens=found.prompt_tokens, shortened=shortened)


def _softmax(logprobs: list[float | None]) -> list[float]:
    known = [each for each in logprobs if each is not None]
    if not known:
        raise UnscoredError("no option's letter is among the tokens that the server lists")
    if not all(map(math.isfinite, known)):
        raise UnscoredError("a log-probability is NaN or infinite")
    weights = [0.0 if each is None else math.exp(each - max(known)) for each in logprobs]
    return [weight / sum(weights) for weight in weights]


def score_reply(model: str, question: Question, reply: Reply) -> Answer:
    answer = Answer(
        format=ANSWERS_FORMAT,
        model=model,
        task=question.task,
        id=question.id,
        expected=question.answer,
        score=0.0,
        output=reply.output,
        error=reply.error,
        prompt_tokens=reply.prompt_tokens,
        shortened=reply.shortened,
    )
    if reply.rotations:
        _score_likelihoods(answer, question, reply.rotations)
    elif reply.output:
        answer.given = question.rule.extract(reply.output)
        answer.score = float(is_right(question.kind, answer.given, question.answer))
    if question.kind not in ("choice", "citation"):
        answer.rouge = rouge(answer.given or "", question.answer)
    return answer


def _score_likelihoods(answer: Answer, question: Question, rotations: list[list[float]]) -> None:
    places = range(len(rotations))
    options = [fmean(rotations[shift][option - shift] for shift in places) for option in places]
    likeliest = [at for at in places if math.isclose(options[at], max(options), rel_tol=1e-9)]
    right = question.answer_index
    answer.option_probabilities = options
    answer.letter_probabilities = [fmean(column) for column in zip(*rotations, strict=True)]
    answer.right_probability = 0.0 if right is None else options[right]
    answer.given = ",".join(question.letters[at] for at in likeliest)
    answer.score = (right in likeliest) / len(likeliest)
