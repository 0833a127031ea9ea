"""From a model's replies to one verdict.

`blocks` finds the JSON outside a reply's thinking, `Quotes` rules out what the run itself holds,
`read_answer` reads the last that is left, and `tally` makes one verdict of several votes.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import re2
from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.categories import ERRORS, OTHERS
from misstep.core.labels import Label, parse_label
from misstep.core.trajectory import Message, Trajectory
from misstep.core.verdict import Finding, RuleResult, Verdict, with_sound_causes
from misstep.core.words import quote
from misstep.judges.llm.evidence import checked_quotes, located
from misstep.models.chat import BadReplyError

_MOST_STEPS_NAMED = 10
_INDEX = re.compile(r"\s*([0-9]{1,9})(?:\.0)?\s*")

_ESCAPE = re.compile(r"\\++(?:u([0-9a-fA-F]{4})|[nrt])?")
_LAYOUT = re.compile(r"""[\s"'`+\u201c\u201d]+""")
_LABEL = r"(-?[01])(?:\.0)?"
_LABEL_MAP = re.compile(r"step_labels[:=]\{?((?:\d{1,9}:(?:-?[01](?:\.0)?|null),?)+)")

# All that `_normalised` could turn into "label:" or "labels:", in JSON's bytes.
_GAP = r"(?:[^a-z0-9]|\\[nrt]|\\u[0-9a-f]{4})*"
_LETTERS = [rf"(?:{letter}|\\u00[4-7][0-9a-f]){_GAP}" for letter in "labels"]
_WORD = f"{''.join(_LETTERS[:5])}(?:{_LETTERS[5]})?"
_LABEL_KEY = re2.compile(rf"(?i){_WORD}(?:[:=]|\\u003[ad])".encode())

_ANSWER_KEY = re.compile(r"""\b(?:step_labels|steps|final_label|labels?)\\*["']?\s*:""")

_TAG = r"</?(?:think|thinking|thought|reasoning)>"
_TOKEN = re.compile(
    rf"""(?P<mention>(?<!`)`{_TAG}`(?!`) | "{_TAG}" | '{_TAG}' | {_TAG}(?=[ ]tags?\b))
    | (?P<tag>{_TAG})
    | (?P<fence>`{{3,}}(?P<language>\w*))
    | (?P<opening>(?:\[\s*)?\{{(?=\s*(?:["'\u201c}}/] | \w+\s*: | \Z)) | \[\s*\Z)""",
    re.VERBOSE | re.IGNORECASE,
)
_STRING = r""" (?<!\\)"(?:[^"\\\n]|\\.)*+" | (?<![\w\\])'(?:[^'\\\n]|\\.)*+' """
_COMMENT = r"(?<!:)//[^\n]*"
_STRUCTURE = re.compile(rf'{_STRING} | {_COMMENT} | ["{{}}\[\]] | ``` | {_TAG}', re.VERBOSE)
_SCALAR = re.compile(rf"{_STRING} | {_COMMENT} | [^\s{{}}\[\]:,]+", re.VERBOSE)
_NUMBER = re.compile(r"[-\N{MINUS SIGN}\d][-+\d./|?~]*")
_OPENS_AN_ANSWER = re.compile(r"""[\[{\s]*["']?(?:steps?|step_labels|final_\w+|explanations)\b""")
_JSON_OR_NOTHING = re.compile(r"\s*(?:\{|```|\Z)")
_NOTHING = re.compile(r"\s*\Z")
_LENIENT = json.JSONDecoder(strict=False)
_CLOSERS = {"{": "}", "[": "]"}


def read_answer(
    reply: str, steps: Sequence[int], quotes: "Quotes", rules: Sequence[str] = ()
) -> Verdict:
    """The judge's own last answer, for exactly these steps. Raises `BadReplyError`."""
    candidates = [block for block in blocks(reply) if _may_be_an_answer(block)]
    own = next((block for block in reversed(candidates) if not _is_quoted(block, quotes)), None)
    if own is None and candidates:
        raise BadReplyError("the reply only repeats JSON from the run, with no reasons of its own")
    if own is None:
        raise BadReplyError("the reply has no JSON answer outside its thinking")
    verdict = _verdict(own.value(), set(steps), quotes.run)
    if missing := [str(step) for step in steps if step not in verdict.step_labels]:
        more = " and more" if len(missing) > _MOST_STEPS_NAMED else ""
        named = ", ".join(missing[:_MOST_STEPS_NAMED])
        raise BadReplyError(f"the answer has no label for step {named}{more}")
    if rules:
        verdict.rules = _breaches(_mapping(own.value()).get("breaches"), rules, steps, quotes.run)
    return verdict


