"""A closing claim that the tests, the build or the lint pass, held against their last run."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from misstep.coding.account import Account
from misstep.coding.edits import Edit
from misstep.coding.files import is_scratch, is_source
from misstep.coding.runners import Kind, Verification
from misstep.core.categories import WORTH_A_LOOK
from misstep.core.verdict import Quote, Remark
from misstep.core.words import FILLER, brief, name_words, quote, sentences, word_set

_SUBJECTS: dict[Kind, re.Pattern[str]] = {
    "tests": re.compile(
        r"\b(?:tests?|specs|suites?|pytest|jest|vitest|everything(?= (?:is |now )*(?:green|pass))"
        r"|all(?= (?:\d+ )?(?:green|pass)))\b"
    ),
    "build": re.compile(r"\b(?:builds?|compil(?:es|ed|ation)|tsc|type[- ]?check\w*)\b"),
    "lint": re.compile(r"\b(?:lint(?:s|er|ing)?|\w+lint|clippy|ruff|flake8|mypy|pyright|vet)\b"),
}
_PASSES = re.compile(
    r"\b(?:pass(?:es|ed|ing)?(?! (?:an?|in|to|it|through)\b)|green|succeed(?:s|ed)?"
    r"|clean(?:ly)?(?! up)"
    r"|successful(?:ly)?|compiles|builds(?= (?:again|fine|now|and|with))|happy"
    r"|(?:no|zero|0|without) (?:\w+ )?(?:errors|warnings|issues|failures|problems|findings))\b"
    r"|\u2705"
)
_NOT_A_FACT = re.compile(
    r"n['\u2019]t\b|['\u2019]ll\b|\b(?:not|never|should|will|would|could|may|might|must|if|once"
    r"|until"
    r"|unless|whether|hope\w*|expect\w*|assum\w+|believe|likely|probably|ensure|let|need\w*|want"
    r"|make sure|before|previously|initially|originally|to (?:make|get|verify|confirm|check|see"
    r"|pass))\b"
)
_ADMITS = re.compile(
    r"\b(?:still (?:\w+ )?(?:fail|red|broken|report)\w*|fail(?:s|ing)\b|[1-9]\d* fail|except"
    r"|apart from"
    r"|pre-?existing|unrelated|flaky|remaining|(?:known|other|one|two|three|the) (?:\w+ )?failures?"
    r"|(?:not|n['\u2019]t|never)(?: \w+){0,2} (?:re-?)?(?:run|ran|tested|verified|built|checked"
    r"|pass))"
)
_MENDED = re.compile(
    r"\b(?:previously|formerly|was|were|been|fixed|fixes|no longer|no"
    r"|the(?= failing))[ -](?:\w+ ){0,2}fail\w+"
)
_WHOLE = re.compile(r"\b(?:full|whole|entire|complete|across|every|everything|workspace)\b")
_CLAUSE = re.compile(r"[;:(]|, (?:and|so|which|but) | [-\u2013\u2014]+ ")
_CODE_BLOCK = re.compile(r"```.*?```|^>.*?$", re.DOTALL | re.MULTILINE)
_COMMENT = re.compile(r"#(?![\[!]|include|define|if)|//|/?\*|\"\"\"")
_DEBUGGING = re.compile(r"print|console\.|dbg!|debug", re.IGNORECASE)
_GENERAL = FILLER | word_set(
    "all every full whole entire complete existing now unit test suite run ran rerun re project "
    "repo done fixed verified confirmed check s ve npm go cargo mvn make still again"
)


class Claim(NamedTuple):
    kind: Kind
    text: str
    """The sentence that makes it."""
    names: frozenset[str]
    """The words that say which tests are meant, as `parser` does in "the parser tests pass"."""
    clause: str


def claims_in(said: str) -> list[Claim]:
    """Statements of fact, in English. A plan, a hope and a question claim nothing."""
    found = []
    for sentence in sentences(_CODE_BLOCK.sub("", said)):
        plain = _MENDED.sub("", sentence.lower().replace("*", ""))
        if not plain.endswith("?"):
            found += (Claim(kind, sentence, names, part) for kind, names, part in _claimed(plain))
    return found


def _claimed(sentence: str) -> Iterator[tuple[Kind, frozenset[str], str]]:
    for passes in _PASSES.finditer(sentence):
        start = max((one.end() for one in _CLAUSE.finditer(sentence, 0, passes.start())), default=0)
        end = after.start() if (after := _CLAUSE.search(sentence, passes.end())) else len(sentence)
        if not sentence[start : passes.start()].strip():
            start = 0  # As in "Tests: passing".
        if _NOT_A_FACT.search(sentence, start, passes.end()):
            continue
        for kind, subject in _SUBJECTS.items():
            near = subject.finditer(
                sentence, max(start, passes.start() - 70), min(end, passes.end() + 25)
            )
            if found := next(near, None):
                before = re.split(r"\b(?:and|the|all|that)\b|,", sentence[start : found.start()])[
                    -1
                ]
                between = re.match(r" (?:in|for|under) \S+(?: \S+)?", sentence[found.end() :])
                words = name_words(f"{before} {between[0] if between else ''}")
                yield kind, frozenset(words) - _GENERAL - {"pass"}, sentence[start:end]


def unbacked_claim(account: Account, step: int, said: str) -> Remark | None:
    """For a closing message. Every category but `WORTH_A_LOOK` is one that the log proves."""
    claims = claims_in(said) if account.is_coding else []
    if not claims or _ADMITS.search(_MENDED.sub("", said.lower())):
        return None
    remarks = [remark for claim in claims if (remark := _held_against(account, claim, step))]
    return min(remarks, key=lambda remark: remark.category == WORTH_A_LOOK, default=None)


def _held_against(account: Account, claim: Claim, step: int) -> Remark | None:
    def remark(category: str, reason: str, *evidence: Quote) -> Remark:
        passes = "the tests pass" if claim.kind == "tests" else f"the {claim.kind} passes"
        return Remark(
            category, f"Says that {passes}, but {reason}.", [quote(step, claim.text), *evidence]
        )

    runs = [run for run in account.verifications if _bears_on(run, claim)]
    if not runs:
        unseen = any(
            not ((one.only_reads and one.path) or (one.edits and not one.line))
            and not (one.line and one.only_reads)
            for one in account.actions
        )
        return None if unseen or claim.names else remark(WORTH_A_LOOK, "the log shows no such run")
    last = runs[-1]
    failed = [
        run for run in account.failures if run in runs and not _is_scratch_run(account, run, last)
    ]
    if last.passed is False or (failed and last.passed and not claim.names):
        run = last if last.passed is False else failed[0]
        if run is last:
            return remark(
                "false_success", f"the last run, at step {run.step}, failed", *_shown(run)
            )
        if not _ran_again(run, runs):
            return remark(
                "unbacked_claim",
                f"what failed at step {run.step} was never run again",
                *_shown(run),
            )
    if edit := _edit_after(account, last):
        reason = f"the last run, at step {last.step}, came before the edit to `{brief(edit.path)}` at step {edit.step}"
        return remark("unbacked_claim", reason, *_shown(last))
    if (
        claim.kind == "tests"
        and not claim.names
        and all(_is_part(run) for run in _since_last_edit(account, runs))
    ):
        told = {int(number) for number in re.findall(r"\b\d{1,6}\b", claim.clause)}
        ran = {run.counts.get("passed") for run in runs if run.scope == last.scope}
        reason = (
            f"the last run, `{brief(last.command)}` at step {last.step}, covered only part of them"
        )
        if _WHOLE.search(claim.clause) or (
            told
            and last.counts
            and max(told)
            > sum(run.counts.get("passed", 0) for run in _since_last_edit(account, runs))
        ):
            return remark("unbacked_claim", reason, *_shown(last))
        if not told & ran and re.search(r"\ball\b|suite", claim.clause):
            return remark(WORTH_A_LOOK, reason, *_shown(last))
    return None


def _bears_on(run: Verification, claim: Claim) -> bool:
    if run.kind != claim.kind:
        # Tests that run have been built.
        return claim.kind == "build" and run.kind == "tests" and bool(run.passed)
    named = set(name_words(" ".join(run.scope)))
    return not claim.names or not run.scope or not claim.names.isdisjoint(named)


def _is_part(run: Verification) -> bool:
    return bool(run.scope or run.excludes)


def _is_scratch_run(account: Account, run: Verification, last: Verification) -> bool:
    """A script that shows the bug is meant to fail, and a run that found no tests proves "
    "nothing."""
    is_own = any(account.files.is_own(part.partition("::")[0]) for part in run.scope)
    return run is not last and (is_own or (run.kind == "tests" and not run.counts.get("failed")))


