"""Passwords that no name introduces, known by their place in a command, a call or an address."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from misstep.masking.scanning import BLANK, QUOTE, STRING, Span, compile_linear, search_from
from misstep.masking.values import Value, look_of, value_at

_WORDS = r"(?:[^\n|;&]*? )??"
_USER = r"""[^\s:"'/]*"""
_ARGUMENT = r"""[^(),\n]+, ?"""
# The password follows the match. A group, if there is one, is the password or its opening quote.
_COMMANDS = (
    rf"(?:curl|wget|https?) (?:(?:[^\n|]|\\\n)*? )??"
    rf"(?:-[a-zA-Z]*[uU]|-a|--auth|--(?:proxy-)?user)[ =]?(?:{QUOTE})?{_USER}:",
    rf"--pass(?:word|phrase) (\w+)(?: -|$|\n|\\+n|{QUOTE})",
    rf"""-[uU] [\w@.-]+ -[pP] ({QUOTE}|\w*(?:[A-Za-z][\d!@#$%&*.-]|\d[A-Za-z])[^\s"'\\]*)""",
    r"(?:net user [\w.-]+ |lftp -u [\w.-]+,|/api/webhooks/\d+/|/bot\d+:)",
    rf"(?:^|[^/.\w]|bin/|\\[nt])(?:mysql\w*|mariadb[\w-]*|7za?|unrar) {_WORDS}-p",
    rf"(?:sshpass|(?:docker|podman|az|oc|cf|registry) login|mongo\w*) {_WORDS}-p +",
    rf"(?:sqlcmd|bcp|zip|mosquitto_\w+|ipmitool) {_WORDS}-P +",
    rf"(?:redis-cli {_WORDS}-a|ldap\w+ {_WORDS}-w|openssl {_WORDS}-k|ssh-keygen {_WORDS}-N) +",
    rf"smbclient {_WORDS}-U ?(?:{QUOTE})?\w+%",
    r"htpasswd -\w*b\w* (?:\S*[./]\S* )?\w+ ",
    rf"echo (?:-n )?(?:{QUOTE})?(?:\w+:)?([^\s|]+) ?\| ?"
    r"(?:sudo -S|(?:sudo )?chpasswd|[^\n|]*?--password-stdin)",
    rf"(?:IDENTIFIED|(?i:user|grant) {_WORDS}identified) (?i:(?:with \w+ )?by) ({QUOTE}|\w+;)",
    rf"ConvertTo-SecureString(?: -String)? ({QUOTE})",
    r"(?:[Aa]uth|Credentials?|Authentication|\.login|authenticate|basic|jwt\.(?:sign|encode))"
    rf"(?: ?= ?)?\({_ARGUMENT}({STRING})",
    rf"""value{QUOTE}: ?({QUOTE})[^\s"']+{QUOTE},{BLANK}*{QUOTE}(?:name|key){QUOTE}: ?{QUOTE}"""
    rf"[\w-]*(?i:password|secret|_token|api.key){QUOTE}{BLANK}*}}",
    rf"(?:getConnection|mysqli(?:_connect)?|PDO)\((?:{_ARGUMENT}){{2}}({STRING})",
    r"[\w.*]:(?:5432|\*):[\w*-]+:[\w-]+:",
    # In an address, a password may hold characters that should have been percent-encoded.
    r"""://[\w.%@+-]*:((?:[^\s"'\\\d/]|\d+[^\s"'\\\d/?#,;)])[^\s"'\\,]*)@[\w\[]""",
    r"""\w:([^\s"'\\:\]]+)@(?:tcp|unix)\(""",
    r"""(?:sqlplus |oracle:thin:)\w+/([^\s"'\\]+)@""",
    r"://([\w-]{20,})(?::|:x-oauth-basic)?@",
)
COMMAND = "|".join(_COMMANDS)


def passwords_in(text: str, data: bytes) -> Iterator[Span]:
    """`data` is the text at one byte for each character."""
    commands = _scanner()
    at = 0
    while match := search_from(commands, data, at):
        start, end = max(map(match.span, range(1, commands.groups + 1)))
        value = value_at(text, match.end() if start < 0 else start)
        if start >= 0 and not value.is_quoted:
            value = Value(start, start + len(text[start:end].rstrip("\\\"';")), is_quoted=False)
        if look_of(text[value.start : value.end], may_be_code=False):
            yield value.start, value.end
        at = max(match.end(), value.end)


@cache
def _scanner() -> Any:
    return compile_linear(COMMAND)
