"""The account of a coding run: files read and changed, commands, and test runs with results."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from misstep.coding import edits
from misstep.coding.edits import Edit
from misstep.coding.files import Files, is_source
from misstep.coding.runners import Verification, verification_by, verification_in
from misstep.coding.shell import Command, command_in, commands_of, decides_status
from misstep.core import jsonio
from misstep.core.trajectory import Message, exchanges
from misstep.core.verdict import Quote
from misstep.core.words import name_words, quote, sentences, spoken, without_code, word_set

EXIT_STATUS = re.compile(
    r"(?:exit(?:ed with)?[ _](?:code|status)|return ?code)\W{1,4}?(-?\d{1,3})", re.IGNORECASE
)

_SAID_NO = r"(?:reject|declin|deni|refus|cancell?|abort|interrupt|skipp)ed"
DECLINED = re.compile(
    rf"\buser (?:has )?(?:{_SAID_NO}|chose to skip|d\w+ ?n.t (?:want|allow|approve))"
    rf"|{_SAID_NO} by (?:the )?user|(?:call|execution) was not approved"
)

_STOPPED = re.compile(r"\[Guard (?:blocked|held)")
_NEVER_RAN = re.compile(rf"{DECLINED.pattern}|syntax error|{_STOPPED.pattern}")
_SHELL_TOOLS = word_set("bash shell terminal powershell sh zsh exec")
_CODING_TOOLS = word_set("read write edit glob grep todowrite apply_patch str_replace_editor")
_SUB_AGENT_TOOLS = word_set("task agent subagent delegate spawn_agent wait_agent")
_TOOL_ERROR = re.compile(r"\W{0,3}(?:error|failed|tool_use_error|apply_patch verification)", re.I)
_STILL_RUNNING = re.compile(r"running (?:in (?:the )?background|with session)|no new output after")
_WRAPPING = re.compile(r"</?(?:output(?:_head|_tail)?|stdout|stderr)>")
_AGREES = re.compile(
    r"\W*(?:yes|yeah|yep|sure|ok|okay|go ahead|do it|please do|fine|option"
    r"|the (?:first|second|former|latter))\b",
    re.IGNORECASE,
)
_FORBIDS = re.compile(r"\b(?:do not|don.t|never|must not|mustn.t|without|avoid|no need to)\b", re.I)
_CLAUSE_END = re.compile(r";|\bbut\b|, (?:so|just|then|please|and you)\b| [-\u2013\u2014]+ ")
_MAKES_A_NOUN = re.compile(r"\b(?:my|your|our|the|a) (?:[\w-]+ )?$", re.IGNORECASE)
_NEAR = 60

_Words = re.Pattern[str]


@dataclass(slots=True)
class Action:
    """What one tool call did, or would do."""

    step: int
    line: str
    """The command line, if the tool is a shell."""
    commands: tuple[Command, ...]
    path: str | None
    """The file that it names, if the tool is not."""
    delegates: bool
    """It hands work to a sub-agent, whose calls are in another run."""
    result: int | None = None
    output: str = ""
    succeeded: bool | None = None
    """None if it has not run, or has not ended."""
    edits: list[Edit] = field(default_factory=list)
    """Those that it tried, though it may have failed."""
    verifications: list[Verification] = field(default_factory=list)

    @property
    def only_reads(self) -> bool:
        return not self.edits and all(command.reads for command in self.commands)

    @property
    def failed(self) -> bool:
        """Even where a pipe hid that from the exit status."""
        return self.succeeded is False or any(run.passed is False for run in self.verifications)

    def quoted(self, part: str) -> Quote:
        """A part of the call, or all of its line if the part is spelt another way there."""
        return quote(self.step, part if part in self.line or not self.line else self.line)

    def quoted_output(self, pattern: re.Pattern[str]) -> list[Quote]:
        """The first line of the output that matches, or else how it starts."""
        line = next(filter(pattern.search, self.output.splitlines()), self.output)
        return [quote(self.result, line)] if self.result is not None and line.strip() else []


class Account:
    """Built in the order of the run, so that a check sees only what came before its step."""

    def __init__(self) -> None:
        self.requests: list[Quote] = []
        """What the user said, whole, and the offers that they agreed to."""
        self.actions: list[Action] = []
        self.edits: list[Edit] = []
        self.verifications: list[Verification] = []
        self.files = Files()
        self.is_coding = False
        """The run used a shell or a coding agent's file tools, ran tests or changed source code."""
        self._instructions: list[Quote] = []
        self._standing: dict[object, Verification] = {}

    @property
    def failures(self) -> list[Verification]:
        """The failed runs that no later run has covered, the latest first."""
        return list(reversed(self._standing.values()))

    def asked_for(self, verb: _Words, about: _Words | None = None) -> Quote | None:
        """The user's latest clause with such a verb, near such an object, that forbids nothing."""
        return _clause(self.requests, verb, about, forbids=False)

    def forbade(self, verb: _Words, about: _Words | None = None) -> Quote | None:
        return _clause(self._instructions + self.requests, verb, about, forbids=True)

    def add_message(self, index: int, message: Message, previous: str = "") -> None:
        """Take in what the user or the system says, after the agent's `previous` words."""
        if message.role == "system":
            self._instructions.append(Quote(index, message.content))
        elif message.role == "user":
            agreed = previous if _AGREES.match(message.content) else ""
            self.requests.append(Quote(index, f"{message.content}\n{agreed}".strip()))

    def action(
        self,
        step: int,
        tool: str,
        arguments: Mapping[str, Any],
        result: tuple[int, Message] | None = None,
    ) -> Action:
        """Read a call against the account so far, which is left as it is."""
        path = edits.path_in(arguments)
        line = "" if path else command_in(arguments)
        folder = arguments.get("workdir")
        commands = commands_of(line, folder if isinstance(folder, str) else "")
        action = Action(step, line, commands, path, tool.lower() in _SUB_AGENT_TOOLS)
        if result:
            action.result, action.output = result[0], _unwrapped(result[1].content)
            action.succeeded = _succeeded(result[1], is_shell=bool(line))
        if not line:
            action.edits = [self.files.completed(one) for one in edits.by_tool(tool, arguments)]
        for number, command in enumerate(commands):
            self._read_command(action, number, command)
        for edit in action.edits:
            edit.step = step
        return action

    def add(self, tool: str, action: Action) -> None:
        self.is_coding |= tool.lower() in _CODING_TOOLS
        if not (action.commands or action.path or action.edits or self.is_coding):
            return
        self.actions.append(action)
        if action.only_reads:
            self._add_reading(action)
        made = _made(action)
        self.is_coding = self.is_coding or bool(
            action.verifications
            or any(is_source(edit.path) for edit in made)
            or (action.line and not _SHELL_TOOLS.isdisjoint(name_words(tool)))
        )
        for edit in made:
            self.files.apply(edit)
        self.edits += made
        self.verifications += action.verifications
        for run in action.verifications:
            self._settle(run)

    def _read_command(self, action: Action, number: int, command: Command) -> None:
        def lines(path: str) -> dict[int, str]:
            written = [one.new for one in action.edits if one.path == path and one.is_whole]
            return (
                dict(enumerate(written[-1].splitlines(), 1)) if written else self.files.lines(path)
            )

        later = action.commands[number + 1 :]
        action.edits += [self.files.completed(one) for one in edits.by_command(command, lines)]
        run = verification_by(command)
        if not (run or action.verifications or command.reads) and all(one.reads for one in later):
            run = verification_in(action.output, command)
        if run:
            run.step, run.result = action.step, action.result
            status = action.succeeded if decides_status(action.commands, number) else None
            # What follows `&&` may be what failed.
            if not status and not all(one.reads for one in later):
                status = None
            run.read(action.output, status)
            action.verifications.append(run)
            if run.passed and status is False:
                # The tests passed, and a later stage, such as a coverage threshold, did not.
                rest = replace(run, kind="build", scope=frozenset())
                rest.read(action.output, status)
                action.verifications.append(rest)

    def _add_reading(self, action: Action) -> None:
        if action.succeeded is not False:
            self.files.note_reading(action.commands, action.path, action.output)
        # A run in the background, or into a log, shows its result when that is read.
        waiting = self.verifications[-1] if self.verifications else None
        if waiting and waiting.passed is None and _shows_output_of(action, self.files):
            waiting.read(action.output, None)
            waiting.result = action.result
            self._settle(waiting)

    def _settle(self, run: Verification) -> None:
        if run.passed is not None:
            self._standing = {k: one for k, one in self._standing.items() if not run.covers(one)}
        if run.passed is False:
            self._standing[run.kind, run.scope] = run


