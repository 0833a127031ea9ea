"""Who may reach a review: what every request must pass, and who is asking."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import unquote

from fastapi import HTTPException, Request, Response
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from misstep.core.errors import MisstepError
from misstep.labelling.records import clean_name, name_key
from misstep.labelling.store import ReviewStore
from misstep.pages.page import csp_hash
from misstep.review.replies import refusal

LARGEST_BODY = 2 * 1024 * 1024

IMPORT_MAP = '{"imports": {"pages/": "/static/pages/"}}'
"""The one inline script that the policy allows. It says where the shared modules are served."""

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; "
    f"script-src 'self' '{csp_hash(IMPORT_MAP)}'; style-src 'self'; "
    "connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "X-Frame-Options": "DENY",
}
_HOST = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::\d{1,5})?")
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")

PERSON_HEADER = "X-Misstep-Person"

_COOKIE_SECONDS = 90 * 24 * 3600
_NO_LINK = "open the secret link that was made for you. If it no longer works, ask for a new one"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


class People(NamedTuple):
    """Those who are admitted by a secret link. With none, a review is for this machine alone."""

    names: list[str]
    renewed: list[str]
    """Those whose old link stops working."""


def people_for(host: str, names: Iterable[str], renewed: Iterable[str]) -> People:
    renewed = list(map(clean_name, renewed))
    distinct = {name_key(name): name for name in [*map(clean_name, names), *renewed]}
    if not (distinct or is_loopback(host)):
        raise MisstepError(
            f"--host {host} lets others reach the logs, so each person needs a secret link: "
            "add --person NAME for each"
        )
    return People(list(distinct.values()), renewed)


class Guards:
    """With links on, any host name will do: a page under another name is not sent the cookie."""

    def __init__(self, app: ASGIApp, *, links: bool) -> None:
        self._app = app
        self._links = links

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if not self._links and not _is_local(headers):
            return refusal(
                403,
                "this review has no login, so it answers only at localhost, with no proxy. "
                "To share it, start it with --person NAME for each person",
            )
        if self._is_from_another_site(headers, scope["path"]):
            return refusal(403, "requests from other sites are refused")
        if "transfer-encoding" in headers:
            return refusal(411, "a request must state its length")
        if int(headers.get("content-length", 0)) > LARGEST_BODY:
            return refusal(413, f"a request can be {LARGEST_BODY // 1024**2} MB at most")
        # No form can send this type, and no other site's script without CORS permission.
        is_json = headers.get("content-type", "").lower().startswith("application/json")
        if scope["method"] not in ("GET", "HEAD") and not is_json:
            return refusal(415, "send JSON, with Content-Type: application/json")
        return None

    def _is_from_another_site(self, headers: Headers, path: str) -> bool:
        site, origin = headers.get("sec-fetch-site"), headers.get("origin")
        # A link from elsewhere may open the page, which holds no data.
        if site not in (None, "none", "same-origin") and path.startswith("/api"):
            return True
        # A proxy may rewrite Host. Then the browser's own word, which no page can forge, decides.
        if origin is None or (self._links and site == "same-origin"):
            return False
        host = headers.get("host", "").lower()
        return origin != f"http://{host}" and not (self._links and origin == f"https://{host}")


def _is_local(headers: Headers) -> bool:
    """Any port will do, for an SSH tunnel's sake."""
    host = _HOST.fullmatch(headers.get("host", ""))
    proxied = any(name in headers for name in _PROXY_HEADERS)
    return host is not None and is_loopback(host[1] or host[2]) and not proxied


class Links:
    """Only a hash of each token is kept, so a link lasts for good but is shown only once."""

    def __init__(self, store: ReviewStore, people: People) -> None:
        self.new_tokens: dict[str, str] = {}
        self._people: dict[str, str] = {}
        # Browsers share cookies between ports, so two reviews on one host need two names.
        self._cookie = f"misstep-{store.id()}"
        with store.transaction():
            for person in people.names:
                if (known := store.token_hash(person)) is None or person in people.renewed:
                    self.new_tokens[person] = secrets.token_urlsafe(32)
                    known = _hashed(self.new_tokens[person])
                    store.set_token_hash(person, known)
                self._people[known] = person

    def holder(self, request: Request) -> str | None:
        return self._people.get(_hashed(request.cookies.get(self._cookie, "")))

    def admit(self, token: str, request: Request, response: Response) -> None:
        if _hashed(token) not in self._people:
            raise HTTPException(401, "this link does not work: ask for a new one")
        secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            self._cookie, token, _COOKIE_SECONDS, secure=secure, httponly=True, samesite="strict"
        )


class Identity:
    """On loopback a person is whoever they say. Elsewhere, the holder of a secret link."""

    def __init__(self, links: Links | None) -> None:
        self.links = links

    def known(self, request: Request) -> str | None:
        if self.links:
            return self.links.holder(request)
        given = request.headers.get(PERSON_HEADER)
        return clean_name(unquote(given)) if given else None

    def person(self, request: Request) -> str:
        if name := self.known(request):
            return name
        raise HTTPException(401, _NO_LINK if self.links else f"give your name in {PERSON_HEADER}")


def _hashed(token: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode("utf-8", "surrogatepass")).hexdigest()
