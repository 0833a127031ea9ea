"""The one HTTP client, with proxies and certificates set as for the services' official SDKs.

Those SDKs are not used. They take a second to load and milliseconds for each call, and they assume
the shapes that compatible servers depart from.
"""

import os
import re
import socket
import ssl
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path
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
_TCP_KEEPALIVE_SECONDS = 60
_LONGEST_HEADER = 1 << 16
_DOWNLOAD_TIMEOUT = 30
_MOST_REDIRECTS = 20
_SYSTEM_BUNDLES = (
    "/etc/ssl/cert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/cert.pem",
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/ssl/ca-bundle.pem",
)


class Response(Struct, frozen=True):
    body: Any
    """Parsed JSON, or else text. It may hold secrets."""
    failure: Failure | None = None
    status: int | None = None
    """None if the server gave no answer."""


class DownloadError(Exception):
    """Its message holds no password."""


class Connection:
    def __init__(self, endpoint: Endpoint, headers: Mapping[str, str]) -> None:
        """`headers` are the format's own. The user's, in `endpoint`, overrule them."""
        self._endpoint = endpoint
        scheme = "Bearer " if endpoint.key_header == "authorization" else ""
        key = {endpoint.key_header: scheme + endpoint.key} if endpoint.key else {}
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
            self._session = _new_session(self._endpoint.origin, "api-key" in self._headers)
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
        redirects: bool = True,
    ) -> Response:
        """Failures are returned, not raised, so that no traceback carries a server's raw words."""
        session, endpoint = self.open(), self._endpoint
        import aiohttp

        url = path if path.startswith(("http://", "https://")) else endpoint.url_of(path)
        if f"{url}/".startswith(f"{endpoint.origin}/"):  # Keys go nowhere else.
            params = {**endpoint.query, **(params or {})}
            headers = {**self._headers, **(headers or {})}
        try:
            call = session.request(
                method, url, data=data, params=params, headers=headers, allow_redirects=redirects
            )
            async with call as response:
                is_success = 200 <= response.status < 300
                if into is not None and is_success:
                    into.seek(0)
                    into.truncate()
                    async for chunk in response.content.iter_any():
                        into.write(chunk)
                    return Response(None, status=response.status)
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
            return Response(body, status=response.status)
        failure = diagnose(response.status, response.headers, body, endpoint.scrub_error)
        return Response(body, failure, response.status)

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()

    def _said(self, error: Exception) -> str:
        """One line, without the endpoint's secrets or a proxy's."""
        return " ".join(self._endpoint.scrub_error(_without_logins(error)).split())[:500]


async def download(url: str, write: Callable[[bytes], None]) -> int:
    """Returns the HTTP status, and writes the body if that is a success. Raises `DownloadError`."""
    import aiohttp
    from yarl import URL

    async def by_proxy(request: aiohttp.ClientRequest, send: Any) -> Any:
        # A redirect may lead to a host that has another proxy, or none.
        proxy = _proxy_for(str(request.url.origin()))
        request.proxy = URL(proxy) if proxy else None
        return await send(request)

    try:
        trust = _ssl_context()
    except OSError as error:
        raise DownloadError(str(error)) from None
    try:
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=trust),
                timeout=aiohttp.ClientTimeout(
                    connect=_DOWNLOAD_TIMEOUT, sock_read=_DOWNLOAD_TIMEOUT
                ),
                middlewares=[by_proxy],
                requote_redirect_url=False,  # It would spoil a signed address.
                max_field_size=_LONGEST_HEADER,
            ) as session,
            session.get(url, max_redirects=_MOST_REDIRECTS) as response,
        ):
            if 200 <= response.status < 300:
                async for chunk in response.content.iter_any():
                    write(chunk)
            return response.status
    except (aiohttp.ClientError, ValueError) as error:
        raise DownloadError(_without_logins(error)) from None


def _without_logins(error: Exception) -> str:
    words = re.sub(r" ssl:(default|True|<[^>]*>)", "", _LOGIN.sub("", str(error)))
    return words.strip() or type(error).__name__


def _new_session(origin: str, has_api_key: bool) -> "ClientSession":
    """Raises `ValueError` or `OSError` for a proxy or certificate setting that cannot work."""
    import aiohttp
    from yarl import URL

    async def keep_key_home(request: aiohttp.ClientRequest, send: Any) -> Any:
        # In a redirect to another server, aiohttp drops only the Authorization header.
        here, home = ((url.scheme, url.host, url.port) for url in (request.url, URL(origin)))
        if here != home:
            request.headers.popall("api-key", None)
        return await send(request)

    proxy = _proxy_for(origin)
    uses_tls = any(url.startswith("https:") for url in (origin, proxy or ""))
    connector = aiohttp.TCPConnector(
        limit=0,
        ssl=_ssl_context() if uses_tls else True,
        keepalive_timeout=_SECONDS_TO_KEEP_IDLE,
        socket_factory=_keepalive_socket,
    )
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        timeout=aiohttp.ClientTimeout(connect=_SECONDS_TO_CONNECT),
        middlewares=[keep_key_home] if has_api_key else [],
        cookie_jar=aiohttp.DummyCookieJar(),
        max_field_size=_LONGEST_HEADER,
    )


def _ssl_context() -> ssl.SSLContext:
    """Trusts the authorities in SSL_CERT_FILE or SSL_CERT_DIR, or else the system's own."""
    if file := os.environ.get("SSL_CERT_FILE"):
        return ssl.create_default_context(cafile=file)
    if folder := os.environ.get("SSL_CERT_DIR"):
        return ssl.create_default_context(capath=folder)
    if sys.platform in ("darwin", "win32"):
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context = ssl.create_default_context()
    # A Python that was built on another distribution looks for the bundle in the wrong place.
    if not ssl.get_default_verify_paths().cafile and (
        bundle := next(filter(Path.is_file, map(Path, _SYSTEM_BUNDLES)), None)
    ):
        context.load_verify_locations(bundle)
    return context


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


def _keepalive_socket(address: "AddrInfoType") -> socket.socket:
    """A model may think for minutes, and routers forget a connection that stays silent."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):
        with suppress(AttributeError, OSError):  # Each system has some of these.
            option = getattr(socket, name)
            made.setsockopt(socket.IPPROTO_TCP, option, _TCP_KEEPALIVE_SECONDS)
    return made
