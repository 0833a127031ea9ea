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
from misstep.evaluation.setting import Setting
from misstep.evaluation.suites import Suite
from misstep.judges.base import JudgeOptions
from misstep.judges.registry import is_chat_model
from misstep.readers.predictions import Recorded

SCORES = "scores.json"


class BenchCard(Scorecard, kw_only=True):
    """What `misstep bench --json` prints."""

    setting: Setting


def with_defaults(options: JudgeOptions, suite: Suite, spec: str) -> JudgeOptions:
    """ProcessBench asks a chat model only for the first error, unless the user says otherwise."""
    if options.critic is None and suite.first_error_only and is_chat_model(spec):
        return msgspec.structs.replace(options, critic=True)
    return options


def check_scoring(cases: Cases, options: ScoreOptions) -> None:
    """Find a mistake in the scoring flags before the judging is paid for."""
    if options.tune_on is not None and options.tune_on not in cases.subsets:
        raise MisstepError(
            f"--tune-on {options.tune_on}: the subsets to be judged are {', '.join(cases.subsets)}"
        )


def score_bench(
    cases: Cases, verdicts: Iterable[Verdict], setting: Setting, options: ScoreOptions
) -> Scored:
    judge = Recorded(setting.judge, {verdict.record_id: verdict for verdict in verdicts})
    card, joined = score_judges([judge], AnswerKey(cases.runs), options)
    card.notes[:0] = setting.notes
    if card.judges[0].overall.f1 is None:
        card.notes.append("F1 is undefined unless each subset has both a faulty and a clean case.")
    return Scored(BenchCard(**msgspec.structs.asdict(card), setting=setting), joined)


def write_scores(scored: Scored, folder: Path) -> None:
    with replacing(folder / SCORES) as file:
        file.write(jsonio.pretty(scored.card))


def write_predictions(scored: Scored, suite: Suite, folder: Path) -> None:
    """As they were scored, so at the tuned threshold if there is one."""
    [(judge, pairs, _)] = scored.joined
    for name, lines in suite.prediction_files(pairs, judge.name).items():
        with replacing(folder / name) as file:
            file.writelines(jsonio.dumps(line) + b"\n" for line in lines)
