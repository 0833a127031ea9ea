"""Builds any of Misstep's pages as one file that loads nothing.

A feature keeps its page in its own `templates/` and `static/`. What is not there is looked for
in this package's.

Scripts are ES modules that the browser links, so there is no build step. An import map points
`pages/NAME` at a `data:` URL here, and at `/static/pages/` in the review app.
"""

import base64
import hashlib
import secrets
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from markupsafe import Markup

from misstep.core import jsonio
from misstep.pages import wording

if TYPE_CHECKING:
    from jinja2 import Environment

SHARED = "misstep.pages"

# All that a page needs to list runs and open them.
RUN_STYLES = ("theme.css", "steps.css", "transcript.css", "runs.css")
RUN_MODULES = ("dom.js", "content.js", "steps.js", "transcript.js", "router.js", "runs.js")

# What a `data:` URL would drop or misread. Escaping more would only make the page larger.
_URL_ESCAPES = {ord(character): f"%{ord(character):02X}" for character in "%#\t\n"}


def render_page(
    package: str,
    template: str,
    *,
    styles: Iterable[str],
    script: str | None = None,
    modules: Iterable[str] = (),
    **context: Any,
) -> bytes:
    """Fill a template that extends `shell.html`. `script` can import `modules` as `pages/NAME`."""
    css = "\n".join(_static(package, name) for name in styles)
    gap = secrets.token_hex()
    page = _templates(package).get_template(template)
    html = page.render(
        css=Markup(css),
        css_hash=csp_hash(css),
        import_map={"imports": {f"pages/{name}": _module_url(package, name) for name in modules}},
        theme=Markup(_static(SHARED, "theme.js")),
        javascript=script and Markup(_static(package, script)),
        nonce=gap,
        **context,
    )
    # A script's imports inherit its nonce, where a hash would need the policy to allow all `data:`.
    # As the digest of the rest of the page, the nonce is reproducible, yet no log can contain it.
    parts = jsonio.printable(html).encode().split(gap.encode())
    return hashlib.sha256(b"".join(parts)).hexdigest()[:32].encode().join(parts)


def render_fragment(package: str, template: str, **context: Any) -> str:
    """HTML for another program's page, such as a notebook."""
    return _templates(package).get_template(template).render(**context)


def address(**view: str) -> str:
    """A link to a view of the page."""
    return "#" + urlencode({name: wording.visible(value) for name, value in view.items()})


def compile_templates(package: str, *names: str) -> None:
    """Ahead of time, for a caller that would otherwise be waiting."""
    for name in names:
        _templates(package).get_template(name)


def csp_hash(source: str) -> str:
    """How a content security policy names an inline script or style."""
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def _module_url(package: str, name: str) -> str:
    """A module as a URL, less its top-level comments. Stack traces call it by its name.

    Comments are told by how a line starts, so no code may start a line with `//`, `/**` or ` *`.
    """
    lines = _static(package, name).splitlines(keepends=True)
    code = "".join(line for line in lines if not line.startswith(("//", "/**", " *")))
    return f"data:text/javascript,{code}//# sourceURL={name}".translate(_URL_ESCAPES)


def _static(package: str, name: str) -> str:
    own = files(package) / "static" / name
    return (own if own.is_file() else files(SHARED) / "static" / name).read_text(encoding="utf-8")


def _script_json(value: Any) -> Markup:
    """JSON for a script element: with no `<`, it can open no comment and close no tag."""
    return Markup(jsonio.dumps(value).decode().replace("<", "\\u003c"))


@cache
def _templates(package: str) -> "Environment":
    # Imported late, so that no first model call waits for it.
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(SHARED)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "script_json": _script_json,
        "one_line": wording.one_line,
        "visible": wording.visible,
        "counted": wording.count,
        "number": "{:,}".format,
    }
    return templates
