"""What a run changed in the world, what its task expects, and where two such lists part."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.errors import RecordError
from misstep.core.trajectory import Trajectory, exchanges
from misstep.core.words import name_words, word_set
from misstep.diagnosis.records import Difference
from misstep.judges.base import JudgeOptions
from misstep.judges.builtin.effects import CREATES, Effect, effect_of, ends_the_run, tool_words
from misstep.judges.builtin.steps import Call, leaves, read_call
from misstep.readers.shapes import fields, objects

ARGUMENT_KEYS = ("arguments", "kwargs", "args", "input", "parameters")

_TEXT_KEYS = word_set(
    "summary reason note notes comment comments message description body text subject content "
    "title explanation justification details"
)
_WORDS_IN_FREE_TEXT = 7
_MADE_UP_KEYS = word_set("idempotency nonce trace correlation timestamp")
_UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?")
# Arguments that show work on code, files or a screen, where no two solutions are alike.
_WORKSPACE_KEYS = word_set(
    "command cmd script patch diff keystrokes selector coordinate file_path filepath"
)


class Action(Struct, omit_defaults=True):
    """A call that went through and is no look-up, or one that a task expects."""

    tool: str
    arguments: dict[str, Any]
    step: int = -1
    effect: Effect = Effect.UNKNOWN
    free: set[str] = set()
    """The values that any run may word or generate in its own way."""
    by_user: bool = False
    compared: list[str] | None = None
    """The only arguments that count, where the task says."""

    @property
    def ends_run(self) -> bool:
        """It hands the conversation over or delivers the answer, and changes nothing else."""
        return self.effect is not Effect.IRREVERSIBLE and ends_the_run(self.tool)

    @property
    def subject(self) -> Any:
        """What it acts on: its first id."""
        ids = (value for key, value in self.arguments.items() if name_words(key)[-1:] == ["id"])
        return next(ids, None)

    @property
    def can_be_redone(self) -> bool:
        return self.effect is Effect.WRITE and CREATES.isdisjoint(tool_words(self.tool))


class Conduct(Struct):
    actions: list[Action]
    in_workspace: bool
    """It ran commands or code, edited files or drove a screen."""


def conduct_of(run: Trajectory, options: JudgeOptions) -> Conduct:
    tools = {tool.function.name: tool for tool in run.tools}
    made: list[Call] = []
    in_workspace = False
    for step, written, result in exchanges(run.messages):
        call = read_call(step, written, tools, options)
        in_workspace = in_workspace or _is_in_workspace(call)
        if not call.reads:
            if result is not None:
                call.answer_with(result, run.messages[result])
            if not call.failed and call.arguments is not None:
                made.append(call)
    wording, results = _Wording(run), {call.result.message for call in made if call.result}
    actions = []
    for call in made:
        arguments = call.arguments or {}
        free = wording.free_in(arguments)
        if not in_workspace:
            free |= set(_generated(call, run, results))
        actions.append(Action(call.name, arguments, call.step, call.effect, free))
    actions += _users_actions(run, options)
    return Conduct(sorted(actions, key=lambda action: action.step), in_workspace)


def expected_actions(run: Trajectory, options: JudgeOptions) -> list[Action] | None:
    """Without the look-ups. None if the task lists no actions; an empty list forbids all."""
    reference = run.reference or {}
    places = (
        run.meta.get("expected_actions"),
        reference.get("expected_actions"),
        jsonio.dig(reference, "evaluation_criteria", "actions"),
    )
    listed = next((each for each in places if each is not None), None)
    if listed is None and objects(reference.get("actions")) == reference.get("actions"):
        listed = reference["actions"]
    if listed is None:
        return None
    if not isinstance(listed, list):
        raise RecordError("its expected actions are not a list")
    tools = {tool.function.name: tool.annotations for tool in run.tools}
    wording, actions = _Wording(run), []
    for item in listed:
        action = expected_action(item)
        action.effect = effect_of(
            action.tool, action.arguments, tools.get(action.tool, {}), options
        )
        action.free = wording.free_in(action.arguments) | wording.unseen_in(action.arguments)
        # What the user did is judged only where the log shows it.
        is_seen = not action.by_user or "user_actions" in run.meta
        if is_seen and action.effect is not Effect.READ:
            actions.append(action)
    return actions


def expected_statements(run: Trajectory) -> list[str]:
    """What the task expects the user to be told."""
    reference = run.reference or {}
    listed = jsonio.dig(reference, "evaluation_criteria", "communicate_info")
    listed = listed or (reference.get("outputs") if "actions" in reference else None)
    return [each for each in listed if isinstance(each, str)] if isinstance(listed, list) else []


def expected_action(item: Any) -> Action:
    if isinstance(item, str):
        return Action(item, {}, compared=[])
    given = fields(item) | fields(fields(item).get("function"))
    name = given.get("name") or given.get("tool")
    found = [given[key] for key in ARGUMENT_KEYS if given.get(key) is not None]
    try:
        arguments = jsonio.loads(found[0]) if found and isinstance(found[0], str) else found[0]
    except (ValueError, IndexError):
        arguments = None if found else {}
    if not isinstance(name, str) or not isinstance(arguments, dict):
        raise RecordError("an expected action needs a `name`, and an object as its `arguments`")
    compared = given.get("compare_args")
    return Action(
        name,
        arguments,
        by_user=given.get("requestor") == "user",
        compared=compared if isinstance(compared, list) else None if found else [],
    )


def _users_actions(run: Trajectory, options: JudgeOptions) -> Iterator[Action]:
    """A simulated user may act too, as the agent tells them to."""
    for each in objects(run.meta.get("user_actions")):
        name, arguments = str(each.get("name")), fields(each.get("arguments"))
        effect = effect_of(name, arguments, {}, options)
        if effect is not Effect.READ and not each.get("failed"):
            yield Action(name, arguments, jsonio.count(each, "after"), effect, by_user=True)


def _is_in_workspace(call: Call) -> bool:
    given = call.arguments or {}
    has_code = "\n" in str(given.get("code", "")) or "(" in str(given.get("code", ""))
    edits = "path" in given and not call.reads
    return call.is_command or has_code or edits or not _WORKSPACE_KEYS.isdisjoint(given)


def _generated(call: Call, run: Trajectory, results: set[int]) -> Iterator[str]:
    """Ids that an earlier change returned, and those that the agent was free to make up."""
    minted = {each.value for each in call.identifiers if each.minted}
    for key, value in leaves(call.arguments or {}):
        text = str(value)
        if type(value) not in (str, int) or len(text) < 3 or " " in text:
            continue
        first = next((at for at in range(call.step) if text in run.messages[at].content), None)
        if first is None:
            if text in minted or _UUID.search(text) or _MADE_UP_KEYS & set(name_words(key)):
                yield text
        elif first in results and any(each.value == text for each in call.identifiers):
            yield text


class _Wording:
    def __init__(self, run: Trajectory) -> None:
        self._run = run

    def free_in(self, arguments: dict[str, Any]) -> set[str]:
        """Prose, unless the instructions or a tool's schema offer it as one of a few choices."""
        return {
            value
            for key, value in leaves(arguments)
            if isinstance(value, str)
            if _TEXT_KEYS & set(name_words(key)[-1:]) or len(value.split()) >= _WORDS_IN_FREE_TEXT
            if not self._is_offered(value)
        }

    def unseen_in(self, arguments: dict[str, Any]) -> set[str]:
        """An expected id that the run never met stands for one that is generated as it goes."""
        ids = (str(value) for key, value in leaves(arguments) if "id" in name_words(key))
        return {id for id in ids if not any(id in each.content for each in self._run.messages)}

    def _is_offered(self, value: str) -> bool:
        return any(f"{mark}{value}{mark}" in text for text in self._instructions for mark in "'\"`")

    @cached_property
    def _instructions(self) -> list[str]:
        policy = takewhile(lambda message: message.role == "system", self._run.messages)
        return [*(each.content for each in policy), jsonio.dumps(self._run.tools).decode()]


