"""What a `sed -i` changes. Its patterns are taken as plain text, and never run."""

import re
from itertools import pairwise

from misstep.coding.shell import Command

_IN_PLACE = ("-i", "--in-place", "-i.bak", "-i.orig", "-0pi")
_ADDRESS = r"\d+|\$|/(?:\\.|[^/\\])*/"
_SED = re.compile(
    rf"[\s;{{}}]*(?:(?P<first>{_ADDRESS})(?:,(?P<last>\+?(?:{_ADDRESS})))?)?[\s{{]*"
    r"(?:s(?P<mark>[^\w\s])(?P<old>(?:\\.|(?!(?P=mark))[^\\])*)(?P=mark)"
    r"(?P<new>(?:\\.|(?!(?P=mark))[^\\])*)(?P=mark)\w*"
    r"|(?P<verb>[aic])\\?\n?(?P<text>.*)|(?P<deletes>d)|[nN])",
    re.DOTALL,
)
_SED_SYNTAX = re.compile(r"\\(.)|\.\*|^\^|\$$", re.DOTALL)
_THE_MATCH = re.compile(r"(?<![&\\])&(?!&)")


def script_and_paths(command: Command) -> tuple[str, list[str]]:
    """No paths, unless it edits in place. Perl's one-liners are written in the same way."""
    if command.program not in ("sed", "perl") or not command.has(*_IN_PLACE):
        return "", []
    scripts = [word for option, word in pairwise(command.args) if option == "-e"]
    operands = [word for word in command.operands if word and word not in scripts]
    if not scripts:
        scripts, operands = operands[:1], operands[1:]
    return "\n".join(scripts), list(map(command.path, operands))


def change_by(script: str, known: dict[int, str]) -> tuple[str, str]:
    """The text that goes and the text that comes, given the lines that are known of the file."""
    old, new, at = [], [], 0
    while found := _SED.match(script, at):
        goes, comes = (_substitution if found["mark"] else _by_line)(found, known)
        old.append(goes)
        new.append(comes)
        at = found.end()
    return "\n".join(filter(None, old)), "\n".join(filter(None, new))


def _substitution(found: re.Match[str], known: dict[int, str]) -> tuple[str, str]:
    old = _plain(found["old"])
    chosen = _addressed(found["first"], found["last"], known) if found["first"] or old else []
    lines = [line for line in chosen if old.strip() in line]
    is_literal = lines and ".*" not in found["old"] and "\\1" not in found["new"]
    before = "\n".join(lines) or old or _plain((found["first"] or "")[1:-1])
    new = _unescaped(_THE_MATCH.sub(lambda _: old if is_literal else before, found["new"]))
    if not is_literal:
        return before, new
    return before, "\n".join(line.replace(old, new, -1 if old else 1) for line in lines)


def _by_line(found: re.Match[str], known: dict[int, str]) -> tuple[str, str]:
    new = _unescaped(found["text"] or "")
    if not (found["deletes"] or found["verb"] == "c"):
        return "", new
    first = found["first"] or ""
    pattern = _plain(first[1:-1]) if first.startswith("/") else ""
    return "\n".join(_addressed(first, found["last"], known)) or pattern, new


def _addressed(first: str | None, last: str | None, known: dict[int, str]) -> list[str]:
    def numbers(address: str, after: int = 0) -> list[int]:
        if address.lstrip("+").isdigit():
            return [int(address[:9]) + (after if address[0] == "+" else 0)]
        if address == "$":
            return sorted(known)[-1:]
        text = _plain(address[1:-1])
        starts = address.startswith("/^")
        later = ((n, line) for n, line in known.items() if n > after)
        return [n for n, line in later if (line.startswith(text) if starts else text in line)]

    if not first:
        return list(known.values())
    starts = numbers(first)
    if not last or not starts:
        return [known[n] for n in starts if n in known]
    end = min(numbers(last, starts[0]), default=starts[0])
    return [line for n, line in known.items() if starts[0] <= n <= end]


def _plain(pattern: str) -> str:
    return _SED_SYNTAX.sub(r"\1", pattern)


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda m: {"n": "\n", "t": "\t"}.get(m[1], m[1]), text, flags=re.DOTALL)
