"""Which results are paired with their calls by nothing but their order."""

from collections import Counter
from collections.abc import Callable
from itertools import groupby
from operator import attrgetter

from misstep.core.trajectory import Message, exchanges


def flag_guesses(
    messages: list[Message], in_order: Callable[[int], bool] = lambda _: False
) -> None:
    """Set `guessed` on each result that could as well answer another call of its step.

    `in_order` says, by its position, whether a result's format promises the order of the calls.
    """
    if not any(len(message.tool_calls) > 1 for message in messages):
        return
    for step, group in groupby(exchanges(messages), attrgetter("step")):
        uses = Counter(call.id for call in messages[step].tool_calls)
        unsure = [
            (call.function, at)
            for _, call, at in group
            if at is None or uses[call.id] > 1 or messages[at].tool_call_id != call.id
        ]
        for function, at in unsure:
            if at is not None and not in_order(at):
                result = messages[at]
                rivals = (other for other, _ in unsure if other != function)
                if any(result.name in (None, other.name) for other in rivals):
                    result.guessed = True
