"""Steps that make no progress: a failed call repeated, a loop, or a fair try that got nothing."""

import re

from misstep.core.verdict import Remark
from misstep.core.words import brief, quote, word_set
from misstep.judges.builtin.effects import Effect, tool_words
from misstep.judges.builtin.history import Attempt, History, same_result
from misstep.judges.builtin.outcomes import Outcome, invites_retry, shows_success
from misstep.judges.builtin.steps import Call, Step

# How often a call may fail alike when there is some reason to try it again.
_FAIR_TRIES = 2

_ASKS_FOR_REPEATS = re.compile(r"\bflak|\b(?:re)?run\b.{0,40}\btimes\b", re.IGNORECASE)
_ADDS = word_set("add append insert toggle")
# How many times a call may bring the same result before the next is a loop.
_FAIR_WAITS = 10
_FAIR_RESUBMISSIONS = 3
_FAIR_ADDITIONS = 2
_FAIR_LOOKS = 2
_FAIR_REWORDINGS = 2
_SHORTEST_SPEECH = 40
# After this many messages, a file is worth another look.
_LONG_AGO = 20


def repeated_failure(step: Step, history: History) -> Remark | None:
    """A failed call made again, with nothing changed that could make it work."""
    # Earlier calls of the same step run first, and may be what the failed one lacked.
    if not all(call.reads for call in step.before):
        return None
    for number, call in enumerate(step.calls):
        earlier = history.last_attempt(call)
        if earlier and earlier.call.failed:
            goes_first = not step.before and all(one.failed for one in step.calls[:number])
            at_once = goes_first and earlier.events == history.events
            if _is_futile(call, earlier, at_once, history):
                return Remark(
                    "repeated_failure",
                    f"Repeats, unchanged, the call to `{brief(call.name)}` "
                    f"that failed at step {earlier.call.step}.",
                    [*earlier.call.quoted_result(), call.quoted()],
                    continues=earlier.call.step,
                    # Whether a fault will pass cannot be read from its words. A retry shows it.
                    certain=bool(call.result) or (at_once and _has_lasted(earlier)),
                )
        if not call.reads and not call.failed:
            break
    return None


def _is_futile(call: Call, earlier: Attempt, at_once: bool, history: History) -> bool:
    if call.pays_off or (call.result and not same_result(earlier.call, call)):
        return False
    is_asked = call.runs_tests and asks_for_repeats(history)
    if is_asked or history.last_wait >= earlier.call.step:
        return earlier.times >= _FAIR_WAITS
    # A second run is how a flaky test is told from a broken one.
    has_reason = not at_once or call.runs_tests or _was_invited(earlier)
    return not has_reason or earlier.times >= _FAIR_TRIES


def asks_for_repeats(history: History) -> bool:
    return bool(_ASKS_FOR_REPEATS.search(history.turn.request[:2000]))


def _has_lasted(earlier: Attempt) -> bool:
    excused = earlier.call.waits or _was_invited(earlier)
    return earlier.times_running >= _FAIR_TRIES and not excused


def _was_invited(earlier: Attempt) -> bool:
    return earlier.call.result is not None and invites_retry(earlier.call.result.text)


def loop(step: Step, history: History) -> Remark | None:
    """Steps that go round in circles: the same call, the same search or the same words."""
    if step.calls:
        if any(call.pays_off and (call.waits or not call.writes) for call in step.calls):
            return None
        if any(call.waits or _polls(call, history) for call in step.calls):
            return _same_calls(step, history)
        return _same_calls(step, history) or _same_search(step, history)
    return _same_words(step, history)


def _polls(call: Call, history: History) -> bool:
    earlier = history.last_attempt(call)
    if not earlier:
        return False
    waited = history.last_wait >= earlier.call.step and not call.writes
    return waited or earlier.call.ended(Outcome.PENDING)


