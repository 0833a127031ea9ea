"""Where a service is, and the secrets that open it and must go nowhere else."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import parse_qsl, unquote, urlsplit

from misstep.core.errors import FatalServiceError, MisstepError
from misstep.core.jsonio import digest

_HOSTED = ("openai.com", "anthropic.com", "openrouter.ai", "deepseek.com", "googleapis.com")
_SECRET_NAME = re.compile("key|token|secret|sig|pass|auth|code|cookie", re.IGNORECASE)
_PART_OF_A_KEY = r"\bsk-[\w*.-]{4,}"
_HIDDEN = "[hidden]"
# Shorter keys are stand-ins such as "EMPTY" or "1", and hiding those would spoil replies.
_SHORTEST_REAL_KEY = 8


class Endpoint:
    key_header = "authorization"

    def __init__(
        self,
        url: str,
        key_variables: tuple[str, ...],
        headers_variable: str,
        other_secrets: Iterable[str] = (),
    ) -> None:
        try:
            parts = urlsplit(url.strip())
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not url.strip().isprintable():
            # The text is not repeated, as it may hold a password.
            raise MisstepError(
                "the service's address is not a URL. Give --base-url in the form "
                "http://localhost:8000/v1"
            )
        self.host = parts.hostname or ""
        self.origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"
        self.url = self.origin + parts.path.rstrip("/")
        """The address without its credentials or query: safe to show."""
        self.query = dict(parse_qsl(parts.query))
        lines = (line.partition(":") for line in os.environ.get(headers_variable, "").split("\n"))
        custom = {name.strip(): text.strip() for name, _, text in lines if text}
        self.headers = {name.lower(): text for name, text in custom.items()}

        keys = {name: os.environ.get(name, "").strip() for name in key_variables}
        self.key_variable = next((name for name in keys if keys[name]), key_variables[0])
        self.key = keys[self.key_variable]
        secrets = [*keys.values(), *other_secrets]
        if parts.username or parts.password:
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
            login = b64encode(f"{user}:{password}".encode()).decode()
            self.headers["authorization"] = f"Basic {login}"
            secrets += [password or user, login]

        # A gateway may route by these, or take a key in one.
        extras = self.query | custom
        routing = {name: text for name, text in extras.items() if not _SECRET_NAME.search(name)}
        secrets += [text.rpartition(" ")[2] for name, text in extras.items() if name not in routing]
        self.identity = f"{self.url}#{digest(routing)[:12]}" if routing else self.url
        """Differs between any two services that may answer differently."""

        secrets.sort(key=len, reverse=True)
        real = [_spellings(secret) for secret in secrets if len(secret) >= _SHORTEST_REAL_KEY]
        short = [rf"\b{re.escape(secret)}\b" for secret in secrets if len(secret) > 3]
        self._in_replies = re.compile("|".join(real) or "(?!)")
        self._in_errors = re.compile("|".join([*real, *short, _PART_OF_A_KEY]))

    def url_of(self, path: str) -> str:
        return self.url + path

    def is_at(self, *domains: str) -> bool:
        return any(f".{self.host}".endswith(f".{domain}") for domain in domains)

    def check_key(self) -> None:
        """Stop before a call that could only be turned away."""
        if not self.key and self.is_at(*_HOSTED):
            raise FatalServiceError(
                f"{self.host} needs a key. Set {self.key_variable}, or give --base-url for a "
                "server of your own."
            )
        if not (self.key.isascii() and self.key.isprintable()):
            raise FatalServiceError(
                f"{self.key_variable} holds characters that no key has. Copy the key again."
            )

    def scrub_reply(self, text: str) -> str:
        return self._in_replies.sub(_HIDDEN, text)

    def scrub_error(self, text: str) -> str:
        return self._in_errors.sub(_HIDDEN, text)


def _spellings(secret: str) -> str:
    """A pattern for the secret as it is, and as JSON or a URL may escape it."""
    return "".join(
        rf"(?:\\?{re.escape(letter)}|(?i:\\u{ord(letter):04x}|%{ord(letter):02x}))"
        for letter in secret
    )
