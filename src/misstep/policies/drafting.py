"""Having a model write rules from a policy, and repair those that do not compile or hold up."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from misstep.core import jsonio
from misstep.core.errors import MisstepError, UnscoredError
from misstep.core.text import read_named
from misstep.core.trajectory import NO_REQUEST, Trajectory
from misstep.core.verdict import Verdict
from misstep.judges.llm.answer import blocks
from misstep.judges.llm.evidence import as_it_stands
from misstep.judges.llm.transcript import cut, defuse, tool_list
from misstep.judges.rules.file import parse_rules
from misstep.judges.rules.past import Past, names_tool
from misstep.judges.rules.rulebook import Rulebook
from misstep.masking import Masker
from misstep.metrics.rules import RuleCount
from misstep.models.chat import BadReplyError, ChatModel, ChatRequest, Turn
from misstep.policies.trial import Trial, try_rules
from misstep.policies.writing import as_toml

MOST_REPAIRS = 2

_INSTRUCTIONS = Path(__file__).with_suffix(".jinja")
_REPLY_TOKENS = 4000
_SAMPLES_OF_A_TOOL = 2
_LONGEST_SAMPLE = 1500
# Some passing runs do break the policy. More than this share is worth the model's second look.
_PASSING_RUNS_BROKEN = 0.03

Table = dict[str, Any]


class _Reply(Struct):
    rules: list[Table]
    values: dict[str, str] = {}


class Draft(NamedTuple):
    text: str
    """A rules file that loads."""
    trial: Trial
    problems: list[str]
    """What was wrong with the model's rules, and what was done about it."""


class Drafter:
    """All that it is given is masked before any of it is sent."""

    def __init__(self, runs: Sequence[Trajectory], policy: Path | None, masker: Masker) -> None:
        self._runs = [masker.pair(run, Verdict())[0] for run in runs]
        self._policy = (
            masker.text(read_named(policy, "policy")) if policy else _commonest_policy(self._runs)
        )
        if not self._policy.strip():
            raise MisstepError("the policy is empty")
        self._tools = {tool.function.name: tool for run in self._runs for tool in run.tools}
        self._samples = _samples(self._runs)

    def request(self, *repair: str) -> ChatRequest:
        parts = [
            f"[§policy]\n{defuse(self._policy)}",
            f"[§tools]\n{tool_list(list(self._tools.values()))}" * bool(self._tools),
            "[§real calls, with their results]",
            *(defuse(sample) for own in self._samples.values() for sample in own),
            "[§end]",
            *repair,
        ]
        system = _INSTRUCTIONS.read_text(encoding="utf-8").strip()
        return ChatRequest(system, (Turn("user", "\n\n".join(filter(None, parts))),))

    async def estimate(self, model: ChatModel) -> None:
        model.estimate(self.request(), _REPLY_TOKENS)

    async def draft(self, model: ChatModel) -> Draft:
        """The last draft that was usable."""
        request, draft, last, fault = self.request(), None, None, ""
        for attempt in range(MOST_REPAIRS + 1):
            # Every reply is kept, since the next request is made from it.
            said = await model.ask(msgspec.structs.replace(request, attempt=attempt), str)
            try:
                reply = _read(said)
                draft = self._tried(reply)
            except BadReplyError as error:
                fault = str(error)
                request = self.request(f"Your last reply could not be used: {defuse(fault)}.")
                continue
            if not draft.problems or reply == last:
                break
            last, request = reply, self.request(*_repair(reply, draft.problems))
        if not draft:
            raise UnscoredError(fault)
        return draft

    def _tried(self, reply: _Reply) -> Draft:
        problems: list[str] = []
        values = _sound_values(reply.values, problems)
        rules: list[Table] = []
        for given in reply.rules:
            if rule := self._sound_rule(given, values, rules, problems):
                rules.append(rule)
        if not rules:
            raise BadReplyError(f"no rule in it is usable. {' '.join(problems[:5])}")
        for count in self._trial(values, rules).rules:
            rule = next(each for each in rules if each["id"] == count.id)
            problems += self._mend(rule, count)
        return Draft(as_toml(values, rules), self._trial(values, rules), problems)

    def _sound_rule(
        self, given: Table, values: dict[str, str], earlier: list[Table], problems: list[str]
    ) -> Table | None:
        rule = {key: value for key, value in given.items() if value not in (None, "")}
        name = rule.get("id", "a rule with no id")
        if not as_it_stands(str(rule.get("policy", "")), self._policy):
            problems.append(f"{name} is left out: its `policy` is not a quote from the policy.")
            return None
        if not (fault := _fault(values, [*earlier, rule])):
            return rule
        is_sentence = not _fault(values, [*earlier, _as_sentence(rule)])
        problems.append(f"{name} is {'only a sentence' if is_sentence else 'left out'}: {fault}.")
        return _as_sentence(rule) if is_sentence else None

    def _mend(self, rule: Table, count: RuleCount) -> Iterator[str]:
        """Change what cannot stand, and say what is wrong."""
        tools = {*self._tools, *self._samples}
        if rule.get("on", "call") == "call" and not any(
            names_tool(rule.get("tool", "*"), t) for t in tools
        ):
            yield f"{count.id} names no tool that is defined or was called."
        if count.undecided * 2 > count.applied:
            times = f"{count.undecided:,} of {count.applied:,} times"
            yield f"{count.id} was undecided {times}, first as {count.why_undecided}."
        if count.is_never_decided:
            sentence = _as_sentence(rule)
            rule.clear()
            rule.update(sentence)
        passed, failed = count.passed, count.failed
        is_common = passed.broken > _PASSING_RUNS_BROKEN * passed.runs
        if rule.get("level") != "warning" and (count.is_noisy or is_common):
            shown = " ".join(f"({one.why})" for one in count.examples if one.outcome == "passed")
            yield (
                f"{count.id} is {'only a warning, as it is ' * count.is_noisy}broken in "
                f"{passed.broken:,} of {passed.runs:,} runs that passed, and in {failed.broken:,} "
                f"of {failed.runs:,} that failed. In those that passed: {shown}"
            )
            if count.is_noisy:
                rule["level"] = "warning"

    def _trial(self, values: dict[str, str], rules: list[Table]) -> Trial:
        rulebook = Rulebook(parse_rules(as_toml(values, rules), "the draft"))
        return try_rules(rulebook, self._runs, Masker(False))


