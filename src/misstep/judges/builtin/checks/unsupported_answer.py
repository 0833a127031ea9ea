"""An answer whose names, numbers or codes appear in nothing that the agent retrieved."""

import re
from itertools import combinations

from misstep.core.verdict import Remark
from misstep.core.words import (
    FILLER,
    brief,
    is_english,
    is_other_script,
    marked_answer,
    quote,
    sentences,
    tokens,
    word_set,
)
from misstep.judges.builtin.claims import admits_trouble
from misstep.judges.builtin.derived import Basis
from misstep.judges.builtin.history import History
from misstep.judges.builtin.sources import Sources, numbers_in
from misstep.judges.builtin.steps import Step

_LONGEST_BARE_ANSWER = 500
_TERSE = 5
_LARGEST_COUNT = 31
_OPERANDS = 40
_HOTTEST = 130
_TERM = re.compile(r"\d[\d,]{0,20}(?:\.\d{1,9})?(?![\w:])|\w+")
_LONG_NAME = re.compile(r"\b[A-Z][a-z]+(?: [A-Z][a-z]+){2,}")
_GLOSSED = re.compile(r"\b((?:[A-Z][\w.&]{0,30} ){1,4})\(([A-Z]{2,6})\)")
# The opening look-ahead is only for speed: it holds each keyword's first letter.
_REFERENCE = re.compile(
    r"(?i:(?=[cinrt])\b(?:number|code|id|reference|confirmation|ticket|tracking))"
    r"(?: is|:)? [*`#\"']{0,4}((?=[\w-]{0,30}\d)[A-Z0-9][\w-]{4,40})"
)
_EXAMPLE = re.compile(r"e\.g\.|\b(?:example|such as|looks? like|format)\b", re.IGNORECASE)
# A code that is only proposed, or asked about, is not claimed to exist.
_PROPOSED = re.compile(r"\bI (?:suggest|propose)\b|ll use\b")
_ASKED = re.compile(r"[^.!?\n]{0,200}\?")
_WORKING = re.compile(
    r"\d ?[-+*/=\u00d7\u00f7] |[=\u2248%]|\b(?:total|sum|average|mean|differen\w+|calculat\w+"
    r"|convert\w*|approx\w*|roughly|about|altogether|combined|round\w*|remaining|percent\w*)\b"
)
# Dates and units are often spelt out from a form that shares no word with them.
_RESPELT = word_set(
    "january february march april may june july august september october november december "
    "monday tuesday wednesday thursday friday saturday sunday am pm utc usd eur gbp celsius "
    "fahrenheit one two three four five six seven eight nine ten first second third ok mr ms dr "
    "done okay sure correct yep nope"
)


def check(step: Step, history: History) -> Remark | None:
    # With nothing retrieved, the agent answers from what it knows, which no log can check.
    if not step.is_reply or not history.last_result or history.sources.has_gaps:
        return None
    # What a coding agent says of its own work needs no source, and nor does its thinking aloud.
    if history.account.is_coding and (history.account.edits or not step.closes):
        return None
    answer = marked_answer(step.said)
    missing = _invented_references(step.said, history)
    if not missing and (answer or _is_bare_answer(step, history)):
        missing = _unsupported_terms(answer or step.said, step, history, marked=bool(answer))
    if not missing:
        return None
    stated = next((one for one in sentences(answer or step.said) if missing[0] in one), missing[0])
    return Remark(
        "unsupported_answer",
        f"States “{brief(', '.join(missing))}”, which nothing that it retrieved mentions.",
        [quote(step.index, stated)],
        unfounded=[" ".join(tokens(term)) for term in missing if len(term) > 3],
    )


def _invented_references(said: str, history: History) -> list[str]:
    return [
        found[1]
        for found in _REFERENCE.finditer(said)
        if not history.sources.contain(" ".join(tokens(found[1])))
        and not any(
            one.search(said, max(0, found.start() - 60), found.end())
            for one in (_EXAMPLE, _PROPOSED)
        )
        and not _ASKED.match(said, found.end())
        and history.derivations.basis("id", found[1]) is Basis.NONE
    ]


def _is_bare_answer(step: Step, history: History) -> bool:
    """Whether a reply is a short statement of what this turn's look-ups found."""
    last = history.turn.last_result
    # An account of code brings in names and line numbers of its own.
    looked_up = last and not last.is_on_files and not history.turn.acted
    short = len(step.said) <= _LONGEST_BARE_ANSWER and "?" not in step.said
    offers = short and _PROPOSED.search(step.said)
    return bool(looked_up) and short and not offers and not admits_trouble(step.said)


