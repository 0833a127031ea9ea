"""Keeping secrets out of what is sent to a model or put in a report.

Nothing is masked for its randomness alone, so that order numbers and commit ids stay.
"""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.trajectory import FunctionCall, FunctionDefinition, Message, Tool, Trajectory
from misstep.core.verdict import Finding, Quote, Verdict
from misstep.masking.patterns import may_hold_secret
from misstep.masking.texts import TextMasker, digest, local_key, shares_piece_with, strings_in

_ROLLOUT_DIGEST = re.compile(r":[0-9a-f]{10}$")

Record = TypeVar("Record", Trajectory, Verdict)

Masking = bool | Sequence[str]
"""Off, on, or on with the user's own patterns as well."""


class Masker:
    """What holds no secret is handed back as it is, after one quick pass."""

    def __init__(self, masking: Masking = True) -> None:
        self.is_on = masking is not False
        self._own = [] if isinstance(masking, bool) else list(map(_compiled, sorted(set(masking))))

    @property
    def recorded(self) -> bool | list[str]:
        """The setting, safe to store: a pattern may be the secret itself."""
        return [digest(own.pattern, local_key())[:16] for own in self._own] or self.is_on

    def text(self, text: str) -> str:
        texts = self._texts_of(text)
        return texts.text(text) if texts else text

    def run(self, run: Trajectory) -> Trajectory:
        """Its ids stay, since verdicts and labels are joined by them."""
        texts = self._texts_of(run)
        return _masked_run(run, texts) if texts else run

    def verdict(self, verdict: Verdict, run: Trajectory) -> Verdict:
        """`run` is as it was logged: only there can a piece of a secret be seen for what it is."""
        if not (verdict.steps or verdict.error or verdict.final_reason or verdict.rules):
            return verdict
        texts = self._texts_of(run, verdict)
        return _masked_verdict(verdict, texts) if texts else verdict

    def finding(self, finding: Finding, messages: Sequence[Message]) -> Finding:
        """Quicker than `verdict` on a long run: it scans only what has a part in the finding."""
        quoted = {each.message for each in finding.evidence}
        shares = shares_piece_with([finding.reason, *(each.text for each in finding.evidence)])
        related = [
            message
            for index, message in enumerate(messages)
            if index in quoted or any(map(shares, strings_in(msgspec.to_builtins(message))))
        ]
        return self.verdict(Verdict(steps={0: finding}), Trajectory(messages=related)).steps[0]

    def pair(self, run: Trajectory, verdict: Verdict) -> tuple[Trajectory, Verdict]:
        """Both as a report shows them, ids included."""
        if not (texts := self._texts_of(run, verdict)):
            return run, verdict
        shown = replace(_masked_run(run, texts), **_fields(run, ("dataset", "source"), texts))
        said = _masked_verdict(verdict, texts)
        return self._with_ids_masked(shown, texts), self._with_ids_masked(said, texts)

    def _with_ids_masked(self, record: Record, texts: TextMasker) -> Record:
        """A rollout's id ends in a digest, which is no password even after `reset-password:`."""
        ids = {}
        for name in ("record_id", "task_id", "parent_id"):
            if id := getattr(record, name, None):
                stem = id if self._own else _ROLLOUT_DIGEST.sub("", id)
                ids[name] = texts.text(stem) + id[len(stem) :]
        return replace(record, **ids)

    def _texts_of(self, *parts: object) -> TextMasker | None:
        if not self.is_on:
            return None
        if not self._own and not may_hold_secret(jsonio.dumps(parts)):
            return None
        # As JSON too, where a value stands beside the name that gives it away.
        data = [
            (each.tools, each.reference, each.meta)
            for each in parts
            if isinstance(each, Trajectory)
        ]
        strings = [*strings_in(msgspec.to_builtins(parts)), jsonio.dumps(data).decode()]
        texts = TextMasker(self._own, strings)
        return texts if self._own or texts.has_secrets else None


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        # The pattern is not repeated: it may be a secret.
        raise MisstepError(f"--mask takes a regular expression: {error}") from None


def _fields(record: object, names: Sequence[str], texts: TextMasker) -> dict[str, Any]:
    return {name: texts.text(text) for name in names if (text := getattr(record, name))}


def _masked_run(run: Trajectory, texts: TextMasker) -> Trajectory:
    return replace(
        run,
        messages=[_masked_message(message, texts) for message in run.messages],
        tools=[_masked_tool(tool, texts) for tool in run.tools],
        reference=texts.data(run.reference),
        meta=texts.data(run.meta),
    )


def _masked_message(message: Message, texts: TextMasker) -> Message:
    calls = [
        replace(
            call,
            id=texts.text(call.id),
            function=FunctionCall(
                texts.text(call.function.name), texts.text(call.function.arguments)
            ),
        )
        for call in message.tool_calls
    ]
    names = ("content", "reasoning", "name", "tool_call_id", "source", "session_state")
    return replace(message, tool_calls=calls, **_fields(message, names, texts))


def _masked_tool(tool: Tool, texts: TextMasker) -> Tool:
    name, description, parameters = msgspec.structs.astuple(tool.function)
    function = FunctionDefinition(texts.text(name), texts.text(description), texts.data(parameters))
    return Tool(function, texts.data(tool.annotations))


def _masked_verdict(verdict: Verdict, texts: TextMasker) -> Verdict:
    def quotes(given: list[Quote]) -> list[Quote]:
        return [Quote(each.message, texts.quoting(each.text)) for each in given]

    findings = {
        step: replace(
            finding,
            reason=texts.quoting(finding.reason),
            category=finding.category and texts.text(finding.category),
            evidence=quotes(finding.evidence),
            policy=finding.policy and quotes([finding.policy])[0],
            fix=finding.fix and texts.quoting(finding.fix),
        )
        for step, finding in verdict.steps.items()
    }
    rules = {
        id: replace(
            result, why=result.why and texts.quoting(result.why), breaches=quotes(result.breaches)
        )
        for id, result in (verdict.rules or {}).items()
    }
    return replace(
        verdict,
        rules=rules or None,
        steps=findings,
        error=verdict.error and texts.quoting(verdict.error),
        final_reason=verdict.final_reason and texts.quoting(verdict.final_reason),
    )