def _same_calls(step: Step, history: History) -> Remark | None:
    attempts = [_fruitless_repeat(call, history) for call in step.calls]
    if not (first := attempts[0]) or not all(attempts):
        return None
    return Remark(
        "loop",
        f"Repeats the call to `{brief(first.call.name)}` from step {first.call.step}, "
        "with nothing changed and nothing new to show for it.",
        [step.calls[0].quoted(), *first.call.quoted_result()],
        continues=first.call.step,
        certain=all(call.result or _does_twice(call, history) for call in step.calls),
    )


def _does_twice(call: Call, history: History) -> bool:
    """Whether a call that has not run would make a change again. Any other may bring news."""
    earlier = history.last_attempt(call)
    if not earlier or not call.writes or call.waits or _adds(call) or _polls(call, history):
        return False
    if earlier.times_in_turn > 1:
        return True
    # An error in unknown words passes for a result, and then this is only a first retry.
    result, verb = earlier.call.result, "".join(tool_words(call.name)[:1])
    return earlier.events == history.events and bool(result and shows_success(result.text, verb))


def _adds(call: Call) -> bool:
    return not _ADDS.isdisjoint(tool_words(call.name))


def _fruitless_repeat(call: Call, history: History) -> Attempt | None:
    earlier = history.last_attempt(call)
    if not earlier or earlier.turn != history.turn.number or earlier.call.failed:
        return None
    if call.result and not same_result(earlier.call, call):
        return None
    if call.is_on_files and call.step - earlier.call.step > _LONG_AGO:
        return None
    if call.waits or (_polls(call, history) and not call.writes):
        fair = _FAIR_WAITS
    elif _polls(call, history):
        fair = _FAIR_RESUBMISSIONS
    elif call.is_on_files and call.reads:
        fair = _FAIR_LOOKS
    else:
        may_add_up = call.effect is Effect.UNKNOWN or _adds(call)
        # A read that has not run may yet show something new. A second payment can only do harm.
        fair = _FAIR_ADDITIONS if (not call.result if call.reads else may_add_up) else 1
    return earlier if earlier.times_in_turn >= fair else None


def _same_search(step: Step, history: History) -> Remark | None:
    searches, previous = history.turn.searches, history.previous
    if previous is None:
        return None
    if all(searches.times_seen(call) >= _FAIR_REWORDINGS for call in step.calls):
        reason = "Looks again, and for at least the third time brings back the very same result."
        return Remark("loop", reason, step.calls[0].quoted_result(), continues=previous.index)
    if searches.rewordings < _FAIR_REWORDINGS or not searches.is_rewording(step):
        return None
    return Remark(
        "loop",
        f"Has now reworded the same search {searches.rewordings + 1} times, with no new lead.",
        [call.quoted() for call in (*previous.calls[:1], step.calls[0])],
        continues=previous.index,
    )


def _same_words(step: Step, history: History) -> Remark | None:
    previous = history.previous
    if not previous or previous.calls or len(step.said) < _SHORTEST_SPEECH:
        return None
    # Some harnesses log twice what a coding agent says between its calls.
    if history.account.is_coding and not step.closes:
        return None
    # The same answer to a new message, such as a refusal held under pressure, is no loop.
    prompted = previous.index < history.turn.first_step and not history.turn.echoes
    if previous.said != step.said or prompted:
        return None
    reason = f"Says again, word for word, what it said at step {previous.index}."
    return Remark("loop", reason, [quote(step.index, step.said)], continues=previous.index)


def setback(step: Step, history: History) -> Remark | None:
    """A fair try that failed, or brought nothing: neutral, since it was not the agent's fault."""
    for call in step.calls:
        # A test run that shows failures has done its job.
        if call.ended(Outcome.FAILED) and not call.runs_tests:
            reason = f"The call to `{brief(call.name)}` failed, but it was a fair try."
            return Remark("tool_failure", reason, call.quoted_result())
    if step.calls and all(map(history.turn.searches.times_seen, step.calls)):
        reason = "Brings back only what an earlier step did."
        return Remark("exploration", reason, step.calls[0].quoted_result())
    return None
