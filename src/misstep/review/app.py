"""The parts that every review has: the page, the session, joining by a link, and error replies."""

import logging
import mimetypes
from pathlib import Path
from string import Template
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles
from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from misstep import pages
from misstep.core import jsonio
from misstep.core.categories import CATEGORIES
from misstep.core.errors import MisstepError
from misstep.labelling.editing import ForbiddenError, LockedError, StaleError
from misstep.labelling.records import name_key
from misstep.labelling.store import StorageError
from misstep.review.access import IMPORT_MAP, Guards, Identity
from misstep.review.catalogue import Loader
from misstep.review.replies import Body, parsed, refusal, reply

_log = logging.getLogger(__name__)

_STATIC = Path(__file__).parent / "static"
# A review sends nothing anywhere, whatever tracing is set up for the agent on this machine.
_NO_TELEMETRY: Any = dict.fromkeys(("auto_configure", "tracing", "metrics", "logs"), False)
_STATUSES: dict[type, int] = {ForbiddenError: 403, LockedError: 423, StorageError: 503}
_NOT_THE_OWNER = (
    "this address now serves another review, or another person. "
    "Start the earlier review again to go on with it, or reload to open this one"
)


class _Join(Struct):
    token: str


def build_app(
    routes: APIRouter,
    identity: Identity,
    loader: Loader | None,
    *,
    id: str,
    title: str,
    kept_in: Path,
) -> ASGIApp:
    """A question set has no loader. By `id` a browser tells apart reviews that share a port."""
    # Windows' registry can call a script plain text, which a browser then refuses to run.
    mimetypes.add_type("text/javascript", ".js")
    place = str(kept_in.resolve())

    def owner(person: str | None) -> str | None:
        # A copy of a review has its id, so the place counts too.
        return jsonio.digest([id, place, name_key(person)])[:16] if person else None

    async def check_owner(request: Request) -> None:
        """A page outlives its server, and a browser's cookie can pass to someone else."""
        meant = request.headers.get("X-Misstep-Owner")
        if meant and owner(identity.known(request)) not in (meant, None):
            raise HTTPException(412, _NOT_THE_OWNER)

    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        telemetry=_NO_TELEMETRY,
        dependencies=[Depends(check_owner)],
    )
    for kind in (MisstepError, HTTPException, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _explained)

    if loader:
        html = _page("app", "pages/steps", "review/home", "review/run-view")
    else:
        html = _page("questions", "review/questions")

    @app.get("/")
    async def page() -> Response:
        return HTMLResponse(html)

    @app.get("/api/session")
    async def session(request: Request) -> Response:
        person = identity.known(request)
        admitted = person is not None or identity.links is None
        catalogue = loader.catalogue if loader and admitted else None
        return reply(
            {
                "id": id,
                "kind": "runs" if loader else "questions",
                "title": title if admitted else "",
                "person": person,
                "owner": owner(person),
                "name_is_fixed": identity.links is not None,
                "judges": list(catalogue.judges) if catalogue else [],
                "queues": (list(catalogue.orders) or ["random"]) if catalogue else [],
                "categories": {name: each.title for name, each in CATEGORIES.items()},
                "loading": loader is not None and not loader.loaded.is_set(),
            }
        )

    if links := identity.links:

        @app.get("/join")
        async def join_page() -> Response:
            return FileResponse(_STATIC / "join.html")

        @app.post("/api/join")
        async def join(request: Request, body: Body) -> Response:
            response = reply({})
            links.admit(parsed(body, _Join).token, request, response)
            return response

    app.include_router(routes)
    app.mount("/static/pages", StaticFiles(directory=Path(pages.__file__).parent / "static"))
    app.mount("/static/review", StaticFiles(directory=_STATIC))
    return Guards(app, links=identity.links is not None)


def _page(script: str, *own_styles: str) -> str:
    styles = "pages/theme", "pages/transcript", "review/frame", *own_styles
    links = "\n".join(f'<link rel="stylesheet" href="/static/{name}.css">' for name in styles)
    template = Template((_STATIC / "index.html").read_text(encoding="utf-8"))
    return template.substitute(styles=links, script=script, import_map=IMPORT_MAP)


async def _explained(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail)
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        return refusal(400, f"{fault['loc'][-1]}: {fault['msg']}")
    if isinstance(error, StaleError):
        return refusal(409, str(error), current=error.current)
    if isinstance(error, StorageError):
        _log.warning("%s", error)
    if isinstance(error, MisstepError | ClientDisconnect):
        return refusal(_STATUSES.get(type(error), 400), str(error))
    return refusal(500, "the server failed: its terminal says why")
