"""What a secret looks like.

RE2 runs them all in one linear pass; Python's engine is quadratic on several. Every pattern here
must also match inside JSON at any depth of escaping, since whole runs are scanned in that form.
"""

import re
from collections.abc import Iterator
from functools import cache

from misstep.masking.commands import COMMAND, passwords_in
from misstep.masking.scanning import QUOTE, Span, compile_linear, one_byte_each
from misstep.masking.syntax import NAMED, named_in

# By issuer. A shape needs only a key's shortest form, since letters that follow are taken too.
# Shapes that fit ordinary ids are left out.
_KEY_SHAPES = {
    "Anthropic, OpenAI, OpenRouter, Langfuse": r"sk-(?:ant|proj|svcacct|admin|or|lf)-[\w-]{20}",
    "AWS": r"(?:A3T[A-Z0-9]|ABIA|ACCA|AKIA|ASIA)[A-Z0-9]{16}",
    "Discord": r"[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27}",
    "GitHub": r"gh[oprsu]_\w{36}|github_pat_\w{22}",
    "GitLab": r"(?:gl(?:pat|dt|ft|soat|rt|cbt)-|GR1348941)[\w-]{20}",
    "GitLab services": r"gl(?:imt-[\w-]{25}|ptt-[\w-]{40}|agent-[\w-]{50}|oas-[\w-]{64})",
    "Google": r"AIza[\w-]{35}|ya29\.[\w-]{20}|GOCSPX-[\w-]{20}",
    "Groq, xAI, Perplexity, Hugging Face, Replicate, npm, LangSmith, any long sk- key": (
        r"(?:gsk_|xai-|pplx-|hf_|r8_|npm_|lsv2_(?:pt|sk)_|sk-)[A-Za-z0-9]{24}"
    ),
    "JSON Web Token": r"eyJ[\w=-]+\.[\w=-]+\.?[\w.+/=-]*?",
    "Mailchimp": r"[a-z0-9]{32}-us\d",
    "OpenAI": r"sk-[\w-]*[A-Za-z0-9]{20}T3BlbkFJ[A-Za-z0-9]{20}",
    "PyPI": r"pypi-(?:AgEIcHlwaS5vcmc|AgENdGVzdC5weXBpLm9yZw)[\w-]{70}",
    "SendGrid": r"SG\.[\w-]{22}\.[\w-]{43}",
    "Slack": r"(?i:xox[abprso]-(?:\d+-)+[a-z0-9]|https://hooks\.slack\.com/services/T\w+/B\w+/\w)",
    "Square": r"sq0csp-[\w\\-]{43}",
    "Stripe": r"(?:[sr]k_(?:live|test)_|whsec_)[A-Za-z0-9]{24}",
    "Telegram": r"\d{8,10}:AA[\w-]{33}",
}
# A key starts a word, or follows an escape or a terminal's colour code.
_START = r"(?:^|[^A-Za-z0-9]|\\[bfnrt]|\\u[0-9a-fA-F]{4}|%[0-9A-Fa-f]{2}|\[[0-9;]*m)"

_IS = rf"(?:{QUOTE})? ?[:=] ?"
# Between a private key's lines: breaks, and what a listing, a diff or source code adds to them.
_GAP = rf"(?:(?:\n|\\+n)[+-]?|\s|\\+[rt]|{QUOTE}|[,#>]|\d{{1,6}}(?:[\t:|?]|\\+t|\xe2\x86\x92))"
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\+/)"
_TOKEN = r"[\w+/~-]{16,}(?:\.[\w+/~-]{6,})*=*"
_PASSWORD = r"""[^\s"'\\$<{\[][^\s"'\\]{5,}"""
_NAME = (
    r"(?i:(?:api|access|account|secret|private)[_-]?key|secret)|_TOKEN"
    r"|(?i:(?:access|api|auth|bot|refresh|session)[_-]?token)"
)
_KEY_LINES = rf"{_BASE64}{{16,}}(?:{_GAP}+{_BASE64}{{16,}})*"
# Secrets that are masked whatever `syntax.py` makes of them, since paid verdicts are found by
# requests that hold their masks. The one group of each is the secret.
_INTRODUCED = (
    rf"BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)? ?-*{_GAP}*(?:[\w-]+: [^\n\\]*{_GAP}+){{0,4}}"
    rf"({_KEY_LINES}(?:{_GAP}+{_BASE64}+){{0,2}}{_GAP}*-----|{_KEY_LINES})",
    r"""://[^\s"\\:/?#@\[]*:([^\s"\\/?#@$<{\[][^\s"\\/?#@]*)@""",
    rf"(?:[Bb]earer|(?i:authorization){_IS}(?:{QUOTE})?(?i:basic|token)) ({_TOKEN})",
    rf"(?:{_NAME}){_IS}(?:{QUOTE})?({_TOKEN})",
    rf"(?:PASSWORD=|(?i:password){_IS}{QUOTE})({_PASSWORD})",
)
# What is left of an escape that could be hiding part of a secret, as `\/` or `\u002B` can.
_HIDING = r"\\\\(?:/|u00[2-7])"
_ARMOUR = re.compile(r"(?:\s|\\{1,8}[nrt]){0,64}-----$")


class _Patterns:
    def __init__(self) -> None:
        shapes = "|".join(_KEY_SHAPES.values())
        shaped = rf"{_START}((?:{shapes})[\w-]*)"
        introduced = "|".join(_INTRODUCED)
        self._shaped = compile_linear(shaped)
        self._introduced = compile_linear(introduced)
        self.any_secret = compile_linear(
            f"{shaped}|{introduced}|{NAMED}|{COMMAND}|{_HIDING}", never_capture=True
        )

    def is_issued(self, secret: str) -> bool:
        """Whether it has the shape of a service's key, and so is too random to be guessed."""
        return self._shaped.fullmatch(one_byte_each(secret)) is not None

    def spans(self, text: str) -> set[Span]:
        data = one_byte_each(text)
        certain = set(self._certain(text, data))
        return certain.union(named_in(text, data, certain), passwords_in(text, data))

    def _certain(self, text: str, data: bytes) -> Iterator[Span]:
        for match in self._shaped.finditer(data):
            key = match[1]
            # DNA and words in capitals can open as AWS's rarer kinds of key do.
            if not (key.isalpha() and key.isupper()) or key.startswith(b"AKIA"):
                yield match.span(1)
        for match in self._introduced.finditer(data):
            group = match.lastindex
            start, end = match.span(group)
            found = text[start:end]
            if group == 1:
                yield start, start + len(_ARMOUR.sub("", found))
            elif match[0].startswith((b"://", b"PASSWORD=")) or not _is_wordlike(found):
                yield start, end


@cache
def patterns() -> _Patterns:
    return _Patterns()


def may_hold_secret(json: bytes) -> bool:
    """One quick pass, which misses nothing that `spans` would find."""
    return patterns().any_secret.search(json) is not None


def _is_wordlike(text: str) -> bool:
    """Whether it could be a variable's name or a placeholder, as `YOUR_API_KEY_HERE` is."""
    return not any(map(str.isdigit, text)) and len(re.findall("[a-z][A-Z]", text)) * 6 < len(text)
