"""Labels each step by a reward model's score for it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Protocol

from misstep.core.errors import FatalServiceError, MisstepError
from misstep.core.step_scores import DEFAULT_THRESHOLD, scored_verdict
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Finding, Verdict
from misstep.judges.base import Judge, JudgeOptions, Traits
from misstep.judges.prm.families import family_called, family_of_name
from misstep.judges.prm.scorers import DEFAULT_BATCH_SIZE, LocalScorer, ServedScorer
from misstep.judges.prm.solution import Solution
from misstep.judges.prm.trained import CONFIG_KEY, Chances, TrainedScorer, label_of
from misstep.models.cache import Cache
from misstep.models.local import Checkpoint, LocalModel
from misstep.models.meter import Meter
from misstep.models.pooling import PoolingClient
from misstep.models.tokens import estimate_tokens

VERSION = 1
"""Raise it when a run is laid out or scored in another way. A golden test checks."""


class Scorer(Protocol):
    @property
    def fingerprint(self) -> Mapping[str, Any]: ...

    async def score(self, solution: Solution) -> list[float]:
        """Each step's chance of being right."""

    def estimate(self, tokens: int) -> None: ...

    async def close(self) -> None: ...


class PrmJudge(Judge):
    role = "reward"

    def __init__(self, spec: str, options: JudgeOptions, meter: Meter) -> None:
        self.name = spec
        self._family_name = options.prm_family
        self._threshold = DEFAULT_THRESHOLD if options.threshold is None else options.threshold
        if not 0 <= self._threshold <= 1:
            raise MisstepError(f"--threshold must be from 0 to 1, not {self._threshold}")
        self._options, self._meter = options, meter
        model = spec.partition(":")[2]
        family = None if options.prm_family is None else family_called(options.prm_family)
        self._checkpoint: Checkpoint | None = None
        self._scorer: Scorer
        if options.base_url:
            client = PoolingClient(
                model, options.base_url, meter, deadline=options.deadline, price=options.price
            )
            family = family or family_of_name(model)
            self._scorer = ServedScorer(client, family, Cache(options.cache), meter)
            self.traits = Traits(
                keyed_on_request=True, calls_service=True, costs_money=True, variables=("OPENAI_",)
            )
        else:
            self._checkpoint = Checkpoint(
                model, trust_remote_code=options.trust_remote_code, device=options.device
            )
            self._scorer = LocalScorer(self._checkpoint, family, options, meter)
            self.traits = Traits(keyed_on_request=True, holds_weights=True, variables=("HF_TOKEN",))

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        return {
            **self._scorer.fingerprint,
            "family": self._family_name,
            "threshold": float(self._threshold),
            "version": VERSION,
        }

    def request(self, trajectory: Trajectory) -> object:
        return [self._fingerprint_digest, trajectory.messages, trajectory.tools]

    async def judge(self, trajectory: Trajectory) -> Verdict:
        if self._trained:
            verdict = self._verdict(await self._trained.score(trajectory))
        else:
            chances = await self._scorer.score(Solution.of(trajectory))
            scores = dict(zip(trajectory.steps, chances, strict=True))
            verdict = scored_verdict(scores, self._threshold)
        for step, finding in verdict.steps.items():
            if verdict.step_labels[step] == -1 and finding.probabilities:
                # The threshold goes unnamed, since `misstep score` may apply another.
                finding.reason = f"The reward model scores it {1 - finding.probabilities[-1]:.3f}."
        return verdict

    def local_models(self) -> list[LocalModel]:
        batch_size = self._options.batch_size or DEFAULT_BATCH_SIZE
        return [self._checkpoint.as_run(batch_size)] if self._checkpoint else []

    def estimate(self, trajectory: Trajectory) -> None:
        problem, steps = Solution.of(trajectory)
        self._scorer.estimate(estimate_tokens("\n".join([problem, *steps])))

    async def close(self) -> None:
        await self._scorer.close()

    @cached_property
    def _trained(self) -> TrainedScorer | None:
        """A model from `misstep train` says so itself, and belongs to no family."""
        if not self._checkpoint or CONFIG_KEY not in self._checkpoint.settings:
            return None
        if self._family_name or self._options.context_window:
            raise FatalServiceError(
                f"{self._checkpoint.name} must read steps as it did in training: "
                "leave out --prm-family and --context-window"
            )
        batch_size = self._options.batch_size or DEFAULT_BATCH_SIZE
        return TrainedScorer(self._checkpoint, batch_size, self._meter)

    def _verdict(self, steps: Mapping[int, Chances]) -> Verdict:
        return Verdict(
            step_labels={step: label_of(each, self._threshold) for step, each in steps.items()},
            steps={step: Finding(probabilities=each) for step, each in steps.items()},
        )
