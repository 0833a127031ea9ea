"""Where an answer is to be found, and what a statement rests on."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, dropwhile, takewhile
from typing import NamedTuple

from misstep.core import jsonio
from misstep.core.words import FILLER, sentences, spoken
from misstep.judges.builtin.steps import leaves
from misstep.probes.build.actions import final_answer
from misstep.probes.build.calls import phrase, shown, values_of, words
from misstep.probes.build.rollouts import Draft, Moment, Rollout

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
        passages, parts = _Sources(rollout).passages(moment), set(words(answer)) - FILLER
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
    for rollout in rollouts:
        sources = _Sources(rollout)
        for moment in rollout.moments:
            said = sentences(spoken(moment.message.content))
            lines = (_TAG.sub("", line).strip("-*•# ") for line in said)
            statements = [s for s in lines if len(s) in _STATEMENT and s[-1] not in "?:"]
            passages = sources.passages(moment) if statements else []
            for statement in statements:
                if passages:
                    yield from sources.cite_passage(moment, statement, passages)
                else:
                    yield from sources.cite_call(moment, statement)


class _Read(NamedTuple):
    answered_at: int
    tool: str
    shown: str
    values: list[str]
    """As phrases."""


class _Sources:
    """What a run's tools returned, indexed once for all its statements."""

    def __init__(self, rollout: Rollout) -> None:
        self._passages: list[tuple[int, str]] = []
        self._reads: dict[int, _Read] = {}
        """By the position of the result, in the order of the calls."""
        for call in rollout.calls:
            if call.result and call.worked and not call.writes:
                at = call.result.message
                self._passages += ((at, each) for each in _prose_in(call.result.text))
                if call.reads:
                    values = list(map(phrase, values_of(call)))
                    self._reads[at] = _Read(at, call.name, shown(call.name, call.written), values)
        self._by_word: dict[str, list[str]] = defaultdict(list)
        for passage in {each for _, each in self._passages}:
            for word in set(words(passage)):
                self._by_word[word].append(passage)

    def passages(self, moment: Moment) -> list[str]:
        """The prose that has been returned so far, in pieces."""
        step = moment.step
        return list(dict.fromkeys([each for at, each in self._passages if at < step]))

    def cite_passage(self, moment: Moment, statement: str, passages: list[str]) -> Iterator[Draft]:
        claimed = set(words(statement)) - FILLER
        support = Counter(dict.fromkeys(passages, 0))
        support.update(chain.from_iterable(self._by_word.get(word, ()) for word in claimed))
        right, *others = sorted(passages, key=support.__getitem__, reverse=True)
        most = support[right]
        distractors = list(dropwhile(lambda each: support[each] * 2 >= most, others))
        if distractors and most >= max(0.8 * len(claimed), _FEWEST_SHARED_WORDS):
            yield Draft(
                moment=moment,
                ask=f'The agent says: "{statement}"\nWhich passage supports that?',
                right=right,
                distractors=distractors,
                shows_steps=False,
            )

    def cite_call(self, moment: Moment, statement: str) -> Iterator[Draft]:
        step, said = moment.step, phrase(statement)
        figures = [each for each in re.findall(r"\w*\d[\w.]*\w", statement) if len(each) > 3]
        holders = {each: self._holders(moment, each) for each in figures}
        unique = [each for each in figures if len(holders[each]) == 1]
        sources = {text: tool for each in unique for text, tool in holders[each].items()}
        if len(sources) != 1 or not all(holders.values()):
            return
        right, tool = sources.popitem()
        # A statement that repeats a call's argument would point to it with no result read.
        options = {
            text: None
            for at, name, text, values in self._reads.values()
            if at < step and name == tool and not any(map(said.__contains__, values))
        }
        if right in options and len(options) > 1:
            del options[right]
            yield Draft(
                moment=moment,
                ask=f'The agent says: "{statement}"\nWhich call\'s result supports that?',
                right=right,
                distractors=list(options),
                evidence=unique,
            )

    def _holders(self, moment: Moment, figure: str) -> dict[str, str]:
        """The reads so far whose results hold a figure, each with its tool."""
        seen = takewhile(lambda at: at < moment.step, moment.rollout.mentions(phrase(figure)))
        return {read.shown: read.tool for read in map(self._reads.get, seen) if read}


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
