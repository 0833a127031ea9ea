"""How a benchmark was run, and each way in which that departs from the official way."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from misstep.evaluation.cases import Cases
from misstep.evaluation.published import SUBSETS
from misstep.evaluation.suites import Suite
from misstep.judges.base import JudgeOptions
from misstep.judges.registry import judge_class

Role = Literal["critic", "labeller", "prm", "other"]
"""A chat model that names the first error or labels every step, a reward model, or none of them."""

_MOST_FILES_NAMED = 4


class Setting(Struct, kw_only=True):
    benchmark: str
    judge: str
    role: Role
    subsets: list[str]
    runs: int
    limit: int | None
    blind: bool
    pinned_data: bool
    basis: str
    departures: dict[str, str]
    """A sentence for each, by its cause."""

    @property
    def notes(self) -> list[str]:
        return [self.basis, *(f"Departure: {each}" for each in self.departures.values())]


def describe(
    suite: Suite,
    cases: Cases,
    spec: str,
    options: JudgeOptions,
    *,
    blind: bool,
    tune_on: str | None,
) -> Setting:
    role = _role(spec, options)
    blind = blind and bool(suite.official_reference)
    departures = dict(_of_data(suite, cases)) | dict(_of_judge(suite, role, options, tune_on))
    if blind:
        hidden = " or ".join(suite.official_reference)
        departures["blind"] = f"the judge is blind: it does not see {hidden}."
    return Setting(
        benchmark=suite.name,
        judge=spec,
        role=role,
        subsets=cases.subsets,
        runs=len(cases.runs),
        limit=len(cases.runs) if "limit" in departures else None,
        blind=blind,
        pinned_data=not cases.unpinned,
        basis=_basis(suite, role, options, blind),
        departures=departures,
    )


def _role(spec: str, options: JudgeOptions) -> Role:
    role = judge_class(spec).role
    if role == "chat":
        return "critic" if options.critic else "labeller"
    return "prm" if role == "reward" else "other"


def _basis(suite: Suite, role: Role, options: JudgeOptions, blind: bool) -> str:
    shown = ("problem", "steps") if suite.first_error_only else ("tools", "messages")
    inputs = ", ".join([*suite.official_reference, *shown])
    official = "scoring" if blind else f"inputs ({inputs}) and scoring"
    ours = role in ("critic", "labeller") and not options.rubric
    rubric = ", with Misstep's own rubric in place of the paper's prompt" if ours else ""
    return f"Setting: the official {official} of {suite.title}{rubric}."


def _of_data(suite: Suite, cases: Cases) -> Iterator[tuple[str, str]]:
    if names := cases.unpinned:
        more = " and more" if len(names) > _MOST_FILES_NAMED else ""
        files = ", ".join(names[:_MOST_FILES_NAMED]) + more
        yield "data", f"the data is not the pinned set: the checksum differs for {files}."
    if cases.skipped:
        yield "skipped", f"records skipped as unreadable are left out: {len(cases.skipped):,}."
    if cases.subsets != list(SUBSETS[suite.name]):
        every = ", ".join(SUBSETS[suite.name])
        yield "subsets", f"the subsets are {', '.join(cases.subsets)}, where the paper has {every}."
    if len(cases.runs) < cases.available:
        yield "limit", f"a limit of {len(cases.runs):,} of the {cases.available:,} records."


def _of_judge(
    suite: Suite, role: Role, options: JudgeOptions, tune_on: str | None
) -> Iterator[tuple[str, str]]:
    if suite.first_error_only and role != "critic":
        how = (
            "the first step under its threshold counts, as for the paper's reward models"
            if role == "prm"
            else "it labels every step, and its first error counts"
        )
        yield "role", f"the judge is not a critic: {how}."
    if not suite.first_error_only and role == "critic":
        yield "role", "the judge is a critic, so the steps after its first error count as misses."
    if role in ("critic", "labeller"):
        yield from _of_chat(options)
    elif tune_on:
        yield "threshold", f"the threshold for step scores is tuned on {tune_on}."
    elif options.threshold is not None:
        yield "threshold", f"the threshold for step scores is set to {options.threshold:g}."


def _of_chat(options: JudgeOptions) -> Iterator[tuple[str, str]]:
    if options.rubric:
        yield "rubric", f"the rubric is {options.rubric}, not Misstep's own."
    if options.votes > 1:
        yield "votes", f"each verdict is a majority of {options.votes} sampled votes."
    settings = {
        "temperature": "the temperature is {:g}.",
        "max_tokens": "replies are capped at {:,} tokens.",
        "context_window": "the window is set to {:,} tokens.",
        "reasoning_effort": "the reasoning effort is {}.",
    }
    for name, sentence in settings.items():
        if (value := getattr(options, name)) is not None:
            yield name, sentence.format(value)
