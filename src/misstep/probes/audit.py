"""How much of a question set can be answered without reading the questions.

Each guesser scores the options alone, and picks the highest.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from misstep.metrics.bootstrap import Interval, estimate, ratio, resample
from misstep.pages.tables import NOTHING, Table, percent, with_interval
from misstep.probes.question import Question, find_options

_Scores = NDArray[np.float64]

_SHUFFLES = 1000

_FOLDS = 5
_WORD = re.compile(r"\w+")
# Chinese and Japanese put no spaces between words, so there a character can stand for one.
_TERM = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


class _Choice(NamedTuple):
    options: list[str]
    answer: int
    group: int
    """Questions that could give each other away share one."""


class Audit(Struct, kw_only=True):
    n: int
    choice_questions: int
    """The questions that ask for one option, which are all that the guessers see."""
    chance: float | None = None
    best_shortcut: float | None = None
    shortcut_name: str | None = None
    interval: Interval | None = None
    """Of the best guesser's accuracy, at 95%, by resampling groups of related questions."""
    luck: float | None = None
    """What the best of these guessers stays under 19 times in 20, if answers are random."""
    guessers: dict[str, float] = {}
    duplicates: int
    """Questions whose own text an earlier one has too, in any order of the options."""
    repeated_options: int
    """Questions that offer the same text twice."""
    no_right_option: int
    """Questions whose answer is a letter that no option has. Every guesser gets them wrong."""
    answer_in_prompt: int
    """Questions whose right answer is spelt out in the prompt, where no wrong option is."""

    @property
    def beats_luck(self) -> bool:
        return (self.best_shortcut or 0) > (self.luck or 1)


class SetAudit(Struct):
    tasks: dict[str, Audit]
    pooled: Audit | None
    """All choice questions as one task. Only for a set whose tasks come from the same runs."""


def audit_set(tasks: Mapping[str, Sequence[Question]], *, pool: bool) -> SetAudit:
    choices = [each for task in tasks.values() for each in task if each.kind == "choice"]
    audits = {name: audit_task(questions) for name, questions in tasks.items()}
    return SetAudit(audits, audit_task(choices) if pool and choices else None)


def audit_task(questions: Sequence[Question]) -> Audit:
    contents = [(_stem(each), *sorted(map(_spaced, each.options))) for each in questions]
    choices = [
        _Choice(each.options, each.answer_index, group)
        for each, group in zip(questions, _groups(questions), strict=True)
        if each.answer_index is not None
    ]
    asked = [each for each in questions if each.kind == "choice"]
    audit = Audit(
        n=len(questions),
        choice_questions=len(asked),
        no_right_option=len(asked) - len(choices),
        duplicates=len(contents) - len(set(contents)),
        repeated_options=sum(len(set(options)) < len(options) for _, *options in contents),
        answer_in_prompt=sum(map(_gives_answer_away, questions)),
    )
    if choices:
        audit.chance = float(np.mean([1 / _option_count(each) for each in asked]))
        _add_shortcuts(audit, choices)
    return audit


def audit_tables(result: SetAudit) -> list[Table]:
    audits = result.tasks | ({"all choice questions": result.pooled} if result.pooled else {})
    guessed = {name: each for name, each in audits.items() if each.guessers}
    guessers = dict.fromkeys(name for each in guessed.values() for name in each.guessers)
    shortcuts = Table(
        "The best guesser that never reads the question",
        ("Task", "Guesser", "Questions", "Chance", "Luck", "Accuracy", ""),
        [
            (
                name,
                each.shortcut_name or NOTHING,
                f"{each.choice_questions:,}",
                percent(each.chance),
                percent(each.luck),
                with_interval(each.best_shortcut, each.interval),
                "shortcut" if each.beats_luck else "",
            )
            for name, each in guessed.items()
        ],
        text_columns=2,
        note="The best of several guessers beats chance even where answers are random, and stays "
        "under Luck 19 times in 20. Brackets are 95% intervals.",
    )
    every = Table(
        "Every guesser",
        ("Task", *guessers),
        [
            (name, *(percent(each.guessers.get(guesser)) for guesser in guessers))
            for name, each in guessed.items()
        ],
    )
    flaws = Table(
        "Other flaws",
        (
            "Task",
            "Questions",
            "Duplicates",
            "Repeated options",
            "No right option",
            "Answer in prompt",
        ),
        [
            (
                name,
                f"{each.n:,}",
                f"{each.duplicates:,}",
                f"{each.repeated_options:,}",
                f"{each.no_right_option:,}",
                f"{each.answer_in_prompt:,}",
            )
            for name, each in result.tasks.items()
        ],
        note="An answer in the prompt is expected where the task is to find it there.",
    )
    return [shortcuts, every, flaws] if guessed else [flaws]


def _add_shortcuts(audit: Audit, choices: list[_Choice]) -> None:
    scores = _blind_scores(choices)
    credits = {name: _credits(each, choices) for name, each in scores.items()}
    earned = {
        name: each[np.arange(len(choices)), [choice.answer for choice in choices]]
        for name, each in credits.items()
    }
    # As in a model's score, questions with no right option stay in the denominator.
    share = len(choices) / audit.choice_questions
    audit.guessers = {name: share * float(each.mean()) for name, each in earned.items()}
    audit.shortcut_name, audit.best_shortcut = max(audit.guessers.items(), key=lambda each: each[1])
    best = zip(choices, earned[audit.shortcut_name], strict=True)
    right, total = resample(((str(choice.group), (share * got, 1)) for choice, got in best), 0)
    audit.interval = estimate(ratio(right, total)).interval
    audit.luck = share * _luck_threshold(list(credits.values()), choices)