def _unsupported_terms(answer: str, step: Step, history: History, *, marked: bool) -> list[str]:
    """What the answer adds to the question, if at least half of that is in no source."""
    sources = history.sources
    asked = marked or history.turn.asks
    # The words beside a number are its unit.
    wordy = asked and not any(map(str.isdigit, answer))
    terse = wordy and len(answer.split()) <= (_TERSE if marked else 1)
    terms = [
        term
        for term in dict.fromkeys(_specifics(answer[:1000], terse=terse))
        if not sources.user_words.issuperset(tokens(term))
    ]
    spelt_out = _spelt_out(answer[:1000], sources)
    missing = [
        one for one in terms if one not in spelt_out and not _is_supported(one, step, history)
    ]
    if not missing or len(missing) * 2 < len(terms):
        return []
    # A translated answer shares no words with its source.
    found = history.last_result.result if history.last_result else None
    translated = (found and _is_foreign(found.text)) or _is_foreign(history.turn.request)
    if translated or _is_foreign(answer):
        return [term for term in missing if term[0].isdigit()]
    return missing


def _specifics(answer: str, *, terse: bool) -> list[str]:
    """Names and numbers. In a terse answer, every word carries weight."""
    found = []
    for sentence in sentences(answer):
        terms = _TERM.findall(_EXAMPLE.split(sentence)[0])
        for position, term in enumerate(terms):
            # A sentence's first word has a capital anyway, unless it opens a longer name.
            # In "Order A17" it only says what the code stands for.
            opens_name = len(terms) > 1 and terms[1][0].isupper() and terms[1].isalpha()
            is_name = term[0].isupper() and (position > 0 or opens_name)
            is_number = term[0].isdigit() and not term[-1].isalpha()
            plain = term.lower() in FILLER or term.lower() in _RESPELT or not tokens(term)
            if not plain and (is_number or (len(term) > 2 and (is_name or terse))):
                found.append(term.rstrip(","))
    return found


def _spelt_out(answer: str, sources: Sources) -> set[str]:
    """The words of names whose initials, or whose code in brackets, were found."""
    names = (name.split() for name in _LONG_NAME.findall(answer))
    by_initials = {"".join(word[0] for word in words).lower(): words for words in names}
    found = [initials for initials in by_initials.keys() - FILLER if initials in sources.words]
    glossed = (name for name, code in _GLOSSED.findall(answer) if code.lower() in sources.words)
    spelt_out = {word for initials in found for word in by_initials[initials]}
    return spelt_out.union(*map(_TERM.findall, glossed))


def _is_supported(term: str, step: Step, history: History) -> bool:
    sources = history.sources
    if not term[0].isdigit():
        # Capitals alone are likely to be an abbreviation of what was found.
        return (term.isupper() and len(term) <= 4) or all(map(sources.resemble, tokens(term)))
    if sources.words.issuperset(tokens(term)) or term.replace(",", "") in sources.words:
        return True
    values = numbers_in(term)
    if not values or (values[0] <= _LARGEST_COUNT and values[0].is_integer()):
        return True
    is_year = len(term) == 4 and term.isdigit() and 1000 <= values[0] <= 2100
    if not is_year and _WORKING.search(f"{step.said} {history.turn.request[-500:]}".lower()):
        return True
    places = len(term.partition(".")[2])
    return _can_be_computed(values[0], places, sources.recent_numbers(_OPERANDS), is_year)


def _can_be_computed(value: float, places: int, numbers: list[float], is_year: bool) -> bool:
    """Whether a number is a rounding of one that was seen, or simple arithmetic on them."""
    results = [*numbers, sum(numbers)]
    results += [degrees for one in numbers if one <= _HOTTEST for degrees in _converted(one)]
    # Among many numbers, some pair gives nearly any year.
    if not is_year or len(numbers) < _OPERANDS // 4:
        for one, other in combinations(numbers, 2):
            results += (one + other, abs(one - other), one * other)
            results += (one / other, other / one) if one and other else ()
    return any(abs(result - value) <= 0.5 / 10**places for result in results)


def _converted(temperature: float) -> tuple[float, float]:
    return temperature * 1.8 + 32, (temperature - 32) / 1.8


def _is_foreign(text: str) -> bool:
    sample = text[:1000]
    is_prose = sum(word.isalpha() and word.islower() for word in sample.split()) >= 4
    return is_other_script(sample) or (is_prose and not is_english(sample))