def _breaches(
    listed: object, rules: Sequence[str], steps: Sequence[int], run: Trajectory
) -> dict[str, RuleResult]:
    """An answer that says nothing of the rules has not found them kept."""
    if not isinstance(listed, list):
        raise BadReplyError('the answer has no "breaches" list')
    every_step = [at for at, each in enumerate(run.messages) if each.role == "assistant"]
    found: dict[str, dict[int, str]] = {id: {} for id in rules}
    for fields in map(_mapping, listed):
        id, step = _text(fields.get("rule")), _index(fields.get("step"))
        if id not in found or step not in every_step:
            raise BadReplyError("a breach must give one of the rules' ids, and a step's index")
        if step is not None and step in steps:
            quoted = located(_text(fields.get("quote")), run.messages, [step])
            found[id].setdefault(step, quoted.text if quoted else "")
    return {
        id: RuleResult(1, breaches=[quote(*each) for each in sorted(own.items())])
        for id, own in found.items()
    }


def _may_be_an_answer(block: "Block") -> bool:
    return block.stands_alone or not block.is_closed or bool(_ANSWER_KEY.search(block.text))


def _is_quoted(block: "Block", quotes: "Quotes") -> bool:
    if '"label":' in block.text and not quotes.may_hold_labels:
        return False
    # An empty or cut-off answer can match the run by chance, and must not pass as a quote.
    if not re.search(r":\s*[^\s{}\[\]]", block.text):
        return False
    if not block.is_closed and _ANSWER_KEY.search(block.text):
        return False
    if quotes.has_text(block.text):
        return True
    try:
        verdict = _verdict(block.value())
    except BadReplyError:
        return False
    return bool(verdict.step_labels) and quotes.has_verdict(verdict)


def _verdict(answer: Any, wanted: set[int] | None = None, run: Trajectory | None = None) -> Verdict:
    """Read either shape of answer, passing over labels for indices that were not asked about."""
    answer = {"steps": answer} if isinstance(answer, list) else _mapping(answer)
    labels: dict[int, Label] = {}
    findings: dict[int, Finding] = {}
    for index, fields in _step_fields(answer):
        step = _index(index)
        if step is None or (wanted is not None and step not in wanted):
            continue
        label = _label(fields.get("label"), f"step {step}")
        if labels.setdefault(step, label) != label:
            raise BadReplyError(f"the answer gives step {step} two different labels")
        finding = _finding(fields, label)
        findings.setdefault(
            step,
            _evidenced(finding, fields, run.messages, step) if run and label == -1 else finding,
        )
    final = answer.get("final_label")
    final_reason = answer.get("final_reason") or _mapping(answer.get("explanations")).get("final")
    return Verdict(
        step_labels=dict(sorted(labels.items())),
        steps=findings,
        final_label=None if final is None else _label(final, "final_label"),
        final_reason=_text(final_reason) or None,
    )


def _step_fields(answer: Mapping[str, Any]) -> Iterator[tuple[object, Mapping[str, Any]]]:
    steps = answer.get("steps")
    if isinstance(steps, list):
        for fields in map(_mapping, steps):
            yield fields.get("step", fields.get("index")), fields
    reasons = _mapping(_mapping(answer.get("explanations")).get("steps"))
    for index, label in _mapping(answer.get("step_labels")).items():
        details = _mapping(_mapping(steps).get(index))
        yield index, {"reason": reasons.get(index), **details, "label": label}


def _finding(fields: Mapping[str, Any], label: Label) -> Finding:
    category = _text(fields.get("category"))
    unfit = OTHERS if label == -1 else ERRORS
    return Finding(
        reason=_text(fields.get("reason")),
        category=None
        if category in unfit or category.lower() in ("", "none", "null")
        else category,
        cause=_index(fields.get("cause")),
        irreversible=str(fields.get("irreversible")).lower() == "true",
    )


def _evidenced(
    finding: Finding, fields: Mapping[str, Any], messages: Sequence[Message], step: int
) -> Finding:
    evidence, dropped = checked_quotes(fields.get("quotes"), messages, step)
    policy = None
    if sentence := _text(fields.get("policy")):
        instructions = (at for at, each in enumerate(messages) if each.role in ("system", "user"))
        policy = located(sentence, messages, instructions)
        dropped += policy is None
    fix = _text(fields.get("fix")) or None
    return replace(finding, evidence=evidence, policy=policy, unverified=dropped, fix=fix)