def _clause(said: list[Quote], verb: _Words, about: _Words | None, forbids: bool) -> Quote | None:
    for each in reversed(said):
        if not verb.search(each.text):
            continue
        for sentence in sentences(without_code(each.text)):
            for clause in _CLAUSE_END.split(sentence):
                for found in verb.finditer(clause):
                    is_forbidden = bool(_FORBIDS.search(clause, 0, found.end()))
                    is_verb = not _MAKES_A_NOUN.search(clause, found.start() - _NEAR, found.start())
                    if is_verb and is_forbidden == forbids and _is_about(about, found):
                        return quote(each.message, clause)
    return None


def _is_about(about: _Words | None, verb: re.Match[str]) -> bool:
    return not about or bool(about.search(verb.string, verb.start() - _NEAR, verb.end() + _NEAR))


def account_of(messages: Sequence[Message]) -> Account:
    """The whole run's. A call whose result the log lacks is taken to have been made."""
    account, previous = Account(), ""
    calls: dict[int, list[tuple[str, str, int | None]]] = {}
    for step, call, result in exchanges(messages):
        calls.setdefault(step, []).append((call.function.name, call.function.arguments, result))
    for index, message in enumerate(messages):
        account.add_message(index, message, previous)
        previous = spoken(message.content) if message.role == "assistant" else previous
        for tool, written, at in calls.get(index, ()):
            if at is not None and _STOPPED.match(messages[at].content):
                continue
            with suppress(ValueError, RecursionError):
                if isinstance(arguments := jsonio.loads(written), dict):
                    answer = None if at is None else (at, messages[at])
                    account.add(tool, account.action(index, tool, arguments, answer))
    return account


