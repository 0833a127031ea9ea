"""What the command and a worker say to each other. Messages travel in batches, in order."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from misstep.core.errors import MisstepError
from misstep.models.meter import Meter, Totals


class Recipe(Struct, frozen=True):
    """How a worker makes its own copy of a judge or model."""

    make: Callable[[Meter], Any]
    max_cost: float | None
    folder: str
    """The command's working folder, which relative paths start from."""
    keys: dict[str, str]

    def __repr__(self) -> str:
        return "Recipe(...)"  # It holds keys.


class Job(Struct):
    id: int
    call: bytes
    """A pickled async function of the judge or model."""


class Done(Struct):
    id: int
    result: Any = None
    error: MisstepError | None = None


class Reserve(Struct):
    """A worker asks for the money for one call."""

    id: int
    wanted: float
    needed: float


class Grant(Struct):
    id: int
    amount: float = 0
    refusal: str | None = None


class Release(Struct):
    id: int
    abandoned: bool


class Remark(Struct):
    """A warning for the user."""

    text: str


Order = Job | Grant
Event = Done | Reserve | Release | Remark


class News(Struct):
    totals: Totals
    """All that the worker has used, which includes the cost of each call that is released here."""
    events: list[Event]
