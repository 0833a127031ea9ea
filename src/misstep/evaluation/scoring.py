"""Score judges against labels, with baselines, intervals and error analysis."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.evaluation.inputs import (
    AnswerKey,
    Inputs,
    Joined,
    ScoreOptions,
    join,
    joining_notes,
    on_shared_runs,
)
from misstep.evaluation.published import SUBSETS, published
from misstep.labelling.truth import ReviewCounts
from misstep.metrics.bootstrap import Difference, Estimate, estimate
from misstep.metrics.error_analysis import ErrorAnalysis, analyse_errors
from misstep.metrics.intervals import Correlation, correlate
from misstep.metrics.policies import Policy, RightAnswers, policies, right_answers
from misstep.metrics.protocols import EVERY_STEP, FIRST_ERROR, Pair, Protocol, Scores
from misstep.readers.predictions import Recorded

SCORECARD_FORMAT = 1

_THINKING = re.compile(r"(?<![a-z])(?<!non-)(?<!no-)(thinking|reasoning)(?![a-z])")
_VARIANT_WORDS = re.compile(r"\(.*?\)|(non?-?)?(thinking|reasoning)|instruct|[\W_]")


class Entry(Struct, kw_only=True, omit_defaults=True):
    """A row of the leaderboard."""

    name: str
    overall: Scores
    subsets: dict[str, Scores]


class JudgeEntry(Entry, kw_only=True):
    without_label: int
    """Predictions that have no label, and so were left out."""
    diagnosis: ErrorAnalysis
    """The field keeps its released JSON name."""
    threshold: float | None = None
    """For a judge that gives step scores."""
    fall_off: Estimate | None = None
    """On ProcessBench, F1 on the hardest subset minus F1 on the easiest."""


class ThinkingEffect(Struct):
    plain: str
    thinking: str
    differences: dict[str, Difference]


class Scorecard(Struct, kw_only=True):
    """As JSON, it is what `misstep score --json` prints."""

    format: int = SCORECARD_FORMAT
    protocol: str
    seed: int
    judges: list[JudgeEntry]
    """In the order given."""
    baselines: list[Entry]
    published: list[Entry]
    outcome_correlation: Correlation | None
    """Between outcome accuracy and step accuracy, across judges."""
    thinking: list[ThinkingEffect]
    policies: list[Policy]
    right_answers: dict[str, RightAnswers]
    review: ReviewCounts | None = None
    """For labels that came from a review."""
    notes: list[str]
    """Caveats on the figures."""


class Scored(NamedTuple):
    card: Scorecard
    joined: list[Joined]


def score(inputs: Inputs, options: ScoreOptions) -> Scored:
    judges, truth = inputs.read_labelled()
    scored = score_judges(judges, AnswerKey(truth.runs.values()), options)
    scored.card.review = truth.review_counts()
    scored.card.notes[:0] = inputs.warnings
    return scored


def score_judges(judges: Sequence[Recorded], key: AnswerKey, options: ScoreOptions) -> Scored:
    protocol, seed = key.protocol, options.seed
    joined = [join(judge, key, options) for judge in judges]
    scored_ids = {pair.truth.record_id for each in joined for pair in each.pairs}
    runs = [run for run in key.runs if run.record_id in scored_ids]
    entries = [_entry(each, key, seed) for each in joined]
    baseline = "always +1" if protocol is EVERY_STEP else "always “no error”"
    overall, subsets = protocol.score([Pair(run, _all_good(run)) for run in runs], seed)
    papers = published(protocol, subsets) if key.is_benchmark else {}
    card = Scorecard(
        protocol=protocol.name,
        seed=seed,
        judges=entries,
        baselines=[Entry(name=baseline, overall=overall, subsets=subsets)],
        published=[
            Entry(name=name, overall=whole, subsets=parts)
            for name, (whole, parts) in papers.items()
        ],
        outcome_correlation=_outcome_correlation(entries),
        thinking=list(_thinking_effects(joined, protocol, seed)),
        policies=policies(runs) if protocol is EVERY_STEP else [],
        right_answers=right_answers(runs),
        notes=[*_notes(joined, runs, key, options), *_interval_notes(entries)],
    )
    return Scored(card, joined)


def _entry(joined: Joined, key: AnswerKey, seed: int) -> JudgeEntry:
    judge, pairs, threshold = joined
    overall, subsets = key.protocol.score(pairs, seed)
    entry = JudgeEntry(
        name=judge.name,
        overall=overall,
        subsets=subsets,
        without_label=len(judge.verdicts) - sum(not pair.missing for pair in pairs),
        diagnosis=analyse_errors(pairs),
        threshold=threshold,
    )
    easiest, *_, hardest = SUBSETS[FIRST_ERROR.name]
    if key.protocol is FIRST_ERROR and subsets.keys() >= {easiest, hardest}:
        ends = key.protocol.measure([p for p in pairs if p.subset in (easiest, hardest)], seed)
        entry.fall_off = estimate(ends.subsets[hardest]["f1"] - ends.subsets[easiest]["f1"])
    return entry


def _all_good(run: Trajectory) -> Verdict:
    return Verdict(step_labels=dict.fromkeys(run.step_labels or (), 1), final_label=1)


def _outcome_correlation(entries: Sequence[Entry]) -> Correlation | None:
    points = [
        (outcome, steps)
        for entry in entries
        if (outcome := entry.overall.rate("outcome_acc")) is not None
        and (steps := entry.overall.rate("step_acc")) is not None
    ]
    return correlate([x for x, _ in points], [y for _, y in points])


def _thinking_effects(
    joined: Sequence[Joined], protocol: Protocol, seed: int
) -> Iterator[ThinkingEffect]:
    """Judges are variants of one model if their names differ only in words such as "thinking"."""
    thinks = {each.judge.name: bool(_THINKING.search(each.judge.name.lower())) for each in joined}
    family = {name: _VARIANT_WORDS.sub("", name.lower()) for name in thinks}
    for thinking in joined:
        for plain in joined:
            one, other = plain.judge.name, thinking.judge.name
            if thinks[other] and not thinks[one] and family[one] == family[other]:
                first, second = on_shared_runs(plain, thinking)
                if first:
                    yield ThinkingEffect(one, other, protocol.compare(first, second, seed))


def _notes(
    joined: Sequence[Joined], runs: Sequence[Trajectory], key: AnswerKey, options: ScoreOptions
) -> Iterator[str]:
    yield from joining_notes(joined, key, options)
    if options.only_predicted and any(len(each.pairs) != len(runs) for each in joined):
        yield "The judges predicted different runs, so their figures are not on the same ground."
    if key.is_benchmark:
        yield from _published_notes(runs, SUBSETS[key.protocol.name])


def _interval_notes(entries: Sequence[Entry]) -> Iterator[str]:
    intervals = (ends for entry in entries for ends in entry.overall.intervals.values() if ends)
    if any(low == high for low, high in intervals):
        yield "An interval with no width shows that these tasks scored alike, not that all would."


def _published_notes(runs: Sequence[Trajectory], sizes: dict[str, int]) -> Iterator[str]:
    scored = Counter(run.dataset for run in runs)
    whole = {name: size for name, size in sizes.items() if name in scored}
    if whole != sizes:
        yield f"Published figures are those for {', '.join(whole)} alone, as these are."
    if scored != whole:
        yield (
            f"Published figures are for {sum(whole.values()):,} runs and these for "
            f"{len(runs):,}, so the two are not directly comparable."
        )