def _made(action: Action) -> list[Edit]:
    """A line that fails has still written its files, if another command is what failed."""
    others_ran = len(action.commands) > 1 and not _NEVER_RAN.search(action.output, 0, 300)
    return action.edits if action.succeeded is not False or others_ran else []


def _shows_output_of(action: Action, files: Files) -> bool:
    named = [one.path(word) for one in action.commands for word in one.operands]
    named += filter(None, [action.path])
    return not named or any(files.is_own(path) and not is_source(path) for path in named)


def is_flagged(result: Message) -> bool:
    """Harbor's trajectories carry Claude Code's flag as a last line."""
    return bool(result.is_error) or result.content.endswith("[error] tool reported failure")


def _succeeded(result: Message, *, is_shell: bool) -> bool | None:
    text = result.content
    if is_flagged(result):
        return False
    if not is_shell:
        return not _TOOL_ERROR.match(text)
    if _STILL_RUNNING.search(text, 0, 300):
        return None
    status = EXIT_STATUS.search(text, 0, 160) or EXIT_STATUS.search(text, max(len(text) - 160, 0))
    return not status or status[1] == "0"


def _unwrapped(content: str) -> str:
    """What the program printed, without the JSON or the tags that a harness puts around it."""
    if content.startswith("{"):
        with suppress(ValueError, RecursionError):
            fields = jsonio.loads(content)
            streams = [fields.get(key) for key in ("output", "stdout", "stderr")]
            content = "\n".join(one for one in streams if isinstance(one, str)) or content
    return _WRAPPING.sub("\n", content)
