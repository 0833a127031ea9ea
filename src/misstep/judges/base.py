"""What a judge is, and the settings that shape one."""

import hashlib
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.errors import (
    CostLimitError,
    DeferredError,
    FatalServiceError,
    MisstepError,
    UnscoredError,
    check_above_zero,
)
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict

if TYPE_CHECKING:
    from misstep.masking import Masker
    from misstep.models.chat import ChatSettings
    from misstep.models.client import ChatClient
    from misstep.models.local import LocalModel
    from misstep.models.meter import Meter

K = TypeVar("K")
T = TypeVar("T")

Role = Literal["builtin", "chat", "reward", "panel", "custom"]
Connect = Callable[[str, "Meter", "ChatSettings"], "ChatClient"]

DEFAULT_CONCURRENCY = 16

_FOR_A_MODEL = ("base_url", "rubric", "votes", "critic", "temperature", "reasoning_effort")
_NOT_FOR_A_PROGRAM = ("base_url", "temperature", "reasoning_effort")
_MASK = re.compile(rb"\[secret:[0-9a-f]{8}\]")


class JudgeOptions(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Each field is a flag of `misstep grade` and a keyword of `misstep.grade`."""

    read_tools: tuple[str, ...] = ()
    """Patterns of tool names that change nothing."""
    write_tools: tuple[str, ...] = ()
    """Patterns of tool names that change something that can be changed back."""
    irreversible_tools: tuple[str, ...] = ()
    """Patterns of tool names that do what cannot be undone."""
    base_url: str | None = None
    """The model service's address, in place of its SDK's variable."""
    rubric: str | Path | None = None
    """A template file to use in place of the built-in rubric."""
    votes: int = 1
    """How many verdicts to sample for each run."""
    context_window: int | None = None
    """The model's window in tokens, where the service does not say."""
    max_tokens: int | None = None
    """The cap on a reply, thinking included."""
    temperature: float | None = None
    """Sent only when set."""
    reasoning_effort: str | None = None
    """Sent only when set."""
    deadline: float = 600
    """Seconds that one request may take, retries included."""
    price: tuple[float, float] | None = None
    """US dollars for a million input and output tokens, where no price is on record."""
    cache: bool = True
    """Whether replies are kept and reused."""
    critic: bool | None = None
    """Whether a chat model only names the first wrong step. Unset is no, except on ProcessBench."""
    threshold: float | None = None
    """A reward model's step is an error if it scores under this. Unset is 0.5."""
    prm_family: str | None = None
    """A reward model's family, where it cannot be told from the checkpoint."""
    trust_remote_code: bool = False
    """Whether a local checkpoint's own code may run."""
    device: str | None = None
    """Where a local model runs, as torch names it. Unset is a GPU where there is one."""
    batch_size: int | None = None
    """The most texts that a local model reads at once."""
    mask: bool | tuple[str, ...] = True
    """Whether secrets are masked, or further patterns to mask as well."""
    diagnoses: bool = False
    """No flag: a chat model is told that the run failed, and names the cause."""
    sentences: tuple[tuple[str, str], ...] = ()
    """No flag: the id and the words of each rule that has no expression."""

    def __post_init__(self) -> None:
        sizes = ("votes", "context_window", "max_tokens", "deadline", "batch_size")
        check_above_zero(**{name: getattr(self, name) for name in sizes})
        if not all(map(math.isfinite, (self.temperature or 0, *(self.price or ())))):
            raise MisstepError("--temperature and --price take finite numbers")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Options as a caller writes them: patterns may be one string, or any collection."""
        given = dict(keywords)
        mask = masking_from(given.pop("mask", None), given.pop("no_mask", None))
        patterns = {name: _patterns(given[name]) for name in given if name.endswith("_tools")}
        return cls(**{**given, **patterns, "mask": mask})

    def idle_with(self, spec: object) -> str | None:
        """A warning of flags that this judge ignores, as for a user who forgets --judge."""
        if spec == "builtin" and (flags := self._given(_FOR_A_MODEL)):
            return f"warning: the built-in judge ignores {flags}. To use a model, give --judge."
        if str(spec).startswith("command:") and (flags := self._given(_NOT_FOR_A_PROGRAM)):
            return f"warning: a program is not told {flags}. Put its own flags in the command."
        return None

    def _given(self, names: Iterable[str]) -> str:
        unset = JudgeOptions()
        given = (name for name in names if getattr(self, name) != getattr(unset, name))
        return ", ".join(f"--{name.replace('_', '-')}" for name in given)


def masking_from(mask: Any = None, no_mask: bool | None = None) -> bool | tuple[str, ...]:
    """The one setting that `--mask` and `--no-mask` make. No patterns is not "off"."""
    if no_mask and mask:
        raise MisstepError("give --mask or --no-mask, not both")
    if no_mask or isinstance(mask, bool):
        return bool(mask)
    return _patterns(mask) or True


def _patterns(value: Any) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value or ())


class Traits(NamedTuple):
    """What a judge says of itself, so that no caller has to guess from its name."""

    calls_service: bool = False
    costs_money: bool | None = False
    """None if Misstep cannot know, as with a user's own judge."""
    can_use_processes: bool = False
    """Whether copies of it may run in other processes on this machine."""
    can_batch: bool = False
    keyed_on_request: bool = False
    """Whether a verdict outlasts all changes that leave its `request` the same."""
    holds_weights: bool = False
    """Whether it loads a model into its process."""
    variables: tuple[str, ...] = ()
    """Prefixes of the environment variables that it reads, which a Ray worker must be sent."""


class Judge(ABC):
    """A kind of judge writes `fingerprint` and `judge`. Callers ask for a `checked_verdict`."""

    role: Role
    name: str
    """Its SPEC, as verdicts show it."""
    traits = Traits()
    masker: "Masker | None" = None
    may_see_secrets = False
    reads_rules = False
    """Whether it can be asked about `JudgeOptions.sentences`."""
    _digested: tuple[Trajectory, Trajectory] | None = None
    """A run is digested and then judged, and is masked only once for both."""

    @classmethod
    def load(cls, spec: str, options: JudgeOptions, meter: "Meter") -> "Judge":
        return cls(spec, options, meter)  # type: ignore[call-arg]

    @property
    @abstractmethod
    def fingerprint(self) -> Mapping[str, Any]:
        """The settings that shape its verdicts, as JSON. A free judge adds its `version`."""

    @abstractmethod
    async def judge(self, trajectory: Trajectory) -> Verdict:
        """Label one run. Raises `UnscoredError` rather than guess."""

    def request(self, trajectory: Trajectory) -> object:
        """All that the verdict on this run depends on, as JSON."""
        return [self._fingerprint_digest, trajectory]

    def local_models(self) -> list["LocalModel"]:
        return []

    def estimate(self, trajectory: Trajectory) -> None:  # noqa: B027 - most judges are free
        """Add what this run would cost to the judge's meter, calling nothing."""

    def reconnect(self, connect: Connect) -> None:  # noqa: B027 - only for one that `can_batch`
        """Reach each served chat model through a client that `connect` makes."""

    async def close(self) -> None:  # noqa: B027 - most judges hold nothing
        """Let go of connections. The judge can be used again afterwards."""

    def shown(self, run: Trajectory) -> Trajectory:
        """The run as `judge`, `request` and `estimate` are to be given it."""
        return self.masker.run(run) if self.masker and not self.may_see_secrets else run

    def request_digest(self, run: Trajectory) -> str:
        shown = self.shown(run)
        self._digested = run, shown
        request = jsonio.dumps([self.name, self.request(shown)], order="sorted")
        # A password's mask differs from one machine to the next, so masks count by their order.
        order: dict[bytes, int] = {}
        plain = _MASK.sub(lambda mask: b"[%d]" % order.setdefault(mask[0], len(order)), request)
        return hashlib.sha256(plain).hexdigest()

    async def checked_verdict(self, run: Trajectory) -> Verdict:
        """With secrets masked both ways. A failure that concerns only this run is unscored."""
        digested, self._digested = self._digested, None
        shown = digested[1] if digested and digested[0] is run else self.shown(run)
        try:
            verdict = await self.judge(shown)
            _check(verdict, shown)
        except (FatalServiceError, CostLimitError, DeferredError):
            raise
        except UnscoredError as error:
            verdict = Verdict.unscored(str(error))
        except Exception as error:  # noqa: BLE001 - a judge's bug must cost one run, not the job
            verdict = Verdict.unscored(f"the judge failed with {type(error).__name__}: {error}")
        if not self.masker:
            return verdict
        # A run that masking left as it was has no secret to quote, and need not be searched again.
        is_clean = shown is run and not self.may_see_secrets
        return self.masker.verdict(verdict, Trajectory(messages=[]) if is_clean else run)

    @cached_property
    def _fingerprint_digest(self) -> str:
        return jsonio.digest(dict(self.fingerprint))


def _check(verdict: Verdict, run: Trajectory) -> None:
    if verdict.status == "unscored":
        raise UnscoredError(verdict.error or "the judge gave no verdict")
    if verdict.diagnosis:
        return
    steps = set(run.steps)
    if strays := (verdict.step_labels.keys() | verdict.steps.keys()) - steps:
        raise UnscoredError(f"the judge labelled message {min(strays)}, which is not a step")
    # A judge may stop at the first error. A gap before it could hide an earlier one.
    gap = min(steps - verdict.step_labels.keys(), default=None)
    if gap is not None and (verdict.first_error is None or gap < verdict.first_error):
        raise UnscoredError(f"the judge gave no label for step {gap}")
    for step, finding in verdict.steps.items():
        cause = finding.cause
        if cause is not None and (cause >= step or verdict.step_labels.get(cause) != -1):
            raise UnscoredError(f"step {step} names the cause {cause}, which is no earlier error")


async def in_turn(ask: Callable[[K], Awaitable[T]], items: Iterable[K]) -> list[T]:
    """One at a time. Those after a deferred one are still asked, to share its batch."""
    answers: list[T] = []
    is_deferred = False  # The error itself would keep this frame, and so the run, in memory.
    for item in items:
        try:
            answers.append(await ask(item))
        except DeferredError:
            is_deferred = True
        except UnscoredError:
            if not is_deferred:
                raise
            break
    if is_deferred:
        raise DeferredError
    return answers
