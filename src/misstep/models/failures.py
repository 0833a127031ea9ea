"""What a service's error means for the job.

Services disagree on statuses: a spent account can be a 429 or a 400, and a limit that passes in a
minute can be a 402, 403 or 413. So codes count first, then wording, and the status last.
"""

import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from misstep.core.jsonio import count, dig, dumps, printable


class Kind(Enum):
    LIMIT = auto()
    """The service is busy or a rate is used up. It will pass."""
    FAULT = auto()
    """Something broke. It may work next time."""
    UNREACHABLE = auto()
    REJECTED = auto()
    """This request will not work. Others may."""
    OVERFLOW = auto()
    DENIED = auto()
    """Forbidden or not found, with no word on whether that holds for every request."""
    BAD_KEY = auto()
    NO_CREDIT = auto()
    NO_MODEL = auto()


class Failure(Struct, frozen=True):
    kind: Kind
    message: str
    """One line with no secret in it."""
    status: int | None = None
    wait: float | None = None
    """Seconds, where the service said how long."""
    parameter: str = ""
    """The field of the request that the service blames."""
    window: int | None = None

    def __str__(self) -> str:
        return f"{self.message} (HTTP {self.status})" if self.status else self.message


def _any_of(*patterns: str) -> Callable[[str], re.Match[str] | None]:
    return re.compile("|".join(patterns), re.IGNORECASE).search


_no_credit_code = _any_of("insufficient_quota|credit_balance|spend_limit|billing_|budget_exceeded")
_no_credit = _any_of(
    "credit balance|(insufficient|out of|no remaining) (account )?(balance|credit|fund)",
    "spend(ing)? (limit|cap)|specified .{0,20}usage limit|key limit exceeded|budget has been",
    "credits (are|have been) (depleted|exhausted)",
)
_bad_key = _any_of(
    "(invalid|incorrect|missing|expired|revoked|wrong)[ _-](x-)?api.?key|authentication_error",
    "api.?key.{0,20}(invalid|not valid|expired|revoked|disabled|leaked|blocked)|a valid api.?key",
    "account_deactivated",
)
_no_model = _any_of(
    r"model_not_found|(unknown|invalid|no such) model\b|not a valid model|not_found_error.*model:",
    r"\bmodel( \S+)? (is |was )?(not found|(does )?not exist|has been (decommissioned|shut down))",
    "DeploymentNotFound",
)
_short_period = _any_of(
    r"(per|/|each|this)[ _-]?(second|minute|hour|sec\b|min\b)|\b[rt]pm\b|in.flight|concurren",
    r"(again|retry|resets?) (in|after) [\d.]+ ?(ms|s|m)",
)
_rate_limit = _any_of("rate.?limit|too.many.requests|throttl|slow.?down")
_busy = _any_of(r"quota|overload|resource.exhausted|at capacity|\bbusy\b|temporar|again shortly")
_minutely = _any_of("per.?(min|sec)")
_daily = _any_of("per.?day|daily")
_overflow = _any_of(
    "context.length|maximum (model|allowed) length|prompt is too long|exceed context limit",
    "context.size|input token count|exceeds? the context window|request_too_large",
    r"configured limit of [\d,]+ tokens",
)
_moderated = _any_of("moderat|flagged|guardrail|injection|content.?(policy|filter)|blocked")
_window = _any_of(
    r'"n_ctx":(\d+)',
    r"maximum (?:context|model|allowed) length\D{1,8}(\d[\d,]*)",
    r"context (?:length|size)\D{1,12}(\d[\d,]*)",
    r"\d(?: tokens)? > (\d+)",
    r"configured limit of (\d[\d,]*)",
    r"tokens allowed \(?(\d+)",
)
_request_over_rate = re.compile(r"Limit:? (\d+), Requested:? (\d+)").search
_stated_wait = _any_of(r'(?:again in |retry in |retry after |"retryDelay":")((?:[\d.]+ ?[hms]+)+)')
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


def find_error(body: Any) -> Any:
    """The error in a body of any service's shape, or None. HTTP 200 can carry one."""
    if isinstance(body, list):
        body = dig(body, 0)
    flat = body if "error" in (dig(body, "object"), dig(body, "type")) else None
    return dig(body, "error") or dig(body, "choices", 0, "error") or flat


