"""Arguments against a tool's schema, which may be in a dialect, invalid or hostile."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from misstep.core import jsonio
from misstep.core.words import brief

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_TYPES = {name: name for name in ("object", "array", "string", "number", "integer", "boolean")} | {
    "null": "null",
    "dict": "object",
    "list": "array",
    "tuple": "array",
    "str": "string",
    "float": "number",
    "double": "number",
    "int": "integer",
    "bool": "boolean",
}
_TYPE_NAMES: dict[type, set[str]] = {
    dict: {"object"},
    list: {"array"},
    str: {"string"},
    float: {"number"},
    int: {"integer", "number"},
    bool: {"boolean"},
}
_PLAIN_KEYWORDS = {"type", "enum", "items", "properties", "required", "additionalProperties"}
_LIMITS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)
_DEFINITIONS = ("$defs", "definitions")
_LONGEST_MATCHED = 100
_REPEATS = re.compile(r"[*+?]|,\d{0,9}\}")
_REPEATED_GROUP = re.compile(r"\)[*+{]")


def violation(arguments: dict[str, Any], schema: dict[str, Any]) -> str | None:
    """The first way in which the arguments break the schema, in words."""
    required = schema.get("required")
    # Models, and strict modes, send null for an option that they do not use.
    given = {
        name: value
        for name, value in arguments.items()
        if value is not None or (isinstance(required, list) and name in required)
    }
    try:
        encoded = jsonio.dumps(schema)
        if _plainly_fits(given, _sound_schema(encoded)):
            return None
        error = next(_validator(encoded).iter_errors(given), None)
    except RecursionError:
        return None
    if error is None:
        return None
    where = ".".join(map(str, error.absolute_path))
    shown = repr(error.instance)
    message = error.message.replace(shown, brief(shown))[:200]
    return f"in `{brief(where)}`, {message}" if where else message


def _plainly_fits(value: object, schema: Any) -> bool:
    """Most calls do, and need no validator, which is slow. If in doubt, it is False."""
    if schema is False or not schema.keys() <= _PLAIN_KEYWORDS:
        return False
    if "type" in schema and _TYPE_NAMES.get(type(value), set()).isdisjoint(schema["type"]):
        return False
    if "enum" in schema and not (isinstance(value, str) and value in schema["enum"]):
        return False
    if isinstance(value, list):
        return all(_plainly_fits(item, schema.get("items", {})) for item in value)
    if isinstance(value, dict):
        fields, other = schema.get("properties", {}), schema.get("additionalProperties", {})
        return all(name in value for name in schema.get("required", ())) and all(
            _plainly_fits(item, fields.get(name, other)) for name, item in value.items()
        )
    return True


@lru_cache(maxsize=1024)
def _validator(encoded: bytes) -> "Validator":
    return _validator_class()(_sound_schema(encoded))


@lru_cache(maxsize=1024)
def _sound_schema(encoded: bytes) -> dict[str, Any]:
    schema = jsonio.loads(encoded)
    local = {
        f"#/{section}/{name}"
        for section in _DEFINITIONS
        if isinstance(schema.get(section), dict)
        for name in schema[section]
        if name.isidentifier()
    }
    return _sound(schema, local)


@lru_cache(maxsize=1)
def _validator_class() -> "type[Validator]":
    # Imported late: it takes longer to load than a hundred runs take to judge.
    from jsonschema import Draft202012Validator, validators

    match = Draft202012Validator.VALIDATORS["pattern"]

    def match_short_text(validator: Any, pattern: str, value: Any, schema: Any) -> Any:
        if isinstance(value, str) and len(value) <= _LONGEST_MATCHED:
            yield from match(validator, pattern, value, schema)

    extended: type[Validator] = validators.extend(  # type: ignore[no-untyped-call]
        Draft202012Validator, {"pattern": match_short_text}
    )
    return extended


def _sound(schema: object, local: set[str]) -> dict[str, Any]:
    """The well-formed keywords alone. Dropping one only loosens, and no remote `$ref` is kept."""
    if not isinstance(schema, dict):
        return {}
    kept = _plain_keywords(schema)
    if isinstance(reference := schema.get("$ref"), str) and reference in local:
        kept["$ref"] = reference
    for name in ("properties", *_DEFINITIONS):
        if isinstance(parts := schema.get(name), dict):
            kept[name] = {key: _sound(part, local) for key, part in parts.items()}
    # Loosened branches may overlap, so `oneOf` has to become `anyOf`.
    for name, loose in (("allOf", "allOf"), ("oneOf", "anyOf"), ("anyOf", "anyOf")):
        if isinstance(parts := schema.get(name), list) and parts:
            kept[loose] = [_sound(part, local) for part in parts]
    for name, rival in (("items", "prefixItems"), ("additionalProperties", "patternProperties")):
        if name in schema and rival not in schema:
            kept[name] = schema[name] is not False and _sound(schema[name], local)
    return kept


def _plain_keywords(schema: dict[str, Any]) -> dict[str, Any]:
    kept = {name: schema[name] for name in _LIMITS if type(schema.get(name)) in (int, float)}
    named = schema.get("type")
    types = [_TYPES.get(str(one).lower()) for one in (named if type(named) is list else [named])]
    nullable = schema.get("nullable") is True
    if types and all(types):
        kept["type"] = [*types, "null"] if nullable else types
    if isinstance(required := schema.get("required"), list):
        # A schema that requires a field which it does not list is itself at fault.
        listed = fields if isinstance(fields := schema.get("properties"), dict) and fields else None
        kept["required"] = [
            name for name in required if isinstance(name, str) and (not listed or name in listed)
        ]
    # On an array, an enum is nearly always meant for its items.
    if isinstance(schema.get("enum"), list) and schema["enum"] and types != ["array"]:
        kept["enum"] = [*schema["enum"], None] if nullable else schema["enum"]
    if "const" in schema:
        kept["const"] = schema["const"]
    if _is_quick(schema.get("pattern")):
        kept["pattern"] = schema["pattern"]
    return kept


def _is_quick(pattern: object) -> bool:
    """Whether a pattern compiles and has too few choices to backtrack for long."""
    if not isinstance(pattern, str) or _REPEATED_GROUP.search(pattern):
        return False
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        return False
    return len(_REPEATS.findall(pattern)) <= 3 and pattern.count("|") <= 10
