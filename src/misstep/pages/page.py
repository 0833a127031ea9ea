"""Builds any of Misstep's pages as one file that loads nothing."""

import base64
import hashlib
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from misstep.core import jsonio
from misstep.pages import wording

if TYPE_CHECKING:
    from jinja2 import Environment

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.-]+)";\n', re.MULTILINE)


def render_page(template: str, *, styles: Iterable[str], script: str, **context: Any) -> bytes:
    """Fill a template that extends `shell.html`. `styles` and `script` name files in `static/`."""
    css = "\n".join(map(_static, styles))
    javascript = _bundle(script, set())
    policy = (
        f"default-src 'none'; style-src {_hash(css)}; script-src {_hash(javascript)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = _templates().get_template(template)
    html = page.render(css=Markup(css), javascript=Markup(javascript), policy=policy, **context)
    return jsonio.printable(html).encode()


def compile_templates(*names: str) -> None:
    """Ahead of time, for a caller that would otherwise be waiting."""
    for name in names:
        _templates().get_template(name)


def _bundle(module: str, seen: set[str]) -> str:
    """A module after all that it imports. They share one scope, so top-level names must differ."""
    if module in seen:
        return ""
    seen.add(module)
    source = _static(module)
    imported = "".join(_bundle(name, seen) for name in _IMPORT.findall(source))
    return imported + _IMPORT.sub("", source)


def _static(name: str) -> str:
    return files("misstep.pages").joinpath("static", name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _script_json(value: Any) -> Markup:
    """JSON for a script element: with no `<`, it can open no comment and close no tag."""
    return Markup(jsonio.dumps(value).decode().replace("<", "\\u003c"))


@cache
def _templates() -> "Environment":
    # Imported late, so that no first model call waits for it.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("misstep.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "script_json": _script_json,
        "one_line": wording.one_line,
        "counted": wording.count,
        "number": "{:,}".format,
    }
    return templates
