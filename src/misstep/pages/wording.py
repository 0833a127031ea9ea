"""The words that the page, the terminal, JUnit and Markdown share."""

import re

from misstep.core.categories import category_title
from misstep.metrics.origins import OriginKind
from misstep.metrics.summary import Summary

_BUILTIN_CAVEAT = (
    "The built-in judge finds only what the log itself proves. It cannot read a policy, "
    "and its +1 means “no fault found”, not “correct”."
)

# Control codes, half surrogate pairs, non-characters and marks that reorder text.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]"
)


def caveat(judge: str) -> str | None:
    return _BUILTIN_CAVEAT if judge == "builtin" else None


def mark_names(judge: str) -> dict[str, str]:
    """The marks that mean less, from this judge, than their usual names say."""
    return {"good": "+1 No fault found"} if judge == "builtin" else {}


def outcome_names(judge: str) -> dict[str, dict[int, str]]:
    """What each outcome is called, by who gave it."""
    usual = {1: "passed", -1: "failed", 0: "neutral"}
    return {"Log": usual, "Judge": usual | {1: "no fault left"} if judge == "builtin" else usual}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def headline(summary: Summary) -> str:
    if not summary.scored:
        return "No run was scored"
    runs = count(summary.scored, "scored run" if summary.unscored else "run")
    if not summary.with_errors:
        return f"No errors found in {runs}"
    verb = "has an error" if summary.with_errors == 1 else "have errors"
    return f"{summary.with_errors:,} of {runs} {verb}"


def warnings(summary: Summary, skipped: int = 0) -> list[str]:
    """What the headline leaves out and a reader must not miss."""
    counts = (
        (summary.with_irreversible_errors, "run", "with an irreversible error"),
        (summary.unscored, "run", "unscored"),
        (summary.partly_labelled, "run", "only partly labelled"),
        (skipped, "record", "skipped"),
    )
    return [f"{count(number, noun)} {state}" for number, noun, state in counts if number]


def origin_title(kind: OriginKind) -> str:
    title = category_title(kind.category)
    return f"{title} in {kind.tool}" if kind.tool else title


def visible(text: str) -> str:
    """The text with an escape, such as `\\x1b`, for each character that is unsafe to show."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(text.split(maxsplit=limit)[:limit])
    return visible(line if len(line) <= limit else line[: limit - 1] + "…")
