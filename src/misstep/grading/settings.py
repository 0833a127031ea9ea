"""`run.json`: what it takes to repeat a job."""

from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec
from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.files import RUN_STORE, RUN_VERDICTS
from misstep.judges.base import Judge, JudgeOptions
from misstep.judges.released import FIRST_RUBRIC
from misstep.masking import Masker
from misstep.models.local import LocalModel
from misstep.models.meter import Refusal
from misstep.readers import Skipped

VERDICTS = RUN_VERDICTS
SETTINGS = "run.json"
SETTINGS_FORMAT = 2
"""In format 1, verdicts were keyed on their judge's source. `reuse.py` migrates them."""


class JobSettings(Struct, kw_only=True):
    """The content of `run.json`. It never holds a key."""

    format: int = SETTINGS_FORMAT
    misstep_version: str = field(default_factory=lambda: version("misstep"))
    judge: str
    options: dict[str, Any] = {}
    """The judge's options that were set, by their keywords."""
    refused: dict[str, dict[str, Any]] | UnsetType = UNSET
    """By model, the options that were set but not used, since its service refused them."""
    rules: str | UnsetType = UNSET
    """The rules file, where one was given. It is found as the inputs are."""
    reference: bool = False
    mask: bool | list[str] = False
    """Whether secrets were masked, or a digest of each pattern that the user added."""
    inputs: list[str] = []
    inputs_from: str = ".."
    """The folder that relative inputs start from, as a path from the run folder."""
    input_format: str | None = None
    fingerprint: dict[str, Any] = {}
    local_models: list[LocalModel] = []
    skipped: list[Skipped] = []
    unlisted_skips: int = 0
    """How many more records were skipped than are listed."""
    migrated_from: "JobSettings | UnsetType" = UNSET
    """The folder's last settings in format 1, by which verdicts that it set aside are found."""
    refusals: dict[str, frozenset[Refusal]] | UnsetType = UNSET
    """Only in the store: those of each judge whose verdicts it may hold, by `_judge_key`."""

    @classmethod
    def of(cls, judge: Judge, options: JudgeOptions, **others: Any) -> Self:
        return cls(
            judge=judge.name,
            options=_recorded(options),
            mask=Masker(options.mask).recorded,
            fingerprint=dict(judge.fingerprint),
            local_models=judge.local_models(),
            **others,
        )

    def following(self, last: "JobSettings") -> Self:
        """These settings, for a folder whose last job had `last`."""
        old = replace(last, skipped=[]) if last.format == 1 else last.migrated_from
        return replace(self, migrated_from=old, refusals=last.refusals)

    def with_refusals(self, now: frozenset[Refusal], *, fresh: bool) -> Self:
        """A `fresh` job's verdicts replace the earlier ones, and so its refusals do too."""
        known, key = self.refusals or {}, self._judge_key()
        before = known.get(key, frozenset())
        own = now if fresh else now | before
        return self if own == before else replace(self, refusals=known | {key: own})

    def as_used(self) -> Self:
        """For `run.json`: what a service refused stands apart from what shaped the verdicts."""
        refused: dict[str, dict[str, Any]] = {}
        for model, name, value in sorted((self.refusals or {}).get(self._judge_key(), ())):
            refused.setdefault(model, {})[name] = value
        names = {name for each in refused.values() for name in each}
        return replace(
            self,
            options={name: value for name, value in self.options.items() if name not in names},
            fingerprint=self.fingerprint | dict.fromkeys(names & self.fingerprint.keys()),
            refused=refused or UNSET,
            refusals=UNSET,
        )

    def _judge_key(self) -> str:
        return jsonio.digest([self.judge, self.fingerprint])


def is_run_folder(path: Path) -> bool:
    return (path / RUN_STORE).is_file() and (path / SETTINGS).is_file()


def read_settings(path: Path) -> JobSettings | None:
    """The settings of the run folder that `path` is, or whose verdicts it is."""
    file = (path.parent if path.name == VERDICTS else path) / SETTINGS
    if not file.is_file():
        return None
    try:
        return jsonio.decode_stored(file.read_bytes(), JobSettings, file, SETTINGS_FORMAT)
    except ValueError as error:
        raise MisstepError(f"{file} is damaged: {error}") from None


def used_first_rubric(path: Path, judge: str) -> bool:
    """Whether this judge's verdicts in a folder came of the first built-in rubric."""
    with suppress(MisstepError):  # A damaged `run.json` is written again by the job.
        settings = read_settings(path)
        for each in (settings, settings and settings.migrated_from):
            if each and each.judge == judge:
                return each.fingerprint.get("rubric") == FIRST_RUBRIC
    return False


def check_masking(path: Path, masker: Masker) -> None:
    """A run folder keeps only digests of its patterns, so they cannot be taken from it."""
    settings = read_settings(path) if is_run_folder(path) else None
    if settings and isinstance(settings.mask, list) and masker.is_on:
        given = masker.recorded
        if not (isinstance(given, list) and set(settings.mask) <= set(given)):
            raise MisstepError(
                f"{path} was graded with --mask: give the same patterns again, or --no-mask"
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
