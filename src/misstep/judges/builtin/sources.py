"""All the text that the agent was given, indexed so that a look-up does not reread the run."""

import re
import string
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice

from misstep.core.trajectory import Role
from misstep.core.words import folded

# Most runs look up only a few words. Up to this length, a search is quicker than an index.
_UNINDEXED_CHARACTERS = 32_000

# Searches that the index cannot answer go back only this far, which keeps a long run linear.
_SEARCHED_CHARACTERS = 200_000
_STEM = 5
_NUMBER = re.compile(r"\d[\d,]{0,20}(?:\.\d{1,9})?")
# It opens with the digit, since a search that opens with a look-behind is slow.
_BARE_DIGITS = re.compile(r"\d(?<![\w-]\d)\d{2,}\b", re.ASCII)
# The placeholder that the readers leave.
_UNSEEN_MEDIA = re.compile(r"\[(?:image|file|document|audio|video)(?:\]|: )")


class Sources:
    def __init__(self) -> None:
        self.words = Words()
        self.user_words: set[str] = set()
        self.has_gaps = False
        """The agent saw what the log has no text for, such as an image or a hosted search."""
        self._recent: deque[_Passage] = deque()
        self._recent_size = 0
        self._unspaced = ""
        self._passages_to_add = 0
        self._forgot = False
        self._user_numbers: set[str] = set()
        self._confirmed: set[str] = set()

    def add(self, role: Role, text: str) -> None:
        passage = _Passage(text)
        self.words.add(passage.folded)
        if role == "user":
            self.user_words.update(passage.folded.split())
            self._user_numbers.update(_BARE_DIGITS.findall(text))
        if role != "system" and shows_media(text):
            self.has_gaps = True
        self._recent.append(passage)
        self._recent_size += len(text)
        self._passages_to_add += 1
        while self._recent_size - len(self._recent[0].text) > _SEARCHED_CHARACTERS:
            self._recent_size -= len(self._recent.popleft().text)
            self._forgot = True

    def contain(self, phrase: str) -> bool:
        """Whether an identifier was supplied, however it was spaced or punctuated."""
        if phrase in self.words or phrase in self._confirmed:
            return True
        if held := self._search(phrase):
            self._confirmed.add(phrase)
        return held

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Look-ups within leave no trace, so a step that was only proposed sways no later one."""
        confirmed = set(self._confirmed)
        try:
            yield
        finally:
            self._confirmed = confirmed

    def resemble(self, word: str) -> bool:
        """Whether a word, or another form of it, was supplied."""
        if word in self.words or word.removesuffix("s") in self.words or f"{word}s" in self.words:
            return True
        if len(word) < _STEM or not word.isalpha():
            return False
        stem = " " + word[: max(_STEM, len(word) - 3)]
        return any(stem in passage.folded for passage in self._recent)

    def recent_numbers(self, limit: int) -> list[float]:
        """The distinct numbers that were supplied last."""
        found: dict[float, None] = {}
        for passage in reversed(self._recent):
            found |= dict.fromkeys(passage.numbers[:limit])
            if len(found) >= limit:
                break
        return list(found)[:limit]

    def _search(self, phrase: str) -> bool:
        parts = phrase.split()
        joined = "".join(parts)
        if joined in self.words or (self._forgot and self.words.issuperset(parts)):
            return True
        # People leave out a prefix: "order 48213" is `#W48213`.
        if joined.lstrip(string.ascii_lowercase) in self._user_numbers:
            return True
        # Or they leave out a country code, or group the digits in another way.
        if joined.isdigit() and len(joined) > 10:
            joined = joined[-10:]
        if joined not in self._recent_unspaced():
            return False
        whole = f" {phrase} "
        return any(
            whole in passage.spaced
            or (joined in passage.unspaced and _spells(passage.spaced, joined))
            for passage in reversed(self._recent)
        )

    def _recent_unspaced(self) -> str:
        """At least the recent passages, unspaced. One search here spares one in each of them."""
        newer = [*islice(reversed(self._recent), self._passages_to_add)]
        added = "".join(passage.unspaced for passage in reversed(newer))
        self._unspaced, self._passages_to_add = (self._unspaced + added)[-self._recent_size :], 0
        return self._unspaced


class Words:
    """The words of many texts, indexed only once there are enough of them."""

    def __init__(self) -> None:
        self._indexed: set[str] = set()
        self._latest = ""

    def add(self, folded: str) -> None:
        """Take in a text that `words.folded` made."""
        self._latest += f" {folded} "
        if len(self._latest) > _UNINDEXED_CHARACTERS:
            self._indexed.update(self._latest.split())
            self._latest = ""

    def __contains__(self, word: str) -> bool:
        return word in self._indexed or (word.isalnum() and f" {word} " in self._latest)

    def issuperset(self, words: Iterable[str]) -> bool:
        return all(word in self for word in words)


class _Passage:
    def __init__(self, text: str) -> None:
        self.text = text
        self.folded = f" {folded(text)} "

    @cached_property
    def spaced(self) -> str:
        return f" {' '.join(self.folded.split())} "

    @cached_property
    def unspaced(self) -> str:
        # Faster than `str.replace`.
        return self.folded.encode().translate(None, b" ").decode()

    @cached_property
    def numbers(self) -> list[float]:
        return numbers_in(self.text)


def shows_media(text: str) -> bool:
    return bool(_UNSEEN_MEDIA.search(text))


def numbers_in(text: str) -> list[float]:
    return [float(found.replace(",", "")) for found in _NUMBER.findall(text)]


def _spells(text: str, joined: str) -> bool:
    """Whether the text has these characters, and not just as part of a longer number."""
    # A hash is commonly cut short.
    is_hash = len(joined) >= 7 and re.fullmatch(r"[0-9a-f]+", joined) and not joined.isdigit()
    start = r"(?<![0-9])" if joined[0].isdigit() else r"\b"
    return bool(re.search(start + " ?".join(joined) + ("" if is_hash else r"\b"), text))
