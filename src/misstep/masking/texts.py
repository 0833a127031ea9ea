"""Replacing secrets with masks. A secret that is found in one text of a run is masked in all."""

import hashlib
import hmac
import logging
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from misstep.core import jsonio
from misstep.core.files import cache_folder
from misstep.masking.nested import Found, found_in, merged, replaced
from misstep.masking.patterns import may_hold_secret, patterns
from misstep.masking.scanning import Span, compile_linear, one_byte_each

_PIECE = 8
"""The fewest characters by which a secret is recognised elsewhere in its run."""
_PLAIN_PIECE = 12
"""The same for pieces in lower case, such as `https://`, which ordinary text shares."""

MASK = re.compile(r"\[secret:[0-9a-f]{8}\]")

_LAYOUT = re.compile(r"\\+[nrt]?|\s")


class TextMasker:
    def __init__(self, own_patterns: Sequence[re.Pattern[str]], texts: Iterable[str]) -> None:
        self._own_patterns = own_patterns
        self._matched: dict[str, list[Span]] = {}
        self._masks: dict[str, str] = {}
        self._is_issued = cache(patterns().is_issued)
        self._secrets = dict.fromkeys(
            each.secret
            for text in texts
            if own_patterns or may_hold_secret(jsonio.dumps(text))
            for each in found_in(text, self._matches, alone=bool(own_patterns))
        )

    @property
    def has_secrets(self) -> bool:
        return bool(self._secrets)

    def text(self, text: str) -> str:
        """JSON stays valid JSON, and text with no secret stays as it is."""
        found = found_in(text, self._spans, alone=bool(self._own_patterns))
        return replaced(text, found, self._mask_for)

    def data(self, value: Any) -> Any:
        return jsonio.loads(self.text(jsonio.dumps(value).decode())) if value else value

    def quoting(self, text: str) -> str:
        """For words about the run, which may quote only a piece of a secret."""
        return self.text(replaced(text, self._pieces_in(text), self._mask_for))

    def _mask_for(self, secret: str) -> str:
        if secret not in self._masks:
            key = b"" if self._is_issued(secret) else self._key
            # A private key is the same key however its lines are broken or escaped.
            self._masks[secret] = f"[secret:{digest(_LAYOUT.sub('', secret), key)[:8]}]"
        return self._masks[secret]

    @cached_property
    def _key(self) -> bytes:
        return local_key()

    def _spans(self, text: str) -> Iterable[Span]:
        return chain(self._matches(text), self._repeats(text))

    def _matches(self, text: str) -> list[Span]:
        if text not in self._matched:
            self._matched[text] = merged([*patterns().spans(text), *self._own_matches(text)])
        return self._matched[text]

    def _own_matches(self, text: str) -> Iterator[Span]:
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
        if not (lengths := self._lengths_by_opening):
            return
        end = 0
        for stretch in self._openings.finditer(text):
            start, last = max(end, stretch.start()), stretch.end() - _PIECE
            while start <= last:
                for length in lengths.get(text[start : start + _PIECE], ()):
                    if text[start : start + length] in self._secrets:
                        end = max(end, min(start + length, len(text)))
                        yield start, end
                start = max(start + 1, end)

    def _pieces_in(self, text: str) -> Iterator[Found]:
        owners, folded = self._owners, one_byte_each(text).lower()
        places = range(len(text) - _PIECE + 1) if owners else ()
        hits = ((at, at + _PIECE) for at in places if folded[at : at + _PIECE] in owners)
        for start, end in merged(hits):
            piece = text[start:end]
            if len(piece) >= _PLAIN_PIECE or not _is_plain(piece):
                # Keys of one service open alike, so it is the end that tells whose piece it is.
                yield Found(start, end, owners[folded[end - _PIECE : end]])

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
            if not self._is_issued(secret):
                lengths.setdefault(secret[:_PIECE], set()).add(len(secret))
        return lengths

    @cached_property
    def _openings(self) -> re.Pattern[str]:
        """Finds the stretches of a text in which a secret could start."""
        letters = "".join(sorted(set("".join(self._lengths_by_opening))))
        return re.compile(f"[{re.escape(letters)}]{{{_PIECE},}}")

    @cached_property
    def _owners(self) -> dict[bytes, str]:
        return {
            folded[at : at + _PIECE]: secret
            # The longest comes last and wins, since a piece can pass for a secret of its own.
            for secret in sorted(self._distinctive, key=len)
            for folded in [one_byte_each(secret).lower()]
            for at in range(len(secret) - _PIECE + 1)
        }


def shares_piece_with(texts: Iterable[str]) -> Callable[[str], bool]:
    """A quick test of whether another text has enough in common with these to share a secret."""
    folded = [one_byte_each(text).lower() for text in texts]
    pieces = {each[at : at + _PIECE] for each in folded for at in range(len(each) - _PIECE + 1)}
    pattern = compile_linear("|".join(f" {p.hex(' ')}" for p in pieces).replace(" ", r"\x"))
    return lambda other: pattern.search(one_byte_each(other).lower()) is not None


def strings_in(value: Any) -> Iterator[str]:
    """Every string in plain data."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            waiting += reversed(item.values())
        elif isinstance(item, list | tuple):
            waiting += reversed(item)


def _is_plain(text: str) -> bool:
    return text.islower() and not any(map(str.isdigit, text))


def digest(text: str, key: bytes) -> str:
    return hmac.new(key, text.encode("utf-8", "surrogatepass"), hashlib.sha256).hexdigest()


def local_key() -> bytes:
    """A plain digest would confirm a guessed password, so those are keyed with this."""
    return _own_key(cache_folder() / "mask.key")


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