def _commonest_policy(runs: Sequence[Trajectory]) -> str:
    prompts = Counter(
        run.messages[0].content for run in runs if run.messages and run.messages[0].role == "system"
    )
    del prompts[NO_REQUEST]
    if not prompts:
        raise MisstepError("these runs hold no system prompt to take for the policy: give --policy")
    return prompts.most_common(1)[0][0]


def _samples(runs: Sequence[Trajectory]) -> dict[str, list[str]]:
    """By tool, a few calls that worked, with results that differ."""
    found: dict[str, dict[str, str]] = {}
    for run in runs:
        for made in Past(run.messages).calls:
            own = found.setdefault(made.tool, {})
            if len(own) < _SAMPLES_OF_A_TOOL and made.worked:
                result = cut(jsonio.dumps(made.result).decode(), _LONGEST_SAMPLE)
                arguments = cut(made.call.function.arguments, _LONGEST_SAMPLE)
                own.setdefault(result, f"{made.tool}({arguments})\n-> {result}")
    return {tool: list(own.values()) for tool, own in sorted(found.items())}


def _read(said: str) -> _Reply:
    found = [block for block in blocks(said) if '"rules"' in block.text]
    if not found:
        raise BadReplyError('it holds no JSON object with "rules"')
    try:
        return msgspec.convert(found[-1].value(), _Reply)
    except msgspec.ValidationError as error:
        raise BadReplyError(str(error)) from None


def _repair(reply: _Reply, problems: list[str]) -> Iterator[str]:
    yield f"[§your draft]\n{defuse(jsonio.dumps(reply).decode())}"
    yield "[§what happened when it was compiled and tried on real runs]"
    yield "\n".join(f"- {defuse(problem)}" for problem in problems)
    yield (
        "Reply with the whole draft again, mended. Keep a rule as it is if the runs that break it "
        "really do break the policy."
    )


def _sound_values(given: dict[str, str], problems: list[str]) -> dict[str, str]:
    """Those that load. One may need another that comes later."""
    sound: dict[str, str] = {}
    placeholder = [{"id": "any", "says": "."}]
    while True:
        rest = {name: source for name, source in given.items() if name not in sound}
        faults = {name: _fault(sound | {name: rest[name]}, placeholder) for name in rest}
        if all(faults.values()):
            problems += (f"The value {name} is left out: {why}." for name, why in faults.items())
            return sound
        sound |= {name: rest[name] for name, why in faults.items() if not why}


def _fault(values: dict[str, str], rules: list[Table]) -> str | None:
    try:
        parse_rules(as_toml(values, rules), "draft")
    except MisstepError as error:
        return str(error).partition(": ")[2]
    return None


def _as_sentence(rule: Table) -> Table:
    return {key: rule[key] for key in ("id", "says", "policy") if key in rule}
