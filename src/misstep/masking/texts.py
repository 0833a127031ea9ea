"""Replacing secrets with masks. A secret that is found in one text of a run is masked in all."""

import hashlib
import hmac
import logging
import os
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from misstep.core import jsonio
from misstep.core.files import cache_folder
from misstep.masking.patterns import Span, one_byte_each, patterns

_PIECE = 8
"""The fewest characters by which a secret is recognised elsewhere in its run."""
_PLAIN_PIECE = 12
"""The same for pieces in lower case, such as `https://`, which ordinary text shares."""

MASK = re.compile(r"\[secret:[0-9a-f]{8}\]")

_LAYOUT = re.compile(r"\\+[nrt]?|\s")


class TextMasker:
    def __init__(self, own_patterns: Sequence[re.Pattern[str]], texts: Iterable[str]) -> None:
        self._own_patterns = own_patterns
        self._secrets = dict.fromkeys(
            text[start:end] for text in texts for start, end in self._matches(text)
        )

    def text(self, text: str) -> str:
        """JSON stays valid JSON, and text with no secret stays as it is."""
        if (value := _json_in(text)) is None:
            return self._plain(text)
        with suppress(RecursionError):
            if (masked := self._leaves(value)) != value:
                in_place = self._plain(text)
                text = in_place if _json_in(in_place) == masked else jsonio.dumps(masked).decode()
        # Only the whole text shows a value beside the name that gives it away.
        whole = self._plain(text)
        return text if whole == text or _json_in(whole) is None else whole

    def data(self, value: Any) -> Any:
        return jsonio.loads(self.text(jsonio.dumps(value).decode())) if value else value

    def quoting(self, text: str) -> str:
        """For words about the run, which may quote only a piece of a secret."""
        return self._plain(_replaced(text, self._pieces_in(text)))

    def _leaves(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._plain(name): self._leaves(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._leaves(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        if type(value) in (int, float) and (masked := self._plain(str(value))) != str(value):
            return masked
        return value

    def _plain(self, text: str) -> str:
        spans = _merged(chain(self._matches(text), self._repeats(text)))
        return _replaced(text, ((start, end, text[start:end]) for start, end in spans))

    def _matches(self, text: str) -> Iterator[Span]:
        yield from patterns().spans(text)
        if not self._own_patterns:
            return
        # Masking twice must change nothing, whatever the user's patterns match.
        masks = {place for mask in MASK.finditer(text) for place in range(*mask.span())}
        for pattern in self._own_patterns:
            for match in pattern.finditer(text):
                start, end = match.span("secret" if "secret" in pattern.groupindex else 0)
                if start < end and not (start in masks and end - 1 in masks):
                    yield start, end

    def _repeats(self, text: str) -> Iterator[Span]:
        if lengths := self._lengths_by_opening:
            for start in range(len(text) - _PIECE + 1):
                for length in lengths.get(text[start : start + _PIECE], ()):
                    if text[start : start + length] in self._secrets:
                        yield start, min(start + length, len(text))

    def _pieces_in(self, text: str) -> Iterator[tuple[int, int, str]]:
        owners, folded = self._owners, one_byte_each(text).lower()
        places = range(len(text) - _PIECE + 1) if owners else ()
        hits = ((at, at + _PIECE) for at in places if folded[at : at + _PIECE] in owners)
        for start, end in _merged(hits):
            piece = text[start:end]
            if len(piece) >= _PLAIN_PIECE or not _is_plain(piece):
                # Keys of one service open alike, so it is the end that tells whose piece it is.
                yield start, end, owners[folded[end - _PIECE : end]]

    @cached_property
    def _distinctive(self) -> list[str]:
        """A password such as `postgres` is masked only where it stands as one."""
        return [
            secret
            for secret in self._secrets
            if len(secret) >= (_PLAIN_PIECE if _is_plain(secret) else _PIECE)
        ]

    @cached_property
    def _lengths_by_opening(self) -> dict[str, set[int]]:
        lengths: dict[str, set[int]] = {}
        for secret in self._distinctive:
            # An issued key is found by its shape wherever it stands.
            if not patterns().is_issued(secret):
                lengths.setdefault(secret[:_PIECE], set()).add(len(secret))
        return lengths

    @cached_property
    def _owners(self) -> dict[bytes, str]:
        return {
            folded[at : at + _PIECE]: secret
            # The longest comes last and wins, since a piece can pass for a secret of its own.
            for secret in sorted(self._distinctive, key=len)
            for folded in [one_byte_each(secret).lower()]
            for at in range(len(secret) - _PIECE + 1)
        }


def strings_in(value: Any) -> Iterator[str]:
    """Every string in plain data, and in the JSON that its strings hold."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            yield item
            waiting.append(_json_in(item))
        elif isinstance(item, dict):
            waiting += reversed(item.values())
        elif isinstance(item, list | tuple):
            waiting += reversed(item)


def _json_in(text: str) -> Any:
    try:
        return jsonio.loads(text) if text.lstrip().startswith(("{", "[", '"')) else None
    except ValueError:
        return None


def _is_plain(text: str) -> bool:
    return text.islower() and not any(map(str.isdigit, text))


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _replaced(text: str, secrets: Iterable[tuple[int, int, str]]) -> str:
    parts: list[str] = []
    done = 0
    for start, end, secret in secrets:
        parts += text[done:start], _mask_for(secret, guessable=not patterns().is_issued(secret))
        done = end
    return "".join([*parts, text[done:]])


def _mask_for(secret: str, *, guessable: bool) -> str:
    # A private key is the same key however its lines are broken or escaped.
    return f"[secret:{digest(_LAYOUT.sub('', secret), guessable=guessable)[:8]}]"


def digest(text: str, *, guessable: bool) -> str:
    """A plain digest would confirm a guessed password, so those are keyed with a local key."""
    key = _own_key(cache_folder() / "mask.key") if guessable else b""
    return hmac.new(key, text.encode("utf-8", "surrogatepass"), hashlib.sha256).hexdigest()


@cache
def _own_key(path: Path) -> bytes:
    key = secrets.token_bytes(32)
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Linked into place whole, so that processes which start together agree on one key.
            with NamedTemporaryFile(dir=path.parent, buffering=0) as draft:
                draft.write(key)
                with suppress(FileExistsError):
                    os.link(draft.name, path)
        return path.read_bytes() or key
    except OSError as error:
        logging.getLogger("misstep").warning(
            "cannot keep %s (%s), so passwords get other masks next time", path, error.strerror
        )
        return key
