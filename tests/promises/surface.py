"""All that a program may rely on, as one promise on each line."""

import inspect
import re
from enum import EnumType
from pathlib import Path
from typing import get_args

from msgspec import inspect as shapes
from typer.main import get_command

import misstep
from misstep.adapters.langgraph import GuardedToolNode
from misstep.adapters.openai_agents import GuardedAgent
from misstep.cli import app
from misstep.judges.base import JudgeOptions
from misstep.training.reward.record import Record
from scripts.command_reference import commands
from tests.promises.tour import stored_json, tour

RECORD = Path(__file__).with_name("promised.txt")

_STORED = (
    "run/run.json",
    "run/verdicts.jsonl",
    "applied/verdicts.jsonl",
    "diagnosed/diagnoses.jsonl",
    "named/diagnoses.jsonl",
    "named/patterns.json",
    "reviewed.jsonl",
    "questions/questions.jsonl",
    "questions/questions.reviews.jsonl",
    "probed/0/answers.jsonl",
    "probed/0/probe.json",
    "rollouts/rollouts.jsonl",
    "exported/*/train.jsonl",
)
# The tour's own names and ids have a digit or a capital, and no field's name does but these.
_A_NAME_OR_ID = re.compile(r"(?!.*(f1|p50|p95|p99)).*[A-Z0-9]")
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "text", list: "list"}


def promised():
    return RECORD.read_text().splitlines()


def surface():
    """It takes the tour, so it writes in the working folder."""
    documents = tour() | {
        path.as_posix(): stored_json(path) for pattern in _STORED for path in Path().glob(pattern)
    }
    fields = (line for name, each in documents.items() for line in _fields(f"json {name}: ", each))
    trained = _declared_fields("json train --json: ", shapes.type_info(Record))
    return sorted({*_python(), *_flags(), *fields, *trained})


def _python():
    public = {f"misstep.{name}": getattr(misstep, name) for name in misstep.__all__}
    for name, thing in public.items():
        yield from _callable(f"python {name}", thing)
        ours = (each for each in getattr(thing, "__mro__", ()) if "misstep." in each.__module__)
        members = {member for each in ours for member in vars(each)}
        for member in (each for each in members if each == "__call__" or each[0] != "_"):
            yield from _callable(f"python {name}.{member}", getattr(thing, member))
    yield from _callable("python **options", JudgeOptions)
    # The rest of an adapter is its framework's to keep.
    for adapter in (GuardedAgent, GuardedToolNode):
        ours, theirs = (inspect.signature(each).parameters for each in adapter.__mro__[:2])
        name = f"python {adapter.__module__}.{adapter.__name__}"
        yield from (f"{name} takes {each}" for each in ours.keys() - theirs.keys())


def _callable(name, thing):
    yield f"{name} {'is awaited' if inspect.iscoroutinefunction(thing) else 'exists'}"
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return
    given = inspect.signature(thing).parameters.values()
    named = [each for each in given if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    yield f"{name} needs ({', '.join(each.name for each in named if each.default is each.empty)})"
    for place, each in enumerate(given):
        is_placed = each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        bare = each.replace(annotation=each.empty, default=_steady(each.default))
        yield f"{name} takes {bare} at {place}" if is_placed else f"{name} takes {bare}"


def _steady(default):
    return sorted(default) if isinstance(default, set | frozenset) else default


def _flags():
    for name, command in ({"misstep": get_command(app)} | commands()).items():
        name = f"command {name}"
        yield f"{name} needs ({', '.join(p.opts[0] for p in command.params if p.required)})"
        for place, each in enumerate(command.params):
            if each.param_type_name == "argument":
                yield f"{name} takes {'many' if each.nargs == -1 else 'one'} at {place}"
            else:
                yield from _flag(f"{name} takes", each)
            yield from (f"{name} takes {each.opts[0]} {choice}" for choice in _choices(each))


def _choices(parameter):
    kind = parameter.type_descriptor.annotation
    for each in (kind, *get_args(kind)):
        if isinstance(each, EnumType):
            yield from (member.value for member in each)
        elif isinstance(each, str):
            yield each


def _flag(lead, option):
    value = "" if option.is_flag else " VALUE..." if option.multiple else " VALUE"
    yield from (f"{lead} {flag}{value}" for flag in (*option.opts, *option.secondary_opts))
    if option.default is not None:
        default = getattr(option.default, "value", option.default)
        yield f"{lead} {option.opts[0]}, by default {default}"


def _fields(path, value):
    if isinstance(value, dict):
        for key, each in value.items():
            inner = f"{path}.{'*' if _A_NAME_OR_ID.match(key) else key}"
            yield inner if each is None else f"{inner} {_JSON_TYPES.get(type(each), 'object')}"
            yield from _fields(inner, each)
    elif isinstance(value, list):
        for each in value:
            yield from _fields(f"{path}[]", each)


def _declared_fields(path, shape):
    """For a command that is too slow for the tour."""
    for each in getattr(shape, "types", ()):
        yield from _declared_fields(path, each)
    for field in shape.fields if isinstance(shape, shapes.StructType) else ():
        yield f"{path}.{field.encode_name}"
        yield from _declared_fields(f"{path}.{field.encode_name}", field.type)