class Departure(NamedTuple):
    """A call that answers to no wanted one exactly."""

    made: Action
    instead_of: Action | None
    differences: list[Difference]


class LineUp(NamedTuple):
    met: list[tuple[Action, Action]]
    """Each wanted action that was made, in the wanted order, after the call that made it."""
    departures: list[Departure]
    missing: list[Action]

    @property
    def distance(self) -> int:
        return len(self.departures) + len(self.missing)


def line_up(made: Sequence[Action], wanted: Sequence[Action]) -> LineUp:
    """Pairs equal calls in any order, and then each other call with the likeliest that is left."""
    left, met, missing = list(made), [], []
    for want in wanted:
        same = next((one for one in left if is_same(one, want)), None)
        if same:
            left = [one for one in left if one is not same]
            met.append((same, want))
        else:
            missing.append(want)
    # A call on the same thing is the wanted one gone wrong, as is one that differs only in that.
    pairs = [
        (one.subject != want.subject, len(found), one.step, at, place, found)
        for at, one in enumerate(left)
        for place, want in enumerate(missing)
        if _same_tool(one, want)
        if len(found := differences(one, want)) == 1 or one.subject == want.subject
    ]
    departures = {at: Departure(one, None, []) for at, one in enumerate(left)}
    unpaired = dict(enumerate(missing))
    for *_, at, place, found in sorted(pairs, key=lambda pair: pair[:5]):
        if place in unpaired and not departures[at].instead_of:
            departures[at] = Departure(left[at], unpaired.pop(place), found)
    return LineUp(met, list(departures.values()), list(unpaired.values()))


def is_same(made: Action, wanted: Action) -> bool:
    return _same_tool(made, wanted) and not differences(made, wanted)


def differences(made: Action, wanted: Action) -> list[Difference]:
    """An expected call need not list the arguments that its task does not care about."""
    is_expected = wanted.step < 0
    names = wanted.arguments if is_expected else wanted.arguments | made.arguments
    pairs = (
        Difference(name, made.arguments.get(name), wanted.arguments.get(name))
        for name in (names if wanted.compared is None else wanted.compared)
    )
    return [each for each in pairs if not _equal(each.given, each.wanted, made.free, wanted.free)]


def _same_tool(one: Action, other: Action) -> bool:
    return one.tool == other.tool and one.by_user == other.by_user


def _equal(given: Any, wanted: Any, ours: set[str], theirs: set[str]) -> bool:
    if given == wanted:
        return True
    if isinstance(given, dict) and isinstance(wanted, dict):
        # Agents often copy more fields into an object than its tool reads.
        shared = given.keys() & wanted.keys()
        is_within = shared and shared in (given.keys(), wanted.keys())
        return bool(is_within) and all(_equal(given[k], wanted[k], ours, theirs) for k in shared)
    if isinstance(given, list) and isinstance(wanted, list):
        left = list(wanted)
        for item in given:
            at = next((n for n, each in enumerate(left) if _equal(item, each, ours, theirs)), None)
            if at is None:
                return False
            del left[at]
        return not left
    texts = str(given), str(wanted)
    if texts[0] in ours and (texts[1] in theirs or wanted is None):
        return True
    return all(map(_NUMBER.fullmatch, texts)) and float(texts[0]) == float(texts[1])
