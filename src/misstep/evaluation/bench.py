"""One judge on one benchmark: all that comes before the judging, and all that comes after."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.files import replacing
from misstep.core.verdict import Verdict
from misstep.evaluation.cases import Cases
from misstep.evaluation.inputs import AnswerKey, ScoreOptions
from misstep.evaluation.scoring import Scorecard, Scored, score_judges
from misstep.evaluation.setting import Setting, describe
from misstep.evaluation.suites import Suite
from misstep.grading.job import Input
from misstep.judges.base import JudgeOptions
from misstep.judges.registry import judge_class
from misstep.metrics.protocols import Pair
from misstep.readers.predictions import Recorded

SCORES = "scores.json"


class BenchCard(Scorecard, kw_only=True):
    """What `misstep bench --json` prints."""

    setting: Setting


class Bench:
    """A mistake in the scoring flags is found here, before the judging is paid for."""

    def __init__(
        self,
        suite: Suite,
        cases: Cases,
        spec: str,
        options: JudgeOptions,
        *,
        blind: bool,
        tune_on: str | None,
        seed: int,
    ) -> None:
        # ProcessBench asks a chat model only for the first error, unless the user says otherwise.
        if options.critic is None and suite.first_error_only and judge_class(spec).role == "chat":
            options = msgspec.structs.replace(options, critic=True)
        self._scoring = ScoreOptions(threshold=options.threshold, tune_on=tune_on, seed=seed)
        if tune_on is not None and tune_on not in cases.subsets:
            raise MisstepError(
                f"--tune-on {tune_on}: the subsets to be judged are {', '.join(cases.subsets)}"
            )
        self._suite, self._runs = suite, cases.runs
        self._setting = describe(suite, cases, spec, options, blind=blind, tune_on=tune_on)
        self.options = options
        self.reference = bool(suite.official_reference) and not blind
        self.input = Input(cases.runs, list(map(str, cases.inputs)), skipped=cases.skipped)

    def score(self, verdicts: Iterable[Verdict], folder: Path) -> Scored:
        """The scores are also written in the folder."""
        setting = self._setting
        judge = Recorded.of(list(verdicts), setting.judge)
        card, joined = score_judges([judge], AnswerKey(self._runs), self._scoring)
        card.notes[:0] = setting.notes
        if card.judges[0].overall.f1 is None:
            card.notes.append(
                "F1 is undefined unless each subset has both a faulty and a clean case."
            )
        scored = Scored(BenchCard(**msgspec.structs.asdict(card), setting=setting), joined)
        with replacing(folder / SCORES) as file:
            file.write(jsonio.pretty(scored.card))
        return scored

    def prediction_names(self) -> list[str]:
        pairs = [Pair(run, None) for run in self._runs]
        return list(self._suite.prediction_files(pairs, self._setting.judge))

    def write_predictions(self, scored: Scored, folder: Path) -> None:
        """As they were scored, so at the tuned threshold if there is one."""
        [(judge, pairs, _)] = scored.joined
        for name, lines in self._suite.prediction_files(pairs, judge.name).items():
            with replacing(folder / name) as file:
                file.writelines(jsonio.dumps(line) + b"\n" for line in lines)
