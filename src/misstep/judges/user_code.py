"""Loading what a user names as `package.module:object` or `file.py:object`."""

import importlib
import re
import sys
import traceback
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from misstep.core.errors import MisstepError
from misstep.core.jsonio import digest, file_digest


def import_object(spec: str, what: str) -> tuple[Any, str | None]:
    """The object, and a digest of its file. A module may be in the working folder too."""
    where, _, attribute = spec.rpartition(":")
    is_file = where.endswith(".py")
    folder = str(Path(where).parent.resolve() if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        module = _run_file(Path(where).resolve()) if is_file else importlib.import_module(where)
    except (Exception, SystemExit) as error:
        raise MisstepError(f"cannot load the {what} {spec!r}: {described(error)}") from error
    if not hasattr(module, attribute):
        raise MisstepError(f"cannot load the {what} {spec!r}: {where} has no {attribute!r}")
    file = getattr(module, "__file__", None)
    return getattr(module, attribute), file_digest(file) if file else None


def may_name_object(spec: str) -> bool:
    """Whether there is such a module, which could define that name. None of it is run."""
    where, _, attribute = spec.partition(":")
    if not attribute.isidentifier():
        return False
    if where in sys.modules:
        return hasattr(sys.modules[where], attribute)
    found = find_spec(where) or PathFinder.find_spec(where, [str(Path.cwd())])
    source = Path(found.origin).read_bytes() if found and found.origin else b""
    return bool(re.search(rb"\b%b\b|import \*" % attribute.encode(), source))


def described(error: BaseException) -> str:
    """The error and the user's line that raised it, in place of a traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    # The first frame is ours: it caught the error.
    own = [f for f in frames[1:] if f.filename != __file__ and not f.filename.startswith("<")]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{where}"


def _run_file(path: Path) -> ModuleType:
    """It is kept as a module, where type hints are looked up. Once edited, it is another."""
    source = path.read_bytes()
    name = f"_misstep_{digest([str(path), source.hex()])[:12]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