def _option_count(question: Question) -> int:
    _, first, rest = question.own_text.rpartition("(A) ")
    return len(question.spans or find_options(first + rest)) or 1


def _credits(scores: list[_Scores], choices: list[_Choice]) -> _Scores:
    """What a guesser would earn on each question, were each option in turn the right one."""
    table = np.zeros((len(choices), max(len(each.options) for each in choices)))
    for row, each in zip(table, scores, strict=True):
        row[: len(each)] = credit(each)
    return table


def _luck_threshold(credits: list[_Scores], choices: list[_Choice]) -> float:
    sizes = [len(each.options) for each in choices]
    answers = np.random.default_rng(0).integers(sizes, size=(_SHUFFLES, len(sizes)))
    accuracies = [each[np.arange(len(sizes)), answers].mean(axis=1) for each in credits]
    # The commonest letter is chosen after seeing the answers, so the best of all letters counts.
    accuracies += [(answers == letter).mean(axis=1) for letter in range(max(sizes))]
    return float(np.quantile(np.max(accuracies, axis=0), 0.95))


def _groups(questions: Sequence[Question]) -> list[int]:
    """A group for each question, shared by those with the same source or text (union-find)."""
    parents = list(range(len(questions)))

    def root(member: int) -> int:
        while parents[member] != member:
            parents[member] = parents[parents[member]]
            member = parents[member]
        return member

    first_with: dict[tuple[str, ...], int] = {}
    for position, each in enumerate(questions):
        keys = [("text", _stem(each), *sorted(each.options))]
        for key in [*keys, ("source", each.group)] if each.group else keys:
            parents[root(position)] = root(first_with.setdefault(key, position))
    return [root(position) for position in range(len(questions))]


def _spaced(text: str) -> str:
    return " ".join(text.split())


def _stem(question: Question) -> str:
    """The question's own text, without its options."""
    text, spans = question.text, question.spans
    return _spaced(
        text[question.shared : spans[0][0]] + text[spans[-1][1] :] if spans else question.own_text
    )


def _gives_answer_away(question: Question) -> bool:
    stem = _stem(question)

    def appears(text: str) -> bool:
        text = _spaced(text)
        # "no" is not given away by "nothing".
        whole = rf"(?<![A-Za-z0-9]){re.escape(text)}(?![A-Za-z0-9])"
        return bool(text) and text in stem and bool(re.search(whole, stem))

    if question.kind not in ("choice", "citation"):
        return appears(question.answer)
    shown = zip(question.letters, question.options, strict=True)
    return {letter for letter, option in shown if appears(option)} == {*question.answer.split(",")}


def _blind_scores(choices: Sequence[_Choice]) -> dict[str, list[_Scores]]:
    """By guesser, the scores of each question's options."""
    lengths = [np.array([float(len(option)) for option in each.options]) for each in choices]
    by_words = [_centrality(each.options, _words) for each in choices]
    scores = {
        "longest": lengths,
        "shortest": [-each for each in lengths],
        "most central": by_words,
        "least central": [-each for each in by_words],
        "commonest letter": _commonest_letter(choices),
    }
    if sum(_terms(each.options[0]) != _words(each.options[0]) for each in choices) * 2 > len(
        choices
    ):
        scores["most central character"] = [_centrality(c.options, _terms) for c in choices]
    if len({each.group for each in choices}) >= _FOLDS:
        scores["classifier"] = _classified(choices)
    return scores


def credit(scores: _Scores) -> _Scores:
    """The chance that each option is picked, where a tie is broken at random."""
    best = np.isclose(scores, scores.max(), rtol=0, atol=1e-9)
    return np.asarray(best / best.sum())


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def _terms(text: str) -> list[str]:
    return _TERM.findall(text.lower())


def _centrality(options: list[str], split: Callable[[str], list[str]]) -> _Scores:
    """Each option's summed Jaccard overlap with the others."""
    sets = [set(split(option)) for option in options]
    overlap = np.array([[len(a & b) / max(len(a | b), 1) for b in sets] for a in sets])
    return np.asarray(overlap.sum(axis=1) - overlap.diagonal())


def _commonest_letter(choices: Sequence[_Choice]) -> list[_Scores]:
    counts = Counter(each.answer for each in choices)
    return [np.array([float(counts[n]) for n in range(len(each.options))]) for each in choices]


def _features(option: str) -> list[str]:
    terms = _terms(option)
    return ["<any>", *terms, *map(" ".join, pairwise(terms))]


def _classified(choices: Sequence[_Choice]) -> list[_Scores]:
    """Logistic regression on words and word pairs. No group is scored by a model that saw it."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GroupKFold, cross_val_predict
    from threadpoolctl import threadpool_limits

    texts = [option for each in choices for option in each.options]
    right = [n == each.answer for each in choices for n in range(len(each.options))]
    groups = [each.group for each in choices for _ in each.options]
    # Word counts use no answers, so they can be made once for all folds.
    counts = TfidfVectorizer(analyzer=_features, sublinear_tf=True).fit_transform(texts)
    with threadpool_limits(1):
        scores = cross_val_predict(
            LogisticRegression(tol=1e-6, max_iter=500),
            counts,
            right,
            groups=groups,
            cv=GroupKFold(_FOLDS),
            method="decision_function",
        )
    return np.split(scores, np.cumsum([len(each.options) for each in choices])[:-1])
