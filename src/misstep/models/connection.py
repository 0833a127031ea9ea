"""The one HTTP client, with proxies and certificates set as for the services' official SDKs.

Those SDKs are not used. They take a second to load and milliseconds for each call, and
they assume the shapes that compatible servers depart from.
"""

import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import urlsplit

from msgspec import Struct

from misstep.core.errors import FatalServiceError
from misstep.core.jsonio import dumps, loads
from misstep.models.endpoint import Endpoint
from misstep.models.failures import Failure, Kind, diagnose, find_error

if TYPE_CHECKING:
    from aiohttp import AddrInfoType, ClientSession

_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[\t -~]*", re.ASCII)
_LOGIN = re.compile(r"(?<=://)[^/@\s]*@")

_SECONDS_TO_CONNECT = 5
_SECONDS_TO_KEEP_IDLE = 4
"""Under the five after which many servers hang up, perhaps just as a call sets out."""
_SECONDS_BETWEEN_SIGNS_OF_LIFE = 60
_LONGEST_HEADER = 1 << 16


class Response(Struct, frozen=True):
    body: Any
    """Parsed JSON, or else text. It may hold secrets."""
    failure: Failure | None = None


class Connection:
    def __init__(self, endpoint: Endpoint, headers: Mapping[str, str]) -> None:
        """`headers` are the format's own. The user's, in `endpoint`, overrule them."""
        self._endpoint = endpoint
        key = {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
        given = {"accept": "application/json", "user-agent": "misstep", **key, **headers}
        self._headers = {name.lower(): text for name, text in (given | endpoint.headers).items()}
        self._session: ClientSession | None = None

    def open(self) -> "ClientSession":
        """Do the slow set-up, which should not count against a deadline, in the running loop."""
        if self._session is not None:
            return self._session
        self._endpoint.check_key()
        try:
            if not all(_HEADER.fullmatch(":".join(header)) for header in self._headers.items()):
                raise ValueError("a header holds characters that HTTP does not allow")
            self._session = new_session(self._endpoint.origin)
        except (OSError, ValueError) as error:
            raise FatalServiceError(
                f"cannot prepare a connection to {self._endpoint.url}: {self._said(error)}. "
                "Check the address, and any header, proxy or certificate variables."
            ) from None
        return self._session

    async def get(self, path: str) -> Response:
        return await self.request("GET", path)

    async def post(self, path: str, body: Mapping[str, Any]) -> Response:
        headers = {"content-type": "application/json"}
        return await self.request("POST", path, data=dumps(body), headers=headers)

    async def request(
        self,
        method: str,
        path: str,
        *,
        data: Any = None,
        params: Mapping[str, str | int] | None = None,
        headers: Mapping[str, str] | None = None,
        into: IO[bytes] | None = None,
    ) -> Response:
        """Failures are returned, not raised, so that no traceback carries a server's raw words."""
        session, endpoint = self.open(), self._endpoint
        import aiohttp

        url = path if path.startswith(("http://", "https://")) else endpoint.url + path
        if f"{url}/".startswith(f"{endpoint.origin}/"):  # Keys go nowhere else.
            params = {**endpoint.query, **(params or {})}
            headers = {**self._headers, **(headers or {})}
        try:
            call = session.request(method, url, data=data, params=params, headers=headers)
            async with call as response:
                is_success = 200 <= response.status < 300
                if into is not None and is_success:
                    into.seek(0)
                    into.truncate()
                    async for chunk in response.content.iter_any():
                        into.write(chunk)
                    return Response(None)
                content = await response.read()
        except aiohttp.ClientError as error:
            no_route = (
                aiohttp.ClientConnectorError,
                aiohttp.ClientHttpProxyError,
                aiohttp.ConnectionTimeoutError,
                aiohttp.InvalidURL,
            )
            kind = Kind.UNREACHABLE if isinstance(error, no_route) else Kind.FAULT
            return Response(None, Failure(kind, self._said(error)))
        body: Any = content.decode("utf-8-sig", "replace")
        with suppress(ValueError):
            body = loads(body)
        if is_success and isinstance(body, dict) and not find_error(body):
            return Response(body)
        failure = diagnose(response.status, response.headers, body, endpoint.scrub_error)
        return Response(body, failure)

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    def _said(self, error: Exception) -> str:
        """One line, without the endpoint's secrets or a proxy's."""
        words = re.sub(r" ssl:(default|True|<[^>]*>)", "", _LOGIN.sub("", str(error)))
        return " ".join(self._endpoint.scrub_error(words).split())[:500] or type(error).__name__


def new_session(origin: str) -> "ClientSession":
    """Raises `ValueError` or `OSError` for a proxy or certificate setting that cannot work."""
    import aiohttp

    proxy = _proxy_for(origin)
    trust: Any = True
    if any(url.startswith("https:") for url in (origin, proxy or "")):
        from httpx2 import create_ssl_context  # SSL_CERT_FILE, SSL_CERT_DIR, or the system's own.

        trust = create_ssl_context()
    connector = aiohttp.TCPConnector(
        limit=0, ssl=trust, keepalive_timeout=_SECONDS_TO_KEEP_IDLE, socket_factory=_lasting_socket
    )
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        timeout=aiohttp.ClientTimeout(connect=_SECONDS_TO_CONNECT),
        cookie_jar=aiohttp.DummyCookieJar(),
        max_field_size=_LONGEST_HEADER,
    )


def _proxy_for(origin: str) -> str | None:
    """aiohttp's own look-up takes a thread for each call, skips ALL_PROXY and reads .netrc."""
    from urllib.request import getproxies, proxy_bypass

    target, proxies = urlsplit(origin), getproxies()
    proxy = proxies.get(target.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(target.netloc):
        return None
    for exempt in proxies.get("no", "").replace(" ", "").split(","):
        with suppress(ValueError):
            if exempt == "*" or ip_address(target.hostname or "") in ip_network(exempt, False):
                return None
    parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("a proxy's address must have the form http://HOST:PORT")
    return parts.geturl()


def _lasting_socket(address: "AddrInfoType") -> socket.socket:
    """A model may think for minutes, and routers forget a connection that stays silent."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):
        with suppress(AttributeError, OSError):  # Each system has some of these.
            option = getattr(socket, name)
            made.setsockopt(socket.IPPROTO_TCP, option, _SECONDS_BETWEEN_SIGNS_OF_LIFE)
    return made
