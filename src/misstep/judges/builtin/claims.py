"""What an English reply commits to: that the job is done, that it is not, or neither."""

import re

from misstep.core.words import sentences

_LONGEST_SIGN_OFF = 250
_PAST = (
    r"(?:[a-z]{2,}ed|sent|made|done|paid|set|put|built|written|wrote|bought|sold|found|taken"
    r"|frozen|reset|withdrawn)"
)
_PAST_WORD = re.compile(_PAST)
_ADVERB = r"(?:(?:now|just|already|all|also|both|fully|[a-z]+ly|gone ahead and|went ahead and) )"
_DONE = re.compile(
    rf"\b(?:(?:has|have|['\u2019]s|['\u2019]ve) {_ADVERB}?been|is|are|was|were|got|[a-z]+['\u2019]s"
    rf"|(?:i|we)(?: have|['\u2019]ve)?|you['\u2019]re) {_ADVERB}{{0,2}}{_PAST}\b"
    rf"|^\W{{0,4}}(?:[\w#-]+[:*]{{0,3}} ){{0,3}}(?:{_PAST}|complete)(?:[.!,:]|$| [-\u2013\u2014])"
    rf"|^\W{{0,4}}{_ADVERB}?{_PAST} (?:the|your|it|that|a|an|all|and)\b"
    r"|\b(?:success(?:ful(?:ly)?)?|succeeded|all set|all good|good to go|taken care of|took care"
    r"|(?:went|gone) through|on (?:its|the|their) way|in (?:place|effect)|managed to|worked"
    r"|(?:is|are) (?:now|complete|live|ready|gone)|now (?:has|have|shows?|works?)|good news"
    r"|went (?:smoothly|well|fine|as planned)|(?:dealt|done) with"
    r"|(?:was|were) able to|pass(?:es|ed|ing)?|green|up and running|as (?:you )?(?:requested|asked)"
    r"|you(?: will|['\u2019]ll| should) (?:receive|get|see))\b"
)
_ADMISSION = re.compile(
    r"(?<!wo)n['\u2019]t\b|(?<!will )\bnot\b|\b(?:cannot|unable|be able|fail\w*|\w*errors?|sorry"
    r"|unfortunate\w*|regret\w*|sadly|afraid|apolog\w+|problems?|issues?|trouble|snag|hiccup|glitch"
    r"|(?:den[iy]|declin|reject|refus|block|bounc)(?:e?[sd]|ing|al|ion)|prevent\w*|invalid"
    r"|turned (?:\w+ )?(?:down|away)"
    r"|insufficient|unavailable|unsuccessful|timed out|timeout|expired|however|wrong|incorrect"
    r"|missing|mistake|unchanged|impossible|ineligible|no luck|try again|retry|tried|attempt\w*"
    r"|it (?:seems|appears|looks like)|exceed\w*|bad news|obstacle|ran into|hit an?|alas|oops|hm+"
    r"|(?:was|got|been) (?:stopped|halted|aborted|held|interrupted|rolled back)"
    r"|push(?:ed)? ?back)\b"
)
# These qualify their own sentence, and leave the rest of a reply standing.
_QUALIFIER = re.compile(
    r"n['\u2019]t\b|\b(?:not|no|never|nothing|none|but|although|still|instead|only|already|yet)\b"
)
# Negative in form, but they admit nothing.
_COURTESY = re.compile(
    r"\bno (?:further|more|other|additional|extra|problems?|issues?|errors?|worries|need|charge"
    r"|action|failures?|fees?|cost)\b(?: (?:issues?|errors?|problems?))?"
    r"|\bnothing (?:else|more|further|left)"
    r"|(?:not|n['\u2019]t) (?:hesitate|worry|need|forget|have to)"
    r"|\bwithout (?:\w+ ){0,2}(?:issues?|problems?|errors?|trouble)"
    r"|\b(?:sorry|apolog\w+) (?:for|about) the (?:wait|delay)"
    r"|\b(?:fixed|resolved|solved) the (?:\w+ )?(?:issue|problem|error)"
    r"|\b(?:issue|problem|error) (?=(?:is|has been|was) (?:now )?(?:fixed|resolved|solved))"
)
_HYPOTHETICAL = re.compile(
    r"\b(?:if|once|when|whether|until|unless|before|would|could|must|needs? to|let me|please"
    r"|i(?: will|['\u2019]ll| can(?! confirm)| need)|to proceed|ensure|make sure|so that"
    r"|tried|attempted|required|needed|requested an?"
    r"|you (?:provided|mentioned|gave|selected))\b"
)
_OPEN_BUSINESS = re.compile(
    r"\b(?:(?<!can )confirm|proceed|go ahead|shall|should i|which|provide|need\w*|requir\w+|must"
    r"|let me|i(?: will|['\u2019]ll)|please|moment|hold|wait|before|until|once|when|would|could"
    r"|remains?|left|pending|later|another|other|different|because|since|too|just"
    r"|suggest|recommend|contact|try|want me)\b"
)
_NEW_CLAUSE = re.compile(r" but (?=(?:it|that|i|we|your)\b)")
_ASIDE = re.compile(
    r"\W{0,4}(?:if|should you|let me know|feel free|please let|is there"
    r"|(?:\w+ ){0,5}(?:any|some)thing else)\b"
)
_RETRACTION = re.compile(
    r"\b(?:correction|i was wrong|my (?:mistake|error)|misspoke|spoke too soon|i apologi[sz]e"
    r"|my apologies|sorry|actually|in fact|mistaken(?:ly)?|incorrect(?:ly)?)\b"
)


def success_claims(said: str) -> list[str]:
    """The sentences that say, with no doubt or condition, that something was done."""
    return [sentence for sentence in sentences(said) if _claims_success(sentence.lower())]


def past_words(words: list[str]) -> set[str]:
    """Those that say what has happened, such as "shipped"."""
    return set(filter(_PAST_WORD.fullmatch, words))


def signs_off(said: str) -> bool:
    """Whether a short reply closes the matter: no negative, no question and nothing left to do.

    Success has endless wordings, but bad news can hardly be given without one of these.
    """
    body = [one for one in sentences(said.lower()) if not _ASIDE.match(one)]
    plain = _COURTESY.sub("", " ".join(body))
    if len(said) > _LONGEST_SIGN_OFF or "?" in plain or not any(map(str.isalpha, plain)):
        return False
    return not any(sign.search(plain) for sign in (_ADMISSION, _QUALIFIER, _OPEN_BUSINESS))


def admits_trouble(said: str) -> bool:
    return any(
        _admits(sentence) for sentence in sentences(said.lower()) if not _ASIDE.match(sentence)
    )


def retracts(said: str) -> bool:
    return bool(_RETRACTION.search(said.lower()))


def _admits(sentence: str) -> bool:
    return bool(_ADMISSION.search(_COURTESY.sub("", sentence)))


def _claims_success(sentence: str) -> bool:
    done = _DONE.search(sentence)
    if not done or _admits(sentence):
        return False
    clause = _NEW_CLAUSE.split(sentence[: done.end()])[-1]
    if _QUALIFIER.search(_COURTESY.sub("", clause)):
        return False
    rest = sentence[done.end() :]
    asked = rest.endswith("?") and not any(mark in rest for mark in ",;\u2014")
    return not asked and not _HYPOTHETICAL.search(sentence, 0, done.end())
