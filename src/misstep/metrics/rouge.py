"""ROUGE F1 for short answers in any script."""

import re

from msgspec import Struct

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
# A word, up to three digits, or any other single character. Full stops only separate tokens.
_TOKEN = re.compile(rf"[^\W\d_{_CJK}]+|\d{{1,3}}|[^\s.]")


class Rouge(Struct):
    rouge_1: float
    rouge_2: float
    rouge_l: float


def rouge(given: str, reference: str) -> Rouge:
    """A repeated token or pair counts once, as in the `rouge` package that APTBench scores with."""
    ours, theirs = _TOKEN.findall(given), _TOKEN.findall(reference)
    return Rouge(
        _overlap(ours, theirs, 1),
        _overlap(ours, theirs, 2),
        _f1(len(set(_longest_common(ours, theirs))), len(set(ours)), len(set(theirs))),
    )


def _overlap(ours: list[str], theirs: list[str], n: int) -> float:
    one, other = ({tuple(t[at : at + n]) for at in range(len(t) - n + 1)} for t in (ours, theirs))
    return _f1(len(one & other), len(one), len(other))


def _longest_common(ours: list[str], theirs: list[str]) -> tuple[str, ...]:
    row: list[tuple[str, ...]] = [()] * (len(theirs) + 1)
    for token in ours:
        above, row = row, [()]
        for at, other in enumerate(theirs):
            row.append(
                (*above[at], token) if token == other else max(above[at + 1], row[at], key=len)
            )
    return row[-1]


def _f1(common: int, ours: int, theirs: int) -> float:
    return 2 * common / (ours + theirs) if common else 0.0
