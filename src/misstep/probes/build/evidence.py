"""Where an answer is to be found, and what a statement rests on."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from misstep.core import jsonio
from misstep.judges.builtin.steps import leaves
from misstep.judges.builtin.text import FILLER, sentences, spoken
from misstep.probes.build.actions import final_answer
from misstep.probes.build.calls import phrase, shown, values_of, words
from misstep.probes.build.rollouts import Draft, Moment, Rollout, moments

_PASSAGE = 450
"""In characters. Passages are cut to one length, since a longer one is likelier to hold a fact."""
_SHORTEST_PASSAGE = 200
_STATEMENT = range(30, 300)
_FEWEST_SHARED_WORDS = 6
_TAG = re.compile(r"</?\w+>")


def evidence_choices(rollouts: Sequence[Rollout]) -> Iterator[Draft]:
    for rollout in rollouts:
        moment = Moment(rollout, rollout.run.steps[-1])
        answer = final_answer(moment)
        # Where the request names the answer, as in "A or B?", so do passages that prove nothing.
        if not answer or answer.lower() in ("yes", "no") or moment.has_seen(answer, "user"):
            continue
        passages, parts = _passages(moment), set(words(answer)) - FILLER
        asked = {word for m in moment.before if m.role == "user" for word in words(m.content)}
        # Right and wrong alike are those nearest to the question, so that topic is no hint.
        passages.sort(key=lambda each: -len(asked.intersection(words(each))))
        holding = [each for each in passages if phrase(answer) in phrase(each)]
        distractors = [each for each in passages if parts.isdisjoint(words(each))]
        if holding and distractors:
            yield Draft(
                moment=moment,
                ask="Which passage holds the answer to the user's question?",
                right=holding[0],
                distractors=distractors,
                shows_steps=False,
            )


def citations(rollouts: Sequence[Rollout]) -> Iterator[Draft]:
    for moment in moments(rollouts):
        lines = (
            _TAG.sub("", line).strip("-*•# ") for line in sentences(spoken(moment.message.content))
        )
        statements = [line for line in lines if len(line) in _STATEMENT and line[-1] not in "?:"]
        if statements and moment.earlier:
            cite = _cite_passage if _passages(moment) else _cite_call
            yield from cite(moment, statements)


def _cite_passage(moment: Moment, statements: list[str]) -> Iterator[Draft]:
    passages = {each: set(words(each)) for each in _passages(moment)}
    for statement in statements:
        claimed = set(words(statement)) - FILLER
        support = {each: len(claimed & held) for each, held in passages.items()}
        right, *others = sorted(support, key=support.__getitem__, reverse=True)
        distractors = [each for each in others if support[each] * 2 < support[right]]
        if distractors and support[right] >= max(0.8 * len(claimed), _FEWEST_SHARED_WORDS):
            yield Draft(
                moment=moment,
                ask=f'The agent says: "{statement}"\nWhich passage supports that?',
                right=right,
                distractors=distractors,
                shows_steps=False,
            )


def _cite_call(moment: Moment, statements: list[str]) -> Iterator[Draft]:
    results = [
        (call, shown(call.name, call.written), moment.rollout.phrases[call.result.message])
        for call in moment.earlier
        if call.reads and call.worked and call.result and call.result.message < moment.step
    ]
    for statement in statements:
        said = phrase(statement)
        figures = [each for each in re.findall(r"\w*\d[\w.]*\w", statement) if len(each) > 3]
        holders = {
            each: {text for _, text, held in results if phrase(each) in held} for each in figures
        }
        unique = [each for each in figures if len(holders[each]) == 1]
        sources = {text for each in unique for text in holders[each]}
        if len(sources) != 1 or not all(holders.values()):
            continue
        right = sources.pop()
        tool = next(call.name for call, text, _ in results if text == right)
        # A statement that repeats a call's argument would point to it with no result read.
        options = dict.fromkeys(
            text
            for call, text, _ in results
            if call.name == tool and not any(phrase(value) in said for value in values_of(call))
        )
        if right in options and len(options) > 1:
            yield Draft(
                moment=moment,
                ask=f'The agent says: "{statement}"\nWhich call\'s result supports that?',
                right=right,
                distractors=[each for each in options if each != right],
                evidence=unique,
            )


def _passages(moment: Moment) -> list[str]:
    """The prose that the run's tools have returned, in pieces."""
    results = [call.result for call in moment.earlier if call.worked and not call.writes]
    seen = [each.text for each in results if each and each.message < moment.step]
    return list(dict.fromkeys(passage for text in seen for passage in _prose_in(text)))


@lru_cache(maxsize=4096)
def _prose_in(result: str) -> list[str]:
    return [piece for text in _texts(result) for piece in _pieces(text) if _is_prose(piece)]


def _texts(result: str) -> list[str]:
    with suppress(ValueError):
        return [each for _, each in leaves({"": jsonio.loads(result)}) if isinstance(each, str)]
    return result.split("\n\n")


def _pieces(text: str) -> Iterator[str]:
    text = " ".join(text.split())
    last = max(len(text) - _PASSAGE, 0)
    for start in (*range(0, last, _PASSAGE), last):
        piece = text[start : start + _PASSAGE]
        piece = piece.partition(" ")[2] or piece if start else piece
        yield piece.rpartition(" ")[0] or piece if start < last else piece


def _is_prose(text: str) -> bool:
    return len(text) >= _SHORTEST_PASSAGE and sum(map(str.isalpha, text)) > 0.68 * len(text)
