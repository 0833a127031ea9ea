"""Defaults for flags, from `misstep.toml` or from `[tool.misstep]` in `pyproject.toml`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import typer
from typer.core import TyperCommand

from misstep.cli.output import spare_inputs, tell
from misstep.core.errors import MisstepError, check_format
from misstep.core.text import read_text

CONFIG_FORMAT = 1

# One value of these could not suit two commands.
_ONLY_IN_A_TABLE = {"out", "to", "model", "data", "task", "limit", "verdicts"}
# In these commands a flag is about another model than the judge that the rest of the file is for.
_NOT_INHERITED = {"probe build": {"judge"}, "train": {"context-window", "batch-size"}}
# At the top of a file, `by` says who made the labels.
_NOT_INHERITED |= {command: {"by"} for command in ("grade", "report", "diagnose")}
# A judge that is named for grading must not start to cost money in a command that was free.
_NOT_INHERITED["diagnose"].add("judge")
# A command refuses each pair together, so typing one drops the file's value for the other.
_EXCLUSIVE = (
    {"mask", "no-mask"},
    {"threshold", "tune-on"},
    {"labels", "verdicts"},
    *({"batch", other} for other in ("write-requests", "read-replies", "ray")),
)
# A file that came with someone else's project must not agree to this for the user.
_ONLY_TYPED = {"trust-remote-code"}


class _Config(NamedTuple):
    path: Path
    table: dict[str, Any]


class ConfiguredCommand(TyperCommand):
    """Takes what is not typed from the file, and says so."""

    def parse_args(self, ctx: Any, args: list[str]) -> Any:
        root = ctx.find_root()
        asks_for_help = not set(ctx.help_option_names).isdisjoint(args)
        config = None if ctx.resilient_parsing or asks_for_help else _find(root.params)
        if config is None:
            return super().parse_args(ctx, args)
        _check(config, config.table, root.command, [])
        ctx.meta["config"] = config.path
        ctx.default_map = _defaults(config, self, _names(ctx), args)
        try:
            return super().parse_args(ctx, args)
        finally:
            # Said after a failure too, since the bad value may be the file's.
            if taken := [each.opts[0] for each in self.params if is_from_file(ctx, each.name)]:
                tell(f"From {config.path}: {', '.join(taken)}")

    def invoke(self, ctx: Any) -> Any:
        """No command has to remember to check its flags that name a file to write."""
        spare_inputs(ctx)
        return super().invoke(ctx)


def is_from_file(context: Any, parameter: str | None) -> bool:
    return getattr(context.get_parameter_source(parameter), "name", "") == "DEFAULT_MAP"


def configure(app: typer.Typer) -> None:
    """A command with a class of its own reads no file: an agent could rewrite its guard's."""
    for command in app.registered_commands:
        if command.cls is TyperCommand:
            command.cls = ConfiguredCommand
    for group in app.registered_groups:
        if group.typer_instance:
            configure(group.typer_instance)


def _find(given: dict[str, Any]) -> _Config | None:
    named = given.get("config")
    if given.get("no_config"):
        if named:
            raise MisstepError("give --config or --no-config, not both")
        return None
    if named:
        return _read(Path(named))
    if (own := Path("misstep.toml")).is_file():
        return _read(own)
    # Another tool's broken settings are no reason to stop.
    shared = Path("pyproject.toml")
    return _read(shared) if shared.is_file() and b"tool.misstep" in shared.read_bytes() else None


def _read(path: Path) -> _Config:
    import tomllib

    try:
        table = tomllib.loads(read_text(path))
    except UnicodeError:
        raise MisstepError(f"{path} is not UTF-8 text: save it as that") from None
    except tomllib.TOMLDecodeError as error:
        raise MisstepError(f"{path} is not valid TOML: {error}") from None
    if path.name == "pyproject.toml":
        table = table.get("tool", {}).get("misstep", {})
    check_format(path, table.pop("config-format", None), CONFIG_FORMAT)
    return _Config(path, table)


def _names(context: Any) -> list[str]:
    return [*_names(context.parent), context.info_name] if context.parent else []


def _flags(command: Any) -> Iterator[tuple[str, Any]]:
    """Each flag of a command, or of the commands in a group, with its option."""
    if hasattr(command, "commands"):
        for each in command.commands.values():
            yield from _flags(each)
    elif isinstance(command, ConfiguredCommand):
        for option in command.params:
            for flag in (*option.opts, *option.secondary_opts):
                if flag.startswith("--"):
                    yield flag.removeprefix("--"), option


def _check(config: _Config, table: dict[str, Any], command: Any, names: list[str]) -> None:
    """The whole file, so that a typo shows at once, whichever command it is for."""
    commands, flags = getattr(command, "commands", {}), dict(_flags(command))
    for key, value in table.items():
        where = f"{config.path}: {'.'.join([*names, key])}"
        if isinstance(value, dict):
            if key not in commands:
                raise MisstepError(f"{where} is not a command{_hint(key, commands)}")
            if not any(_flags(commands[key])):
                raise MisstepError(f"{where} takes no defaults from a file: type its flags")
            _check(config, value, commands[key], [*names, key])
        elif key not in flags:
            raise MisstepError(f"{where} is not a flag{_hint(key, flags)}")
        elif key in _ONLY_TYPED:
            raise MisstepError(f"{where} cannot be set in a file: type --{key}")
        elif key in _ONLY_IN_A_TABLE and commands:
            raise MisstepError(f"{where} differs by command: put it in that command's table")


def _hint(key: str, known: Any) -> str:
    from difflib import get_close_matches

    return "".join(f": did you mean {near}?" for near in get_close_matches(key, known, 1))


def _defaults(config: _Config, command: Any, names: list[str], args: list[str]) -> dict[str, Any]:
    """By parameter. A command's table wins over its group's, and that over the top of the file."""
    flags, tables = dict(_flags(command)), [config.table]
    for name in names:
        inner = tables[-1].get(name)
        tables.append(inner if isinstance(inner, dict) else {})
    typed = {arg[2:].partition("=")[0] for arg in args if arg.startswith("--")}
    ignored = {flag for pair in _EXCLUSIVE if pair & typed for flag in pair - typed}
    ignored |= _NOT_INHERITED.get(" ".join(names), set()) - tables[-1].keys()
    return {
        flags[key].name: _as_typed(f"{config.path}: {key}", key, value, flags[key])
        for table in tables
        for key, value in table.items()
        if key in flags and key not in ignored and not isinstance(value, dict)
    }


def _as_typed(where: str, key: str, value: Any, option: Any) -> Any:
    if option.is_flag:
        if not isinstance(value, bool):
            raise MisstepError(f"{where} takes true or false, not {value!r}")
        return value != (f"--{key}" in option.secondary_opts)
    values = value if isinstance(value, list) and option.multiple else [value]
    if not all(type(each) in (str, int, float) for each in values):
        raise MisstepError(f"{where} takes text or a number, as it would be typed; not {value!r}")
    return list(map(str, values)) if option.multiple else str(value)
