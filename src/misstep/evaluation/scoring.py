"""Score judges against labels, with baselines, intervals and diagnoses."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from misstep.core.errors import MisstepError
from misstep.core.step_scores import at_threshold, step_scores
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.evaluation.answer_key import AnswerKey
from misstep.evaluation.published import SUBSETS, published
from misstep.evaluation.scorecard import Entry, JudgeEntry, Scorecard, ThinkingEffect
from misstep.labelling.truth import Truth
from misstep.metrics.bootstrap import estimate
from misstep.metrics.correlation import Correlation, correlate
from misstep.metrics.error_analysis import diagnose
from misstep.metrics.pairs import Pair
from misstep.metrics.policies import policies, right_answers
from misstep.metrics.protocols import EVERY_STEP, FIRST_ERROR, Protocol
from misstep.metrics.threshold import best_threshold
from misstep.readers.predictions import Recorded

_THINKING = re.compile(r"(?<![a-z])(?<!non-)(?<!no-)(thinking|reasoning)(?![a-z])")
_VARIANT_WORDS = re.compile(r"\(.*?\)|(non?-?)?(thinking|reasoning)|instruct|[\W_]")


@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    only_predicted: bool = False
    """Leave out the labelled runs that a judge has no prediction for."""
    threshold: float | None = None
    """For judges that give step scores, in place of the one that they used."""
    tune_on: str | None = None
    """The subset on which each such judge's threshold is chosen."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.threshold is not None and self.tune_on is not None:
            raise MisstepError("give --threshold or --tune-on, not both")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise MisstepError(f"--threshold must be from 0 to 1, not {self.threshold}")


class Joined(NamedTuple):
    """A judge's verdicts beside the labels, as they are scored."""

    judge: Recorded
    pairs: list[Pair]
    threshold: float | None


class Scored(NamedTuple):
    card: Scorecard
    joined: list[Joined]


def score_against(judges: Sequence[Recorded], truth: Truth, options: ScoreOptions) -> Scored:
    """With an account of the labels on the card."""
    scored = score_judges(judges, AnswerKey(truth.runs.values()), options)
    scored.card.review = truth.review_counts()
    scored.card.notes[:0] = truth.notes()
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


def join(judge: Recorded, key: AnswerKey, options: ScoreOptions) -> Joined:
    pairs = key.pairs(judge, only_predicted=options.only_predicted)
    threshold = options.threshold
    wanted = threshold is not None or options.tune_on is not None
    if not wanted or not any(map(step_scores, judge.verdicts.values())):
        return Joined(judge, pairs, None)
    if threshold is None:
        threshold = best_threshold([pair for pair in pairs if pair.subset == options.tune_on])
    if threshold is None:
        subsets = ", ".join(dict.fromkeys(pair.subset for pair in pairs))
        raise MisstepError(
            f"--tune-on {options.tune_on}: {judge.name} needs scores for both faulty and clean "
            f"runs there (the subsets are {subsets})"
        )
    pairs = [
        Pair(each.truth, each.verdict and at_threshold(each.verdict, threshold)) for each in pairs
    ]
    return Joined(judge, pairs, threshold)


def on_shared_runs(first: Joined, second: Joined) -> tuple[list[Pair], list[Pair]]:
    ids = {pair.truth.record_id for pair in first.pairs}
    theirs = [pair for pair in second.pairs if pair.truth.record_id in ids]
    ids = {pair.truth.record_id for pair in theirs}
    return [pair for pair in first.pairs if pair.truth.record_id in ids], theirs


def _entry(joined: Joined, key: AnswerKey, seed: int) -> JudgeEntry:
    judge, pairs, threshold = joined
    overall, subsets = key.protocol.score(pairs, seed)
    entry = JudgeEntry(
        name=judge.name,
        overall=overall,
        subsets=subsets,
        without_label=len(judge.verdicts) - sum(not pair.missing for pair in pairs),
        diagnosis=diagnose(pairs),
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


def joining_notes(joined: Sequence[Joined], key: AnswerKey, options: ScoreOptions) -> Iterator[str]:
    """What was left out, replaced or tuned on the way to the figures."""
    pairs = [pair for each in joined for pair in each.pairs]
    if any(pair.missing or pair.failed for pair in pairs):
        yield (
            "A missing or failed prediction misses every step. For FirstErrAcc it reads as “no "
            "error”, as in the official scorer, which can be a hit."
            if key.protocol is EVERY_STEP
            else "A missing or failed prediction is a miss."
        )
    if any(pair.missing for pair in pairs):
        yield "To leave out the runs that have no prediction, give --only-predicted."
    if key.left_out:
        yield f"Runs left out because they have no step labels: {key.left_out:,}."
    about: dict[str, list[str]] = {}
    for each in joined:
        for remark in _remarks(each, key, options):
            about.setdefault(remark, []).append(each.judge.name)
    for remark, names in about.items():
        who = "every judge" if len(names) == len(joined) > 1 else ", ".join(names)
        yield f"For {who}: {remark}."
    if options.tune_on and any(each.threshold is not None for each in joined):
        yield (
            f"Thresholds were tuned on {options.tune_on}, so the figures there are not held out, "
            "nor wholly the overall ones."
        )


def _remarks(joined: Joined, key: AnswerKey, options: ScoreOptions) -> Iterator[str]:
    judge, pairs, threshold = joined
    predicted = sum(not pair.missing for pair in pairs)
    counts = {
        "labelled runs left out because they have no prediction": len(key.runs) - len(pairs),
        "predictions left out because they have no label": len(judge.verdicts) - predicted,
        "predictions replaced by a later one": judge.repeats,
    }
    yield from (f"{count:,} {what}" for what, count in counts.items() if count)
    if any(p.first_error_call == "missed" and len(p.given_labels) < p.length for p in pairs):
        yield "some predictions stop short, so an error counted as missed may have been found late"
    if threshold is None and (options.threshold is not None or options.tune_on):
        yield "no threshold applies, since there are no step scores"