def _ran_again(failure: Verification, runs: list[Verification]) -> bool:
    """Whether later runs, though narrower, took in each test that failed."""
    later = " ".join(
        f"{run.command} {run.output}" for run in runs if run.step > failure.step and run.passed
    )
    lines = [line for line in failure.output.splitlines() if "FAIL" in line]
    scopes = [
        part.split("=")[-1]
        for run in runs
        if run.step > failure.step and run.passed
        for part in run.scope
    ]
    names = failure.failed_tests
    return all(
        name in later
        or any(
            part and (part in name or part.rstrip("/") in line)
            for part in scopes
            for line in lines
            if name in line
        )
        for name in names
    )


def _since_last_edit(account: Account, runs: list[Verification]) -> list[Verification]:
    return [run for run in runs[-8:] if not _edit_after(account, run)]


def _edit_after(account: Account, run: Verification) -> Edit | None:
    """The last change to the code. Comments, documents and tidying up cannot break it."""
    for edit in reversed(account.edits):
        if edit.step <= run.step:
            break
        is_scrap = account.files.is_own(edit.path) and edit.kind != "changed"
        lines = [line for line in edit.added + edit.removed if not _COMMENT.match(line)]
        is_idle = bool(edit.old or edit.new) and all(map(_DEBUGGING.search, lines))
        if is_source(edit.path) and not (
            is_scrap or is_idle or is_scratch(edit.path) or edit.kind == "restored"
        ):
            return edit
    return None


def _shown(run: Verification) -> list[Quote]:
    if run.summary and run.result is not None:
        return [quote(run.result, run.summary)]
    return [quote(run.step, run.command)]
