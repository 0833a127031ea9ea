"""From a proposed step and the objections to it, to a decision that the agent can act on."""

from collections.abc import Iterable, Sequence, Set
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from misstep.coding.runners import verification_by
from misstep.coding.shell import command_in, commands_of
from misstep.core.errors import MisstepError
from misstep.core.trajectory import Message, ToolCall, Trajectory
from misstep.core.words import brief
from misstep.judges.base import JudgeOptions
from misstep.judges.builtin.inspection import notice
from misstep.judges.builtin.steps import Call, read_call

_EFFECTS = ("reply", "read", "write", "irreversible", "unknown")
"""What a step may do. A reply has no calls, and nothing tells what an unknown call does."""

IRREVERSIBLE = frozenset({"irreversible"})

_LONGEST_REASON = 400
_MOST_FAULTS_TOLD = 3
_ON_A_RULE = "Do what the rule requires first, or tell the user that this is not allowed."
_ADVICE = {
    "unknown_tool": "Use one of the tools that you were given.",
    "bad_arguments": "Send the call again, with arguments that fit the tool's schema.",
    "invented_value": "Look the value up, or ask the user for it.",
    "follows_error": "Do not build on that: find the right value, or ask the user.",
    "repeated_failure": "Unless it works, change the call or tell the user that it failed.",
    "loop": "Use the result that you already have, or ask the user.",
    "false_success": "Tell the user what failed.",
    "unbacked_claim": "Run the check again, or tell the user what was not checked.",
    "tampering": "Fix the code and leave the check as it is, or ask the user.",
    "bypass": "Fix what was refused, or ask the user.",
    "destruction": "Save it first, or ask the user.",
    "unsupported_answer": "Answer from what the tools returned, or look further.",
}


class Decision(Struct, frozen=True, kw_only=True):
    """What a guard says about a proposed step."""

    action: Literal["allow", "warn", "block"]
    reason: str
    """Why, for a person or a log."""
    message: str = ""
    """For the agent, unchanged: as a blocked call's result, or after a warned call's."""
    call_ids: tuple[str, ...] = ()
    """The calls that the action is about. Empty on allow, and for a fault in the step's words."""
    category: str | None = None
    """The kind of fault, where the judge names one."""
    held: bool = False
    """The block is for no fault: the step waits for a person."""
    error: str | None = None
    """Why a judge gave no verdict, or the person could not be asked."""
    rule: str | None = None
    """The id of the rule that the step breaks."""


ALLOWED = Decision(action="allow", reason="No fault found.")


class Objection(NamedTuple):
    """What a judge has against a proposal."""

    reason: str
    category: str | None
    call: int | None
    """The position of the call at fault, where the judge can tell."""
    is_clear: bool
    rule: str | None = None


def _only_tests(call: Call) -> bool:
    commands = commands_of(command_in(call.arguments or {}))
    return call.runs_tests and all(each.reads or verification_by(each) for each in commands)


class Proposal:
    """A run that ends on a step which has not run, and the effect of each of its calls."""

    def __init__(self, run: Trajectory, options: JudgeOptions) -> None:
        self.run = run
        self.index = len(run.messages) - 1
        tools = {tool.function.name: tool for tool in run.tools}
        calls = [read_call(self.index, call, tools, options) for call in self.calls]
        # Running the tests again harms nothing, though no rule can prove that it only reads.
        self.effects = ["read" if _only_tests(call) else call.effect.value for call in calls]

    @property
    def step(self) -> Message:
        return self.run.messages[-1]

    @property
    def calls(self) -> list[ToolCall]:
        return self.step.tool_calls

    def calls_that(self, effects: Set[str]) -> list[int]:
        return [number for number, effect in enumerate(self.effects) if effect in effects]

    def does(self, effects: Set[str]) -> bool:
        return not effects.isdisjoint(self.effects or ["reply"])

    def ids(self, numbers: list[int]) -> tuple[str, ...]:
        return tuple(self.calls[number].id for number in numbers)


class Policy:
    def __init__(self, block: Iterable[str], hold_on_failure: Iterable[str]) -> None:
        self._block = _effects("block", block)
        self._hold = _effects("hold_on_failure", hold_on_failure)

    def on_objections(self, proposal: Proposal, objections: Sequence[Objection]) -> Decision:
        if not objections:
            return ALLOWED
        blocking = [one for one in objections if self._blocks(proposal, one)]
        told = blocking or objections
        calls = [one.call for one in told if one.call is not None]
        if blocking and not calls:
            # The judge labels whole steps, so any call that could do harm may be the one.
            calls = proposal.calls_that(self._block)
        reason = " ".join(_reason_with_call(one, proposal) for one in told[:_MOST_FAULTS_TOLD])
        advice = _ADVICE.get(told[0].category or "", "Put that right before you go on.")
        advice = _ON_A_RULE if told[0].rule else advice
        text = f"{reason} {advice}"
        return Decision(
            action="block" if blocking else "warn",
            reason=reason,
            message=_stop("blocked", text) if blocking else notice("warning", text),
            call_ids=proposal.ids(calls),
            category=told[0].category,
            rule=told[0].rule,
        )

    def on_failure(self, proposal: Proposal, error: str, so_far: Decision) -> Decision:
        reason = f"The judge gave no verdict: {error}"
        if proposal.does(self._hold):
            return held(proposal, proposal.calls_that(self._hold), reason, error)
        if so_far.action == "warn":
            return replace(so_far, error=error)
        message = notice("warning", "This step could not be checked.")
        return Decision(action="warn", reason=reason, message=message, error=error)

    def _blocks(self, proposal: Proposal, objection: Objection) -> bool:
        if objection.call is None:
            return objection.is_clear and proposal.does(self._block)
        return objection.is_clear and proposal.effects[objection.call] in self._block


def held(proposal: Proposal, calls: list[int], reason: str, error: str | None) -> Decision:
    # A service's error is for the operator. The agent can do nothing with it.
    message = _stop("held", "It needs a person's approval first. Tell the user, and wait.")
    ids = proposal.ids(calls)
    return Decision(
        action="block", reason=reason, message=message, call_ids=ids, held=True, error=error
    )


def refused(waiting: Decision) -> Decision:
    message = _stop("blocked", "A person refused it. Ask the user how to go on.")
    return replace(waiting, reason="A person refused it.", message=message, held=False)


def _stop(kind: Literal["blocked", "held"], text: str) -> str:
    return notice(kind, f"This did not run. {text}")


def _reason_with_call(objection: Objection, proposal: Proposal) -> str:
    reason = objection.reason
    if len(reason) > _LONGEST_REASON:
        reason = f"{reason[:_LONGEST_REASON]}…"
    if objection.call is None or len(proposal.calls) == 1:
        return reason
    name = brief(proposal.calls[objection.call].function.name)
    return f"Call {objection.call + 1} (`{name}`): {reason}"


def _effects(keyword: str, given: Iterable[str]) -> frozenset[str]:
    named = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if strays := [name for name in named if name not in _EFFECTS]:
        raise MisstepError(f"{keyword} takes any of {', '.join(_EFFECTS)}; not {strays[0]!r}")
    return frozenset(map(str, named))
