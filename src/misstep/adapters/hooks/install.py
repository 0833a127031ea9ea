"""Adding the hooks to a project's settings, with all else in them kept."""

import json
import re
import shlex
import sys
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from misstep.adapters.hooks import TOOL_USE
from misstep.core.errors import MisstepError
from misstep.core.files import replacing
from misstep.core.text import read_text

_MATCHER = "Bash|PowerShell|Edit|Write|NotebookEdit|mcp__.*"
# A model judge may be added to the first. The second asks none.
_TIMEOUTS = {TOOL_USE: 300, "Stop": 30}
# With -P, no file in the project can stand in for a module.
_ARGUMENTS = " -P -m misstep guard hook"
_OURS = re.compile(r"misstep\b.*\bguard\W+hook\b")


class Installed(NamedTuple):
    agent: str
    path: Path
    added: list[str]
    """The events whose hook was added, or mended."""


def install(project: Path, only: str | None = None, *, local: bool = False) -> list[Installed]:
    if not project.is_dir():
        raise MisstepError(f"{project} is not a folder")
    claude = ".claude/settings.local.json" if local else ".claude/settings.json"
    places = {"claude-code": (claude, [TOOL_USE, "Stop"]), "codex": (".codex/hooks.json", ["Stop"])}
    if only not in (None, *places):
        raise MisstepError(f"--for takes {' or '.join(places)}, not {only!r}")
    # Every file is read before any is written, so a refusal changes nothing.
    plans = [
        _plan(agent, project / name, events)
        for agent, (name, events) in places.items()
        if only in (None, agent)
    ]
    for installed, settings in plans:
        if installed.added:
            text = json.dumps(settings, indent=2, ensure_ascii=False)
            with replacing(installed.path) as file:
                file.write(f"{text}\n".encode(errors="backslashreplace"))
    return [installed for installed, _ in plans]


def _plan(agent: str, path: Path, events: list[str]) -> tuple[Installed, dict[str, Any]]:
    try:
        text = read_text(path).rstrip() if path.exists() else ""
        settings = _checked(json.loads(text or "{}", object_pairs_hook=_whole), dict, "the file")
        hooks = _checked(settings.setdefault("hooks", {}), dict, "`hooks`")
        added = [event for event in events if _add(event, hooks.setdefault(event, []))]
    except ValueError as error:
        raise MisstepError(
            f"cannot read {path}: {error}. Nothing was changed: correct it, and run this again"
        ) from None
    return Installed(agent, path, added), settings


def _add(event: str, groups: Any) -> bool:
    """Whether anything changed. A hook that is there keeps its matcher and its flags."""
    where = f"`hooks.{event}`"
    ours = [
        hook
        for group in _checked(groups, list, where)
        for hook in _checked(
            _checked(group, dict, f"each of {where}").get("hooks", []), list, where
        )
        if isinstance(hook, dict) and _OURS.search(f"{hook.get('command')} {hook.get('args')}")
    ]
    if ours:
        return any(list(map(_mend, ours)))
    hook = {"type": "command", "command": _python() + _ARGUMENTS, "timeout": _TIMEOUTS[event]}
    groups.append(({"matcher": _MATCHER} if event == TOOL_USE else {}) | {"hooks": [hook]})
    return True


def _mend(hook: dict[str, Any]) -> bool:
    """Point a command that was installed earlier at this Python, if its own is gone."""
    python, found, flags = str(hook.get("command")).partition(_ARGUMENTS)
    path = Path(python.strip("'"))
    if not found or not path.is_absolute() or len(shlex.split(python)) > 1 or path.exists():
        return False
    hook["command"] = _python() + found + flags
    return True


def _python() -> str:
    """Its full path, since the agent's PATH need not hold this environment."""
    return shlex.quote(Path(sys.executable).as_posix())


def _checked(value: Any, kind: type, what: str) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{what} must hold a JSON {'object' if kind is dict else 'array'}")
    return value


def _whole(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Writing back an object with a repeated key would lose one of its values."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} is given twice")
    return dict(pairs)
