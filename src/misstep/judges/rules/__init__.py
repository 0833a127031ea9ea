"""A user's policy as rules, checked beside any judge."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from misstep.judges.rules.rulebook import Rulebook


def rulebook_from(
    rules: object = None, rule: str | Iterable[str] | None = None
) -> "Rulebook | None":
    """From `--rules` and `--rule`. With neither, CEL is not even imported."""
    if rules is None and not rule:
        return None
    from misstep.judges.rules.rulebook import Rulebook

    return Rulebook.load(rules, rule)
