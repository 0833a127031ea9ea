"""A judge's fingerprint as format 1 made it, to find what was stored under that.

Format 1 put a digest of the judge's source where there is now a version, or nothing.
"""

from collections.abc import Mapping
from typing import Any

from misstep.core.jsonio import digest

FIRST_RUBRIC = "f95141fbc288f994"
"""In a fingerprint, the digest of the first built-in rubric."""

_CHAT = "db007ad17238921b"
# By a field that only that kind of judge has. These are the digests of its version 1.
_SOURCE = {
    "read_tools": "5f13de03ba453369",
    "rubric": _CHAT,
    "critic": ["940e92433216c23a", _CHAT],
    "family": "e3c942fdd7a0e5ba",
    "panel": "233855803870757e",
}
_MASKING = "cf123397e95e8948"


def mask_digest(recorded: bool | list[str]) -> str | None:
    """With patterns of the user's, only a fingerprint that format 1 wrote has the true one."""
    return _MASKING if recorded is True else digest(recorded) if recorded else None


def as_released(fingerprint: Mapping[str, Any], mask: str | None) -> dict[str, Any]:
    """`mask` is the masking's digest, or None if it is off.

    Versions are left out. A free judge that only had a part in a panel's verdict, or in a
    rollout, is no reason to pay for those again when it changes.
    """
    then = {field: value for field, value in fingerprint.items() if field != "version"}
    for field in _SOURCE.keys() & then.keys():
        then["code"] = _SOURCE[field]
    if members := then.get("members"):
        return then | {"members": {name: as_released(each, mask) for name, each in members.items()}}
    return then | {"mask": mask} if mask else then


def released_mask(fingerprint: Mapping[str, Any]) -> str | None:
    """The masking's digest in a fingerprint that format 1 wrote."""
    member = next(iter(fingerprint.get("members", {}).values()), None)
    return released_mask(member) if member else fingerprint.get("mask")
