"""Fitting a run into a model's window: whole if it can be, else in overlapping parts."""

import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TypeVar

from misstep.core.errors import UnscoredError, WindowTooSmallError
from misstep.core.verdict import Finding, Verdict
from misstep.judges.llm.rubric import Case, Rubric, Window
from misstep.judges.llm.transcript import Entry, cut, defuse
from misstep.models.chat import ContextOverflowError
from misstep.models.tokens import estimate_tokens

T = TypeVar("T")

REPLY_TOKENS_PER_STEP = 80
_CARRIED_SHARE = 0.15
"""Of the free tokens, for each of: the overlap, earlier requests, and earlier findings."""
_ESTIMATE_MARGIN = 1.1
_SPARE_TOKENS = 100
"""For a chat template's own tokens, and the note that goes with a second asking."""
_STEPS_ALWAYS_TRIED = 20
"""However low the cap on a reply, since each further window pays for the policy again."""
_MOST_SHRINKS = 8
_UNKNOWN = sys.maxsize
_SHORTEST_CUT = 200
_LONGEST_FINDING = 300


def mark_read(read: Verdict, window: Window) -> None:
    """`Windows` goes by the steps that have a label."""
    read.step_labels.update(dict.fromkeys(window.steps, 1))
    read.steps.update(dict.fromkeys(window.steps, Finding()))


class Windows:
    """Chooses each window on one run. Sizes are measured on the prompt, so any rubric fits."""

    def __init__(
        self,
        case: Case,
        rubric: Rubric,
        limit: int | None,
        reply_cap: int | None,
        tokens_a_step: int = REPLY_TOKENS_PER_STEP,
    ):
        self._case, self._rubric, self._tokens_a_step = case, rubric, tokens_a_step
        self._limit, self._reply_cap = limit or _UNKNOWN, reply_cap or _UNKNOWN
        most_steps = self._reply_cap // tokens_a_step if tokens_a_step else _UNKNOWN
        self._most_steps = max(most_steps, _STEPS_ALWAYS_TRIED)
        self._refusal, self._shrinks = "", 0
        self._requests = [e for e in case.entries if e.message.role in ("system", "user")]
        # Some agents speak first, so the task may come after a step.
        task = [entry for entry in self._requests if entry.message.role == "user"][:1]
        self._opening = _merged(case.entries[: case.steps[0]], task)

    def after(self, judged: Verdict) -> Window:
        """The largest window that starts at the first step not yet judged."""
        first = len(judged.step_labels)
        whole = Window(self._case.entries, self._case.steps)
        if first == 0 and (self._surely_fits(whole) or self._fits(whole)):
            return whole
        free = self._limit - self._fixed
        if free <= 0:
            raise self._too_small("the rubric, the tools, the policy and the task")
        share = int(free * _CARRIED_SHARE)
        context, findings = self._context(first, share), _findings(judged, share)

        def window(count: int, context: Sequence[Entry] = context) -> Window:
            shown = _merged(context, self._span(first, first + count), self._opening)
            return Window(shown, self._case.steps[first : first + count], findings)

        count = _largest(lambda count: self._fits(window(count)), 1, len(self._case.steps) - first)
        if count:
            return window(count)
        return self._shortened(window(1, self._span(max(first - 1, 0), first)))

    def all(self) -> Iterator[Window]:
        """As they would be if no request were refused and no step were wrong."""
        read = Verdict()
        while len(read.step_labels) < len(self._case.steps):
            yield (window := self.after(read))
            mark_read(read, window)

    def shrink(self, refused: Window, error: ContextOverflowError) -> None:
        """Learn from a window that the service found too long."""
        self._shrinks += 1
        if self._shrinks > _MOST_SHRINKS:
            advice = "even in ever smaller windows; set --context-window"
            raise UnscoredError(f"the run does not fit {advice} ({error})") from error
        need, stated_limit = self._need(refused), error.limit
        self._refusal = f" ({error})"
        if stated_limit and stated_limit < need:
            self._limit = stated_limit
        else:
            # A stated limit means that our count was a little low. With none, it may be far off.
            kept = 0.7 if stated_limit else 0.5
            self._limit = self._fixed + int((need - self._fixed) * kept)

    def _span(self, first: int, stop: int) -> Sequence[Entry]:
        """The steps with these ordinals, each with the messages up to the next step."""
        steps, entries = self._case.steps, self._case.entries
        return entries[steps[first] : steps[stop] if stop < len(steps) else None]

    def _context(self, first: int, share: int) -> list[Entry]:
        """The previous step, and the latest earlier messages and requests that the share buys."""
        if first == 0:
            return []
        entries, previous = self._case.entries, self._span(first - 1, first)
        start = previous[0].position
        earlier = (entries[position] for position in reversed(range(start)))
        overlap = list(_within(earlier, share - sum(map(_size, previous)), _size))
        before = bisect_left(self._requests, start - len(overlap), key=lambda e: e.position)
        requests = (self._requests[number] for number in reversed(range(before)))
        return _merged(previous, overlap, _within(requests, share, _size))

    def _shortened(self, window: Window) -> Window:
        """One step's window with long messages shortened: the overlap's, then the step's own."""
        opening = {entry.position for entry in self._opening}
        own = {entry.position for entry in window.shown if entry.position >= window.steps[0]}
        longest = max(len(entry.body) + len(entry.message.content) for entry in window.shown)
        for spared in (opening | own, opening):

            def capped(most: int, spared: set[int] = spared) -> Window:
                shown = [e if e.position in spared else e.shortened(most) for e in window.shown]
                return window._replace(shown=shown)

            if most := _largest(lambda most: self._fits(capped(most)), _SHORTEST_CUT, longest):
                return capped(most)
        raise self._too_small(f"step {window.steps[0]} beside the tools, the policy and the task")

    def _surely_fits(self, window: Window) -> bool:
        """Most runs do so at a token for each character, which saves counting them."""
        if len(window.steps) > self._most_steps:
            return False
        most = _with_margin(len(self._rubric.request(self._case, window).text))
        return most + self._reply_tokens(window, most) <= self._limit

    def _fits(self, window: Window) -> bool:
        if len(window.steps) > self._most_steps:
            return False
        return self._limit == _UNKNOWN or self._need(window) <= self._limit

    def _need(self, window: Window) -> int:
        """Tokens for the prompt and its reply."""
        prompt = self._prompt_tokens(window)
        return prompt + self._reply_tokens(window, prompt - self._fixed)

    def _reply_tokens(self, window: Window, to_judge: int) -> int:
        # Tokens for reasoning grow with what there is to judge, so they never fill a small window.
        reply = to_judge // 3 + self._tokens_a_step * len(window.steps) + REPLY_TOKENS_PER_STEP
        return min(reply, self._reply_cap)

    @cached_property
    def _fixed(self) -> int:
        """Tokens that every window takes."""
        return self._prompt_tokens(Window(self._opening, ()))

    def _prompt_tokens(self, window: Window) -> int:
        return _with_margin(estimate_tokens(self._rubric.request(self._case, window).text))

    def _too_small(self, what: str) -> WindowTooSmallError:
        return WindowTooSmallError(
            f"a window of about {self._limit:,} tokens has no room for {what}; "
            f"use a model with a larger window{self._refusal}"
        )


