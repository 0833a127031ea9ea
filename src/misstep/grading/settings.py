"""What it takes to repeat a run."""

from importlib.metadata import version
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct, field

from misstep.judges.base import Judge, JudgeOptions
from misstep.masking import Masker
from misstep.readers import Skipped

SETTINGS_FORMAT = 1


class RunSettings(Struct, kw_only=True):
    """The content of `run.json`. It never holds a key."""

    format: int = SETTINGS_FORMAT
    misstep_version: str = field(default_factory=lambda: version("misstep"))
    judge: str
    options: dict[str, Any] = {}
    """The judge's options that were set, by their keywords."""
    reference: bool = False
    mask: bool | list[str] = False
    """Whether secrets were masked, or a digest of each pattern that the user added."""
    inputs: list[str] = []
    input_format: str | None = None
    fingerprint: dict[str, Any] = {}
    skipped: list[Skipped] = []
    unlisted_skips: int = 0
    """How many more records were skipped than are listed."""

    @classmethod
    def of(cls, judge: Judge, options: JudgeOptions, **others: Any) -> Self:
        return cls(
            judge=judge.name,
            options=_recorded(options),
            mask=Masker(options.mask).recorded,
            fingerprint=dict(judge.fingerprint),
            **others,
        )


def _recorded(options: JudgeOptions) -> dict[str, Any]:
    recorded: dict[str, Any] = msgspec.to_builtins(options, enc_hook=str)
    recorded.pop("mask", None)
    if options.rubric:
        recorded["rubric"] = str(Path(options.rubric).resolve())
    if options.base_url:
        recorded["base_url"] = without_secrets(options.base_url)
    return recorded


def without_secrets(url: str) -> str:
    """Some gateways take their key in the address."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()