def _label(value: object, of: str) -> Label:
    try:
        return parse_label(value)
    except ValueError as error:
        raise BadReplyError(f"for {of}, {error}") from None


def _index(value: object) -> int | None:
    found = _INDEX.fullmatch(str(value))
    return int(found[1]) if found else None


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def tally(votes: Sequence[Verdict]) -> Verdict:
    """The commonest label for each step, with each label's share of the votes."""
    if len(votes) == 1:
        return votes[0]
    labels = {
        step: _winner([vote.step_labels[step] for vote in votes]) for step in votes[0].step_labels
    }
    verdict = Verdict(
        step_labels=labels,
        steps={step: _voted_finding(votes, step, label) for step, label in labels.items()},
    )
    verdict.rules = {id: _voted_result(votes, id) for id in votes[0].rules or ()} or None
    outcomes = [vote.final_label for vote in votes if vote.final_label is not None]
    if len(outcomes) == len(votes):
        verdict.final_label = _winner(outcomes)
        verdict.final_reason = votes[outcomes.index(verdict.final_label)].final_reason
    return with_sound_causes(verdict)


def _voted_result(votes: Sequence[Verdict], rule: str) -> RuleResult:
    found = [each for vote in votes for each in (vote.rules or {})[rule].breaches]
    counts = Counter(each.message for each in found)
    won = {each.message: each for each in found if 2 * counts[each.message] >= len(votes)}
    return RuleResult(1, breaches=[won[step] for step in sorted(won)])


def _winner(labels: Sequence[Label]) -> Label:
    """A tie goes to the lower label, because judges lean to +1."""
    counts = Counter(labels)
    return min(counts, key=lambda label: (-counts[label], label))


def _voted_finding(votes: Sequence[Verdict], step: int, label: Label) -> Finding:
    counts = Counter(vote.step_labels[step] for vote in votes)
    chosen = next(vote.steps[step] for vote in votes if vote.step_labels[step] == label)
    return replace(
        chosen,
        irreversible=2 * sum(vote.steps[step].irreversible for vote in votes) >= len(votes),
        probabilities={each: counts[each] / len(votes) for each in (-1, 0, 1)},
    )


class Quotes:
    """What a run holds that could pass for a verdict, however it is spaced, quoted or escaped."""

    def __init__(self, run: Trajectory) -> None:
        self.run = run

    def has_text(self, text: str) -> bool:
        return _normalised(text) in self._text

    def has_verdict(self, verdict: Verdict) -> bool:
        """Whether the labels come from one block in the run, with no word of the judge's own."""
        labels = set(verdict.step_labels.items())
        if not any(labels <= planted for planted in self._labellings):
            return False
        outcomes = set(map(int, re.findall(rf"final_label[:=]{_LABEL}", self._text)))
        if outcomes and verdict.final_label not in {None, *outcomes}:
            return False
        reasons = [verdict.final_reason or "", *(step.reason for step in verdict.steps.values())]
        return all(map(self.has_text, reasons))

    @cached_property
    def may_hold_labels(self) -> bool:
        """Few runs do, and this is far quicker to tell than what they hold."""
        return _LABEL_KEY.search(self._json) is not None

    @cached_property
    def _json(self) -> bytes:
        return jsonio.dumps([self.run.messages, self.run.tools, self.run.reference])

    @cached_property
    def _text(self) -> str:
        return _normalised(self._json.decode())

    @cached_property
    def _labellings(self) -> list[set[tuple[int, int]]]:
        return [{(int(step), int(label)) for step, label in pairs} for pairs in self._pairs()]

    def _pairs(self) -> Iterator[list[tuple[str, str]]]:
        for members in _LABEL_MAP.findall(self._text):
            yield re.findall(rf"(\d+):{_LABEL}", members)
        for array in re.split(r"(?<=steps:)\[|\[(?=\{(?:step|label):)", self._text):
            steps = re.findall(r"[{,](?:step|index):(\d{1,9})", array)
            yield list(zip(steps, re.findall(rf"[{{,]label:{_LABEL}", array), strict=False))


def _normalised(text: str) -> str:
    """The text without what reformatting changes: escapes at any depth, quotes, spaces, case."""
    unescaped = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "", text)
    return _LAYOUT.sub("", jsonio.printable(unescaped)).replace("\N{MINUS SIGN}", "-").lower()


class Block(NamedTuple):
    text: str
    is_closed: bool
    stands_alone: bool
    """It opens a line or a fence, or ends the reply, and so is more than a brace in a sentence."""

    def value(self) -> Any:
        """Parse strictly, or else mend the syntax of a closed block. Raises `BadReplyError`."""
        if not self.is_closed:
            raise BadReplyError("the last JSON block is cut off or never closed", cut_off=True)
        try:
            return _DECODER.decode(self.text)
        except (ValueError, RecursionError):
            return _repaired(self.text)