def _with_margin(tokens: int) -> int:
    return int(tokens * _ESTIMATE_MARGIN) + _SPARE_TOKENS


def _findings(judged: Verdict, share: int) -> str:
    """The first error, then other origins and then any steps, latest first, as many as fit."""
    labels, findings = judged.step_labels, judged.steps

    def line(step: int) -> str:
        finding = findings[step]
        cause = "" if finding.cause is None else f", caused by step {finding.cause}"
        reason = cut(defuse(" ".join(finding.reason.split())), _LONGEST_FINDING)
        return f"step {step}: {labels[step]}{cause}. {reason}".strip()

    origins = [step for step in labels if labels[step] == -1 and findings[step].cause is None]
    by_worth = dict.fromkeys(chain(origins[:1], reversed(origins), reversed(labels)))
    kept = {*origins[:1], *_within(by_worth, share, lambda step: estimate_tokens(line(step)) + 1)}
    lines = [line(step) for step in sorted(kept)]
    if len(kept) < len(labels):
        lines.append(f"[§findings left out: {len(labels) - len(kept)}]")
    return "\n".join(lines)


def _merged(*groups: Iterable[Entry]) -> list[Entry]:
    by_position = {entry.position: entry for entry in chain(*groups)}
    return [by_position[position] for position in sorted(by_position)]


def _size(entry: Entry) -> int:
    return estimate_tokens(entry.header) + estimate_tokens(entry.body)


def _within(items: Iterable[T], budget: int, size: Callable[[T], int]) -> Iterator[T]:
    for item in items:
        budget -= size(item)
        if budget < 0:
            return
        yield item


def _largest(holds: Callable[[int], bool], low: int, high: int) -> int | None:
    """The largest number that holds. Doubling first keeps the work near the answer's size."""
    if not holds(low):
        return None
    while low < high and holds(doubled := min(2 * low, high)):
        low = doubled
    above = range(low + 1, min(2 * low, high))
    return low + bisect_left(above, True, key=lambda number: not holds(number))
