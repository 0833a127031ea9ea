"""How much input is too much. Each limit is well above real logs."""

import gc

from misstep.core.errors import RecordError
from misstep.core.skips import REST_LEFT

MIB = 2**20

RECORD_BYTES = 512 * MIB
"""A line, a document that is not JSON lines, or a member of an archive."""

CELL_CHARACTERS = 64 * MIB
"""One cell of a table in CSV."""

NESTING = 200
"""Lists and objects inside one another."""

EXPANSION = 500
"""Unpacked bytes for each packed byte, once there are more than `FREE_BYTES`."""

FREE_BYTES = 256 * MIB

FAULTS_IN_A_ROW = 100_000
"""Unreadable records, after which the rest of a file is left."""

FAULTS_IN_A_DOCUMENT = 200
"""The same for a document that is not JSON lines, where each one takes longer to place."""

TOO_DEEP = f"nested too deeply (the limit is {NESTING} levels)"
NO_MEMORY = "there is not enough memory to read it; save it as JSON lines, one run on each"


def too_large(what: str, lost: str = REST_LEFT) -> str:
    limit = f"{RECORD_BYTES // MIB} MiB"
    return f"{what} is over the limit of {limit}, so {lost}; save one run on each line"


def too_many_faults(limit: int, where: str) -> str:
    return f"the limit of {limit:,} unreadable records {where} is passed, so {REST_LEFT}"


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_BYTES, EXPANSION * packed):
        raise RecordError(
            f"it unpacks to over {EXPANSION} times its size, which is the limit, so {REST_LEFT}; "
            "if it really is a log, unpack it first"
        )


def is_too_deep(value: object) -> bool:
    level, depth = [value], 0
    while level and depth <= NESTING:
        # The collector lists what JSON containers hold far faster than a loop in Python.
        level, depth = gc.get_referents(*level), depth + 1
    return bool(level)
