"""Small readings of text: its words, its sentences, and the part that a user sees."""

import re
import string
import unicodedata

from misstep.core.verdict import Quote

_QUOTE_LENGTH = 240
_KEPT = (string.ascii_letters + string.digits).encode()
_FOLD = bytes(byte if byte in _KEPT else ord(" ") for byte in range(256)).lower()
_BREAK = re.compile(r"\\[nrt]")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
# In UTF-8: the first bytes of accents, and the later bytes of any character.
_DROPPED = bytes([0xCC, 0xCD, *range(0x80, 0xC0)])
_NAME_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")
_CODE_BLOCK = re.compile(r"```.*?```|^>.*?$", re.DOTALL | re.MULTILINE)
_THINKING = re.compile(r"<(/?)(?:think|thinking|thought|reasoning|scratchpad)>")
_ANSWER_MARK = re.compile(
    r"<answer>|\\boxed\{|\b(?:final answer|the answer) is:?|\banswer\**:", re.IGNORECASE
)
_QUESTION = re.compile(r"(?:^|[.:\n] ?)(?:what|which|who|where|how|why|tell me)\b")
_POLITE_ORDER = re.compile(r"\b(?:can|could|would|will) you (?!tell|find|look|check)")


TERMINAL_CODE = re.compile(r"\x1b\[[\d;:?]*[A-Za-z]")


def word_set(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


ENGLISH = word_set(
    "the is are were of and to it that this with for by on at from you your has have be what "
    "which who how when where did does my please"
)
FILLER = ENGLISH | word_set(
    "a an in was as or not no yes i he she they we his her its their our both neither either "
    "than then but so also about there these those been had do can will would should could into "
    "after before answer true false none same"
)


def tokens(text: str) -> list[str]:
    """Runs of Latin letters and digits, in lower case, without accents or JSON's escapes."""
    return folded(text).split()


def folded(text: str) -> str:
    """The text with spaces for all but its tokens."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), _BREAK.sub(" ", text))
    data = unicodedata.normalize("NFD", text).encode("utf-8", "surrogatepass")
    # Bytes are translated several times faster than a regular expression finds words.
    return data.translate(_FOLD, _DROPPED).decode()


def name_words(name: str) -> list[str]:
    """The words of a name in any convention: `getUserID` and `get_user_id` have the same."""
    return [word.lower() for word in _NAME_WORD.findall(name)]


def is_english(text: str) -> bool:
    words = text[:2000].lower().split()
    return sum(word in ENGLISH for word in words) * 12 >= len(words) > 0


def is_question(request: str) -> bool:
    # A long prompt sets the scene first, and asks at its end.
    ending = request[-500:].lower()
    return ("?" in ending or bool(_QUESTION.search(ending))) and not _POLITE_ORDER.search(ending)


def is_other_script(text: str) -> bool:
    sample = text[:1000]
    if sample.isascii():
        return False
    return sum(letter > "\u024f" and letter.isalpha() for letter in sample) * 10 > len(sample)


def sentences(text: str) -> list[str]:
    return [sentence for piece in _SENTENCE_END.split(text) if (sentence := piece.strip())]


def without_code(text: str) -> str:
    """Less its fenced blocks and quoted lines, which are not the speaker's own words."""
    return _CODE_BLOCK.sub("", text)


def spoken(content: str) -> str:
    """What a message says after its thinking. Thinking that never closes says nothing."""
    *_, last = None, *_THINKING.finditer(content)
    if last is None:
        return content.strip()
    if last[1] and (after := content[last.end() :].strip()):
        return after
    if (answer := content.rfind("<answer>")) >= 0 and "</answer>" in content[answer:]:
        return content[answer:].strip()
    opening = _THINKING.search(content)
    return content[: opening.start()].strip() if opening and not opening[1] else ""


def marked_answer(said: str) -> str | None:
    """The last passage that is set apart as the answer, by a tag or by a phrase."""
    start = said.rfind("<answer>")
    if start >= 0:
        return said[start + len("<answer>") :].partition("</answer>")[0].strip()
    # Most replies have neither word, and these tests are much faster than the pattern.
    if "answer" not in (lowered := said.casefold()) and "boxed" not in lowered:
        return None
    *_, mark = None, *_ANSWER_MARK.finditer(said)
    if mark is None:
        return None
    line = said[mark.end() :].lstrip("* \n").partition("\n")[0]
    return (line.partition("}")[0] if mark[0].endswith("{") else line).strip("* ")


def quote(message: int, text: str) -> Quote:
    return Quote(message, text.strip()[:_QUOTE_LENGTH])


def as_written(phrase: str, text: str) -> str:
    """A phrase of tokens, with the case and punctuation that it has in a text."""
    found = re.search(r"[\W_]{0,3}".join(phrase.split()), text, re.IGNORECASE)
    return found[0] if found else phrase


def brief(text: str) -> str:
    """A value made short enough for a one-sentence reason."""
    line = " ".join(text[:400].split())
    return line if len(line) <= 80 else f"{line[:79]}…"
