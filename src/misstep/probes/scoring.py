"""From one model's scored answers to its results: by task, by skill and by scenario."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from statistics import fmean

from misstep.metrics.bootstrap import estimate, ratio, resample
from misstep.metrics.intervals import mean_of_groups
from misstep.metrics.proportions import wilson
from misstep.probes.aptbench import MODELS, SCENARIOS, SKILLS, TASKS, published
from misstep.probes.asking import Answer, Mode, mode_for
from misstep.probes.audit import Audit, audit_task
from misstep.probes.loading import QuestionSet
from misstep.probes.question import LETTERS
from misstep.probes.results import Average, LengthScore, LetterBias, Results, Score, TaskResult

SHORTEST_BAND = 1024


@dataclass(frozen=True)
class Suite:
    """What every checkpoint of a run is asked, and how it is scored."""

    whole: QuestionSet
    mode: Mode
    limit: int | None

    @cached_property
    def questions(self) -> QuestionSet:
        return self.whole.limited(self.limit)

    @cached_property
    def _audits(self) -> dict[str, Audit]:
        # Of whole tasks, since the best of several guessers is mostly luck on a small sample.
        return {
            name: audit_task(questions)
            for name, questions in self.whole.tasks.items()
            if any(question.kind == "choice" for question in questions)
        }

    def score(self, model: str, step: int | None, answers: Sequence[Answer]) -> Results:
        tasks = {
            name: self._task(name, [answer for answer in answers if answer.task == name])
            for name in self.questions.tasks
        }
        official, skills = self.whole.official, self.whole.skills
        return Results(
            model=model,
            step=step,
            mode=self.mode,
            aptbench=official,
            limit=self.limit,
            tasks=tasks,
            overall=averages(tasks, {"": list(skills)})[""],
            skills=averages(tasks, by_skill(skills)),
            scenarios=averages(tasks, SCENARIOS, with_rouge=True) if official else {},
            failures=dict(Counter(each.error for each in answers if each.error).most_common()),
            skipped=len(self.whole.skipped),
            review=self.whole.review,
        ).with_warning()

    def _task(self, name: str, answers: list[Answer]) -> TaskResult:
        questions, score = self.questions.tasks[name], _accuracy(answers)
        by_likelihood = [
            answer
            for answer, question in zip(answers, questions, strict=True)
            if mode_for(question, self.mode) == "likelihood"
        ]
        replied = [each for each in answers if each.error is None and each.output != ""]
        result = TaskResult(
            n=score.n,
            score=score.score,
            interval=score.interval,
            available=len(self.whole.tasks[name]),
            mode="likelihood" if by_likelihood else "generate",
            skill=self.whole.skills[name],
            failed=sum(each.error is not None for each in answers),
            empty=sum(each.output == "" for each in answers),
            unreadable=sum(each.given is None for each in replied),
            shortened=sum(each.shortened for each in answers),
            unanswerable=sum(
                each.kind == "choice" and bool(each.spans) and each.answer_index is None
                for each in questions
            ),
            right_probability=_mean([each.right_probability or 0 for each in by_likelihood]),
            letter_bias=_letter_bias(by_likelihood),
            by_length=_by_length(answers),
        )
        rouges = [each.rouge for each in answers if each.rouge]
        result.rouge_1 = _mean([each.rouge_1 for each in rouges])
        result.rouge_2 = _mean([each.rouge_2 for each in rouges])
        result.rouge_l = _mean([each.rouge_l for each in rouges])
        if audit := self._audits.get(name):
            result.chance = audit.chance
            result.best_shortcut, result.shortcut_name = audit.best_shortcut, audit.shortcut_name
        if self.whole.official:
            result.scenario, result.published = TASKS[name].scenario, published(name)
            if 0 < len(replied) < len(answers) and not by_likelihood:
                result.official = _accuracy(replied)
        return result


def _accuracy(answers: Sequence[Answer]) -> Score:
    score = fmean(answer.score for answer in answers)
    return Score(n=len(answers), score=score, interval=wilson(score, len(answers)))


def _mean(values: Sequence[float]) -> Score | None:
    if not values:
        return None
    total, count = resample(((str(at), (value, 1)) for at, value in enumerate(values)), 0)
    # Equal values resample to one point, which would pass for certainty.
    interval = estimate(ratio(total, count)).interval if max(values) > min(values) else None
    return Score(n=len(values), score=fmean(values), interval=interval)


def _letter_bias(answers: Sequence[Answer]) -> LetterBias | None:
    rows = [each.letter_probabilities for each in answers if each.letter_probabilities]
    if not rows:
        return None
    return LetterBias(
        bias=fmean(sum(abs(share - 1 / len(row)) for share in row) / 2 for row in rows),
        letters=dict(zip(LETTERS, map(fmean, zip_longest(*rows, fillvalue=0.0)), strict=False)),
    )


def _by_length(answers: Sequence[Answer]) -> list[LengthScore]:
    bands = defaultdict(list)
    for answer in answers:
        if answer.prompt_tokens:
            bands[max(SHORTEST_BAND, 1 << answer.prompt_tokens.bit_length())].append(answer)
    scores = {top: _accuracy(bands[top]) for top in sorted(bands)}
    return [
        LengthScore(n=each.n, score=each.score, interval=each.interval, under_tokens=top)
        for top, each in scores.items()
    ]


def by_skill(skills: Mapping[str, str | None]) -> dict[str, list[str]]:
    groups = {
        skill: [task for task, own in skills.items() if own == skill]
        for skill in (*SKILLS, *filter(None, skills.values()))
    }
    return {skill: tasks for skill, tasks in groups.items() if tasks}


def averages(
    results: Mapping[str, TaskResult],
    groups: Mapping[str, Sequence[str]],
    *,
    with_rouge: bool = False,
) -> dict[str, Average]:
    """For each group that has a result. `with_rouge` adds the paper's ROUGE-1 columns."""
    return {
        name: _average(results, tasks, with_rouge)
        for name, tasks in groups.items()
        if results.keys() & tasks
    }


def _average(results: Mapping[str, TaskResult], group: Sequence[str], with_rouge: bool) -> Average:
    present = [task for task in group if task in results]
    columns: dict[str, list[Score]] = {task: [results[task]] for task in present}
    papers = [results[task].published for task in present]
    for task in present:
        if with_rouge and TASKS[task].rouge_column and (rouge := results[task].rouge_1):
            columns[task].append(rouge)
            papers.append(published(task, rouge=True))
    score, interval = mean_of_groups(
        [
            [(each.score, each.interval or wilson(each.score, each.n)) for each in own]
            for own in columns.values()
        ]
    )
    return Average(
        score=score,
        interval=interval,
        tasks=present,
        missing=[task for task in group if task not in results],
        partial=len(present) < len(group),
        chance=sum(results[task].chance or 0 for task in present) / len(papers) or None,
        published={
            model: fmean(paper[model] for paper in papers)
            for model in MODELS
            if all(model in paper for paper in papers)
        },
    )