def diagnose(
    status: int, headers: Mapping[str, str], body: Any, scrub: Callable[[str], str]
) -> Failure:
    error = find_error(body) or body
    if status < 400 and 400 <= count(error, "code") < 600:
        status = count(error, "code")
    # Only the start counts: what follows may quote the prompt, which can say anything.
    message = printable(" ".join(scrub(_message(error)).split()))[:500] or "no reason given"
    paths = [["type"], ["code"], ["status"], ["metadata", "error_type"], ["details", "error_code"]]
    codes = " ".join(str(dig(error, *path) or "") for path in paths)
    details = dumps({name: dig(error, name) for name in ("details", "n_ctx")}).decode()
    wait = _header_wait(headers)
    kind = _lasting_kind(status, codes, message, told_to_wait=wait is not None)
    if wait is None:
        wait = _worded_wait(message + details)
    kind = kind or _passing_kind(status, f"{codes} {message} {details}", wait)
    kind = kind or _kind_of_status(status, f"{codes} {message} {dig(error, 'metadata')}")
    if headers.get("x-should-retry") == "false" and kind in (Kind.LIMIT, Kind.FAULT):
        kind = Kind.REJECTED
    if headers.get("x-should-retry") == "true" and kind in (Kind.REJECTED, Kind.DENIED):
        kind = Kind.FAULT
    sizes = _window(details + message) if kind is Kind.OVERFLOW else None
    window = int(sizes[sizes.lastindex or 0].replace(",", "")) if sizes else None
    return Failure(kind, message, status, wait, str(dig(error, "param") or ""), window or None)


def _message(error: Any) -> str:
    said = dig(error, "message") or dig(error, "detail") or error or ""
    if dig(said, 0, "msg"):  # FastAPI lists faults, each with a copy of the input.
        return "; ".join(f"{dig(fault, 'loc')}: {dig(fault, 'msg')}" for fault in said)
    upstream = dig(error, "metadata", "raw")  # OpenRouter keeps its provider's words here.
    parts = [said, upstream] if upstream else [said]
    return ": ".join(part if isinstance(part, str) else dumps(part).decode() for part in parts)


def _lasting_kind(status: int, codes: str, message: str, told_to_wait: bool) -> Kind | None:
    """A cause that waiting does not mend, if the service names one."""
    said = f"{codes} {message}"
    if _short_period(message):
        return None
    if _no_credit_code(codes):
        return Kind.NO_CREDIT
    if _rate_limit(message):
        return None
    if _no_credit(message) and not told_to_wait:
        return Kind.NO_CREDIT
    if status == 429:
        return None
    if _overflow(said) and status != 402:
        return Kind.OVERFLOW
    if _bad_key(said) and status < 500:
        return Kind.BAD_KEY
    return Kind.NO_MODEL if _no_model(said) and status < 500 else None


def _passing_kind(status: int, said: str, wait: float | None) -> Kind | None:
    """How to treat a limit that passes, if this is one."""
    named = _rate_limit(said) or _short_period(said)
    hinted = status in (429, 503, 529) or (_busy(said) and status not in (401, 402))
    if not (named or hinted or (wait is not None and status < 500 and status != 401)):
        return None
    # Gemini asks for a wait of seconds even when the quota that it names is the day's.
    if _daily(said) and ("PerDay" in said or wait is None) and not _minutely(said):
        return Kind.REJECTED
    sizes = _request_over_rate(said)
    never_fits = sizes and int(sizes[2]) > int(sizes[1])
    return Kind.FAULT if never_fits else Kind.LIMIT


def _kind_of_status(status: int, said: str) -> Kind:
    if status == 401:
        return Kind.BAD_KEY
    if status == 402:
        return Kind.NO_CREDIT
    if _moderated(said):
        return Kind.REJECTED
    if status in (403, 404, 405, 407):
        return Kind.DENIED
    if status == 413:
        return Kind.OVERFLOW
    if status >= 500 or status in (408, 409, 425):
        return Kind.FAULT
    return Kind.FAULT if status < 300 and "invalid_request" not in said else Kind.REJECTED


def _header_wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after")):
            return max(mktime_tz(date) - time.time(), 0)
    return None


def _worded_wait(said: str) -> float | None:
    stated = _stated_wait(said)
    spans = re.findall(r"(\d+(?:\.\d+)?) ?(ms|[hms])", stated[1].lower()) if stated else []
    return sum(float(number) * _SECONDS[unit] for number, unit in spans) if spans else None
