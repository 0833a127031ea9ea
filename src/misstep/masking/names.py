"""Whether a name says that its value is secret, in any case style."""

import re
from functools import lru_cache

from misstep.masking.values import Look, words_of

_PASSWORD = "pass(?:words?|wd|phrase|code)?|secret"
_SHORT_PASSWORD = "pwd?|pswd?|psk"
_TOKEN = "token|credentials?|creds?|auth|authori[sz]ation|bearer|jwt"
_SESSION = "sess(?:ion)?(?:id)?"
# Random ids hold these often, so they count only in one case and at a word's end.
_SHORT = f"{_SHORT_PASSWORD}|pat|pin|sid|sig"
SECRET_NAME = (
    rf"(?:(?i:{_PASSWORD}|{_TOKEN}|{_SESSION}|keys?|salt|signature|cookie)(?:[_A-Z0-9-][\w-]*)?"
    rf"|(?:{_SHORT}|{_SHORT.upper()}|{_SHORT.title()})(?:[_-][\w-]*|\d)?)"
)
"""The end of every name for which `least_look` has an answer."""

# Each is matched against one word. The first that fits says how a secret must at least look.
_KINDS = [
    (
        r"(?:by|com|sur|over|under|tres|low|high|band|multi|one|two|s)pass|nopw|(?:mon|tur|hot|don|hoc|whis|pub|public|host)key",
        None,
    ),
    (rf"\w*(?:{_PASSWORD}|{_SHORT_PASSWORD})|(?:pass|secret)key|pin", Look.WORD),
    (rf"\w*(?:token|apikeys?|authkey|accesskey)|(?:basic|master)?(?:{_TOKEN})", Look.MIXED),
    (r"\w*key|pat|salt|sig|cookie", Look.RANDOM),
]
_SECRET_KEY = re.compile(
    r"\b(?:api|access|account|admin|app|auth|client|consumer|deploy|encryption|hmac|jwt|licen[cs]e"
    r"|master|private|secret|service|shared|signing|subscription) keys?$"
)
# Words before "token", "key" or "pass" that make it something else.
_OTHER_SENSE = re.compile(
    r"\b(?:page|paging|pagination|next|prev|previous|continuation|cursor|sync|resume|cancel\w*"
    r"|[be]os|pad|unk|sep|cls|mask|start|end|stop|idempotency|public|pub|publishable|cache|sort"
    r"|partition|foreign|row|object|routing|dedup\w*|lookup|group|issue|project|host|gpg|first"
    r"|second|forward|backward|render|boarding|to|tests|must|should|pull|existing|unexpected)"
    r" (?:token|key|pass|secret)$"
)
# A word after the secret one makes the name about a secret, as in `password_file`.
_ABOUT = re.compile(
    r"(?:id|name|file|filename|path|dir|url|uri|endpoint|host|type|kind|len|length|size|count|limit"
    r"|field|label|prompt|hint|policy|regex|pattern|format|prefix|ref|arn|env|var|version|ttl|time"
    r"|timeout|expiry|expire|at|date|age|method|mode|algorithm|hasher|class|backend|model|user"
    r"|username|email|error|message|text|template|reset|rate|usage|index|provider)s?"
)
_ADDS_NOTHING = re.compile(r"\d+|value|val|string|str|plain|plaintext|raw|confirm|confirmation")


@lru_cache(4096)
def least_look(name: str, *, in_cookie: bool) -> Look | None:
    """How a value must at least look to be a secret under this name. None if none can be."""
    words = [word for word in words_of(name) if not _ADDS_NOTHING.fullmatch(word)]
    if in_cookie and re.search(f"(?:{_SESSION}|sid)(?: id)?$", " ".join(words)):
        return Look.MIXED
    for last in reversed(range(len(words))):
        if look := _look_for(words[: last + 1]):
            if last == len(words) - 1:
                return look
            return Look.MIXED if look is Look.WORD else Look.RANDOM
        if _ABOUT.fullmatch(words[last]):
            break
    return None


def _look_for(words: list[str]) -> Look | None:
    ending = " ".join(words[-2:])
    if _OTHER_SENSE.search(ending):
        return None
    if ending in ("amz signature", "goog signature"):
        return Look.RANDOM
    if _SECRET_KEY.search(ending):
        return Look.WORD if ending == "secret key" else Look.MIXED
    return next((look for word, look in _KINDS if re.fullmatch(word, words[-1])), None)
