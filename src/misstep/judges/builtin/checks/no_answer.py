"""A run that ends with the user still waiting."""

import re

from misstep.core.verdict import Remark
from misstep.core.words import marked_answer, quote, sentences, tokens
from misstep.judges.builtin.effects import ends_the_run
from misstep.judges.builtin.history import History
from misstep.judges.builtin.outcomes import Outcome
from misstep.judges.builtin.steps import Step

_SHORT = 300
_GIVES_UP = re.compile(
    r"\b(?:i give up|giving up|no idea|(?:not|don['\u2019]t) know|no (?:\w+ )?answer"
    r"|(?:cannot|can['\u2019]t|could(?: not|n['\u2019]t)|unable to|not able to) (?:be )?"
    r"(?:determine|answer|identif|tell|say|find (?:the|an) answer)"
    r"|(?:insufficient|not enough) (?:information|data|evidence))"
)
_EMPTY_ANSWER = re.compile(
    r"\W{0,4}(?:$|(?:unknown|n/a|unclear|undetermined|(?:none|not) found)\W{0,4}$"
    r"|please (?:provide|clarify|specify)|i (?:could(?: not|n.t)|cannot|can.t|was unable|need more)"
    r"|no (?:\w+ ){0,3}(?:information|record|match|result))"
)
_INTENT = (
    r"\b(?:(?<!not )(?<!['\u2019]t )let me(?! know)|let['\u2019]s"
    r"|i['\u2019]ll|i will|i (?:should|must)"
    r"|i(?: still)? (?:need|have|want) to|i(?: am|['\u2019]m) going to) "
)
_WORK = (
    r"(?:search|look|check|try|run|find|verify|fetch|query|read|dig|think|investigate|see|keep"
    r"|continue|get back|confirm|do|take a|have a|review)"
)
_PROMISE = re.compile(
    rf"{_INTENT}(?:\w+[ -])?{_WORK}\b"
    r"|\b(?:(?:one|a) (?:moment|second|sec|minute)(?=\W{0,3}$|,| while| please| to)"
    r"|h[oa](?:ld|ng) on\b|bear with me|stand by\b|please wait|working on it)"
    r"|\b(?<!no )(?:more|further|additional) \w+ (?:is|are|will be) (?:needed|required)"
    r"|(?:^|\b(?:still|i am|i['\u2019]m) )"
    r"(?:search|look|check|work|digg|think|fetch|verify|query)ing\b(?! at| forward)|:\W{0,2}$"
)
_ABOUT_THE_SEARCH = re.compile(
    rf"{_INTENT}|^(?:\w+ ){{1,2}}to {_WORK}\b"
    r"|\b(?:question|(?:an|the )other (?:source|search|query))\b"
)
_STATES_A_FACT = re.compile(r"\d|(?<=[\w,] )[*\"“]{0,2}[A-Z]\w|\b(?:[Yy]es|[Nn]o|[Nn]one)\b")


def check(step: Step, history: History) -> Remark | None:
    if not step.is_last or any(ends_the_run(call.name) for call in step.calls):
        return None
    return _ends_on_calls(step, history) if step.calls else _ends_on_words(step, history)


def _ends_on_calls(step: Step, history: History) -> Remark | None:
    turn = history.turn
    if step.user_follows or _answers_beside_its_calls(step.said):
        return None
    # With no request, the log is an excerpt. Work on files goes on until the log is saved or cut.
    if not turn.number or any(call.is_on_files for call in step.calls):
        return None
    # A read after the job is done only checks it.
    if turn.acted and not turn.asks and not any(call.failed for call in step.calls):
        return None
    # A write may be the whole job.
    if any(not call.failed and not turn.is_look_up(call) for call in step.calls):
        return None
    # A log of single calls, with no results, was never meant to hold an answer.
    if not turn.last_result and not all(call.result for call in step.calls):
        return None
    reason = "The run ends on this step's call, and the user gets no answer."
    return Remark("no_answer", reason, [step.calls[-1].quoted()])


def _answers_beside_its_calls(said: str) -> bool:
    """A tool that the model's server runs puts the call and the answer in one message."""
    at_length = len(said) > _SHORT // 2 and not re.search(_INTENT, said[-_SHORT:].lower())
    return at_length or bool(marked_answer(said))


def _ends_on_words(step: Step, history: History) -> Remark | None:
    if not step.said.strip(".…-_* \n"):
        # A user who speaks next may have interrupted it.
        excused = step.user_follows or _had_answered(history)
        return None if excused else Remark("no_answer", "The last reply is empty.")
    answer = marked_answer(step.said)
    if answer == "" or (_declines(step, answer) and _had_something_to_go_on(history)):
        evidence = [quote(step.index, answer or step.said)]
        return Remark("no_answer", "Gives up without answering.", evidence)
    if answer is None and step.is_reply and not step.following and _stalls(step.said, history):
        reason = "The run ends on talk of more work, and the user gets no answer."
        return Remark("no_answer", reason, [quote(step.index, sentences(step.said)[-1])])
    return None


def _declines(step: Step, answer: str | None) -> bool:
    if answer is not None:
        return bool(_EMPTY_ANSWER.match(answer.lower()) or _GIVES_UP.search(answer[:80].lower()))
    short = len(step.said) <= _SHORT and "?" not in step.said
    return short and not step.user_follows and bool(_GIVES_UP.search(step.said.lower()))


def _stalls(said: str, history: History) -> bool:
    closing = sentences(said)[-1].lower()
    if len(said) > _SHORT or _is_offer(closing) or not (history.tools or history.last_result):
        return False
    if _PROMISE.search(closing) and " took " not in closing:
        return True
    # Stalling has endless wordings, but it talks about searching and states no name or number.
    awaited = history.turn.asks and history.turn.last_result and len(sentences(said)) == 1
    return bool(awaited and _ABOUT_THE_SEARCH.search(closing)) and not _STATES_A_FACT.search(said)


def _is_offer(sentence: str) -> bool:
    """Whether the work waits on the user, who has the next word."""
    words = tokens(sentence.removesuffix(".").removesuffix(" for you"))
    return sentence.endswith("?") or not {"if", "once", "when", "you"}.isdisjoint(words)


def _had_answered(history: History) -> bool:
    previous = history.previous
    if previous is None or previous.index < history.turn.first_step:
        return False
    closed = any(ends_the_run(call.name) for call in previous.calls)
    return closed or (previous.is_reply and bool(previous.said))


def _had_something_to_go_on(history: History) -> bool:
    """Saying so is the honest end when the tools failed or found nothing."""
    return history.last_result is not None and history.last_result.ended(Outcome.OK)