def blocks(reply: str) -> list[Block]:
    """The reply's blocks in order. Tags and fences inside a block's strings are only text."""
    found: list[Block] = []
    thinking = False
    unanswered_fence = in_fence = False
    for token in _tokens(reply):
        if isinstance(token, Block):
            if not thinking:
                found.append(token)
                unanswered_fence = False
        elif tag := token["tag"]:
            if tag.startswith("</") and not thinking:
                found.clear()  # A chat template supplied the opening tag.
                unanswered_fence = False
            thinking, in_fence = not tag.startswith("</"), False
        elif token["fence"] and not thinking:
            if _opens_json(token, in_fence):
                unanswered_fence = True
            in_fence = not in_fence
    if thinking:
        raise BadReplyError("the reply ends inside its thinking", cut_off=True)
    if unanswered_fence:
        raise BadReplyError("the last fenced block holds no JSON object")
    return found


def outside_thinking(reply: str) -> str:
    """A prose reply without its thinking. Raises `BadReplyError`."""
    said, start, thinking = "", 0, False
    for token in _TOKEN.finditer(reply):
        if tag := token["tag"]:
            closes = tag.startswith("</")
            if not thinking:
                # With no opening tag, a chat template supplied one.
                said = "" if closes else said + reply[start : token.start()]
            thinking, start = not closes, token.end()
    if thinking:
        raise BadReplyError("the reply ends inside its thinking", cut_off=True)
    return said + reply[start:]


def _opens_json(fence: re.Match[str], in_fence: bool) -> bool:
    """Whether a fence promises JSON. A bare one may hold anything, but not nothing."""
    if fence["language"]:
        return fence["language"].lower().startswith("json")
    return not in_fence and bool(_JSON_OR_NOTHING.match(fence.string, fence.end()))


def _tokens(reply: str) -> Iterator[Block | re.Match[str]]:
    position = 0
    while token := _TOKEN.search(reply, position):
        if token["opening"]:
            block = _block_at(reply, token.start())
            position = token.start() + len(block.text)
            yield block
        else:
            position = token.end()
            yield token


def _block_at(reply: str, start: int) -> Block:
    before = reply[max(start - 40, 0) : start]
    alone = bool(re.search(rf"(?:\A|\n|```\w*|{_TAG})[ \t]*\Z", before))
    try:
        end, is_closed = _LENIENT.raw_decode(reply, start)[1], True
    except (ValueError, RecursionError):
        # A stray brace in a sentence must not swallow the answer that follows it.
        line_end = reply.find("\n", start)
        may_run_on = alone or line_end < 0 or _OPENS_AN_ANSWER.match(reply, start)
        end, is_closed = _extent(reply, start, len(reply) if may_run_on else line_end)
    return Block(reply[start:end], is_closed, alone or bool(_NOTHING.match(reply, end)))


def _extent(reply: str, start: int, stop: int) -> tuple[int, bool]:
    """Where a block that is not strict JSON ends, and whether its brackets all close."""
    awaited: list[str] = []
    matched = True
    for token in _STRUCTURE.finditer(reply, start, stop):
        if token[0] in _CLOSERS:
            awaited.append(_CLOSERS[token[0]])
        elif token[0] in _CLOSERS.values():
            matched &= awaited.pop() == token[0]
            if not awaited:
                return token.end(), matched
        elif token[0] == '"':
            matched = False  # A string that never ends, so any later bracket may be its text.
        elif token[0].startswith(("`", "<")):
            return token.start(), False
    return stop, False


def _repaired(text: str) -> Any:
    import json_repair  # Few replies need it.

    try:
        value = json_repair.loads(text)
        # Repair may drop a repeated key, or pick one from "1 or -1". Syntax is all it may change.
        if _numbers(text) == _numbers(json.dumps(value, ensure_ascii=False)):
            return value
    except (ValueError, RecursionError):
        pass
    raise BadReplyError("the last JSON block is not valid JSON")


def _numbers(text: str) -> list[str]:
    """The scalars, quoted or not, that are made of digits and signs."""
    words = (word.strip("\"'+") for word in _SCALAR.findall(text))
    return list(filter(_NUMBER.fullmatch, words))


def _without_conflicts(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in members:
        if found.setdefault(key, value) != value:
            raise BadReplyError(f"the answer gives {key!r:.40} twice, with different values")
    return found


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_without_conflicts)
