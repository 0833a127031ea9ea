"""The data behind the leaderboard's lists: the runs on which a judge and the labels differ."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Finding, Verdict
from misstep.evaluation.scoring import Joined
from misstep.masking import Masker
from misstep.metrics.pairs import Pair
from misstep.pages.packing import Texts, facts_of, pack, task_of, task_previews
from misstep.pages.wording import visible

AGREEING_CALLS = ("exact", "rightly_none")

_NO_VERDICT = Verdict.unscored("The judge has no prediction for this run.")


class DisputedRun(Struct, omit_defaults=True, rename="camel"):
    id: str
    subset: str
    task: str
    steps: list[int]
    labels: Mapping[int, int]
    first_error: int | None = None
    outcome: int | None = None
    has_text: bool = False
    """The labels came with the run's messages, whether or not the page has room for them."""


class Dissent(Struct, omit_defaults=True, rename="camel"):
    """What a judge said of a run on which it differs from the labels."""

    place: int
    """The run's, among the disputed runs."""
    call: str
    labels: Mapping[int, int]
    findings: dict[int, Finding] | None
    """None where the page has no room for them."""
    first_error: int | None = None
    outcome: int | None = None
    final_reason: str | None = None
    error: str | None = None


class Disagreements(NamedTuple):
    """Each part is packed by itself, so that the page unpacks only what is on show."""

    runs: str
    transcripts: str
    by_judge: dict[str, str]


def pack_disagreements(judges: Sequence[Joined], budget: int, masker: Masker) -> Disagreements:
    """Transcripts may take `budget` characters, and the judges share as many for their reasons."""
    disputed = {
        each.judge.name: [_masked(pair, masker) for pair in each.pairs if _is_disputed(pair)]
        for each in judges
    }
    pairs = list({pair.truth.record_id: pair for own in disputed.values() for pair in own}.values())
    places = {pair.truth.record_id: place for place, pair in enumerate(pairs)}
    previews = task_previews([task_of(pair.truth) for pair in pairs])
    return Disagreements(
        pack([_run(pair, previews[task_of(pair.truth)]) for pair in pairs]),
        _pack_transcripts([pair.truth for pair in pairs], budget),
        {
            name: _pack_dissents(own, places, budget // len(judges))
            for name, own in disputed.items()
        },
    )


def _is_disputed(pair: Pair) -> bool:
    return pair.matches < len(pair.true_labels) or pair.first_error_call not in AGREEING_CALLS


def _masked(pair: Pair, masker: Masker) -> Pair:
    truth, verdict = masker.pair(pair.truth, pair.verdict or _NO_VERDICT)
    return Pair(truth, pair.verdict and verdict)


def _run(pair: Pair, task: str) -> DisputedRun:
    return DisputedRun(
        # An address cannot carry half a surrogate pair, and these two are parts of addresses.
        id=visible(pair.truth.record_id),
        subset=visible(pair.subset),
        task=task,
        steps=sorted({*pair.truth.steps, *pair.true_labels}),
        labels=pair.true_labels,
        first_error=pair.true_error,
        outcome=pair.truth.final_label,
        has_text=bool(pair.truth.messages),
    )


def _pack_transcripts(runs: Sequence[Trajectory], budget: int) -> str:
    texts = Texts()
    conversations = [
        texts.add(run) if run.messages and texts.size < budget else None for run in runs
    ]
    facts = list(map(facts_of, runs))
    return pack({"texts": list(texts.places), "conversations": conversations, "facts": facts})


def _pack_dissents(pairs: Sequence[Pair], places: Mapping[str, int], room: int) -> str:
    dissents = []
    for pair in pairs:
        verdict = pair.verdict or _NO_VERDICT
        dissents.append(
            Dissent(
                places[pair.truth.record_id],
                pair.first_error_call,
                verdict.step_labels,
                findings=verdict.steps if room > 0 else None,
                first_error=verdict.first_error,
                outcome=verdict.final_label,
                final_reason=verdict.final_reason if room > 0 else None,
                error=verdict.error,
            )
        )
        room -= len(jsonio.dumps(verdict.steps)) + len(verdict.final_reason or "")
    return pack(dissents)
