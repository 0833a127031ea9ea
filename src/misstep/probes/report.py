"""A probe run's results as tables and notes, and as `report.html`, which adds plots."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from misstep.pages.plots import Axis, Figure, IntervalPlot, Plot, Point, Series, evenly, write_page
from misstep.pages.tables import NOTHING, Table, percent, with_interval
from misstep.pages.wording import count
from misstep.probes.aptbench import MODELS, RESEARCH
from misstep.probes.results import Average, Results, Score, TaskResult
from misstep.probes.scoring import SHORTEST_BAND

_CAUSES_SHOWN = 3

_SCORE = Axis("Score, %", percent=True, span=(0,))
_MOST_LINES = 8


def probe_tables(checkpoints: Sequence[Results]) -> list[Table]:
    """Every checkpoint's scores where there are several, then the last in full."""
    last = checkpoints[-1]
    makers = (_tasks, _likelihoods, _rouge, _averages, _published, _lengths, _losses)
    tables = [_training(checkpoints)] if len(checkpoints) > 1 else []
    return [table for table in (*tables, *(make(last) for make in makers)) if table.rows]


def probe_notes(checkpoints: Sequence[Results]) -> list[str]:
    notes = list(_notes(checkpoints[-1]))
    for results in checkpoints:
        if local := results.local_model:
            notes.append(
                f"{results.model} ran at revision {local.revision}, in {local.dtype}, "
                f"with a batch size of {local.batch_size:,}."
            )
        causes = list(results.failures.items())
        notes += (
            f"{results.model} failed on {count(number, 'question')}, counted as wrong: {cause}"
            for cause, number in causes[:_CAUSES_SHOWN]
        )
        if rest := sum(number for _, number in causes[_CAUSES_SHOWN:]):
            notes.append(f"{results.model} failed on {rest:,} more; answers.jsonl says why.")
    return notes


def write_probe_page(path: Path, checkpoints: Sequence[Results]) -> None:
    last, several = checkpoints[-1], len(checkpoints) > 1
    plots = [*(_over_training(checkpoints) if several else ()), _task_plot(last), *_by_length(last)]
    title = f"Probes of {len(checkpoints)} checkpoints" if several else f"Probes of {last.model}"
    tables, notes = probe_tables(checkpoints), probe_notes(checkpoints)
    write_page(path, title, tables=tables, plots=plots, notes=notes)


def _training(checkpoints: Sequence[Results]) -> Table:
    columns = [each.tasks | _named_averages(each) for each in checkpoints]
    rows = [[name, *(percent(column[name].score) for column in columns)] for name in columns[-1]]
    if any(each.step is not None for each in checkpoints):
        steps = (NOTHING if each.step is None else f"{each.step:,}" for each in checkpoints)
        rows.insert(0, ["training step", *steps])
    return Table("Checkpoints", ["Score", *_short_names(checkpoints)], rows)


def _tasks(results: Results) -> Table:
    rows = [
        [
            name,
            task.skill or NOTHING,
            f"{task.n:,}" + (f" of {task.available:,}" if task.available != task.n else ""),
            _shown(task),
            percent(task.chance),
            percent(task.best_shortcut) + (f" {task.shortcut_name}" if task.shortcut_name else ""),
        ]
        for name, task in results.tasks.items()
    ]
    header = ["Task", "Skill", "Questions", "Score", "Chance", "Best shortcut"]
    note = "Per cent, with 95% intervals."
    if any(task.shortcut_name for task in results.tasks.values()):
        note += " A shortcut is a guesser that never reads the question, tried on the whole task."
    return Table(f"Tasks: {results.model}", header, rows, text_columns=2, note=note)


def _likelihoods(results: Results) -> Table:
    rows = [
        [name, _shown(task.right_probability), percent(task.chance), *_bias(task)]
        for name, task in results.tasks.items()
        if task.right_probability
    ]
    header = ["Task", "Right option's probability", "Chance", "Letter bias", "Favourite letter"]
    note = "Letter bias is the share of probability that follows the letter, whatever stands there."
    return Table("Likelihoods", header, rows, note=note)


def _bias(task: TaskResult) -> list[str]:
    if not task.letter_bias:
        return [NOTHING, NOTHING]
    letter, share = max(task.letter_bias.letters.items(), key=lambda each: each[1])
    return [percent(task.letter_bias.bias), f"{letter} {percent(share)}"]


def _rouge(results: Results) -> Table:
    rows = [
        [name, *map(_shown, (task.rouge_1, task.rouge_2, task.rouge_l))]
        for name, task in results.tasks.items()
        if task.rouge_1
    ]
    note = "F1 over words and Chinese characters."
    note += " APTBench uses Llama 3's tokens, so its figures differ." * results.aptbench
    return Table("ROUGE", ["Task", "ROUGE-1", "ROUGE-2", "ROUGE-L"], rows, note=note)


def _averages(results: Results) -> Table:
    rows = [
        [
            name,
            f"{len(each.tasks)} of {len(each.tasks) + len(each.missing)}",
            _shown(each),
            percent(each.chance),
        ]
        for name, each in _named_averages(results).items()
    ]
    note = "Each task weighs the same. Chance is taken as 0 where there is no single choice."
    if RESEARCH in results.scenarios:
        note += " Deep research also counts ROUGE-1 of its two answer tasks, as the paper does."
    rows = rows if len(results.tasks) > 1 else []
    return Table("Averages", ["Group", "Tasks", "Score", "Chance"], rows, note=note)


def _published(results: Results) -> Table:
    figures = results.tasks | (_named_averages(results) if len(results.tasks) > 1 else {})
    rows = [
        [name, percent(each.score), *(percent(each.published[model]) for model in MODELS)]
        for name, each in figures.items()
        if each.published
    ]
    note = "Base models in arXiv 2510.24397, by generation. Averages are over this run's tasks."
    title = "Published figures" + ", not comparable with this run" * bool(results.published_warning)
    note = f"{results.published_warning or ''} {note}".lstrip()
    return Table(title, ["Score", "This run", *MODELS], rows, note=note)


def _lengths(results: Results) -> Table:
    cells = {
        name: {each.under_tokens: f"{percent(each.score)} ({each.n:,})" for each in task.by_length}
        for name, task in results.tasks.items()
    }
    bands = sorted({band for own in cells.values() for band in own})
    rows = [
        [name, *(own.get(band, NOTHING) for band in bands)] for name, own in cells.items() if own
    ]
    note = "Score (questions), by the tokens that the model read after any shortening."
    return Table("By prompt length", ["Task", *map(_band_name, bands)], rows, note=note)


def _losses(results: Results) -> Table:
    rows = [
        [
            name,
            *(f"{number:,}" for number in counts),
            f"{percent(task.official.score)} of {task.official.n:,}" if task.official else NOTHING,
        ]
        for name, task in results.tasks.items()
        if any(counts := (task.shortened, task.failed, task.empty, task.unreadable))
    ]
    header = ["Task", "Shortened", "Failed", "Empty", "No answer found", "Official score"]
    lost = "its middle" if results.aptbench else "examples and then, if need be, its middle"
    note = f"A shortened prompt lost {lost}. The others count as wrong."
    if results.aptbench:
        note += " The official score leaves out the failed and the empty."
    else:
        header, rows = header[:-1], [row[:-1] for row in rows]
    return Table("Prompts and outputs", header, rows, note=note)


def _notes(results: Results) -> Iterator[str]:
    generated = [name for name, task in results.tasks.items() if task.mode != results.mode]
    if results.published_warning:
        yield results.published_warning
    if results.mode == "likelihood":
        yield "A choice is scored by its likeliest option, averaged over rotations of the options."
    if generated:
        yield f"With no single option to weigh, these were generated: {', '.join(generated)}."
    for name, task in results.tasks.items():
        if task.unanswerable:
            yield (
                f"{name}: the given answer is not among the options "
                f"in {count(task.unanswerable, 'question')}."
            )
    yield from (f"{note}." for note in results.review.notes())
    if results.skipped:
        yield f"Left out: {count(results.skipped, 'record')} that could not be read."


def _over_training(checkpoints: Sequence[Results]) -> Iterator[Plot]:
    names, steps = _short_names(checkpoints), [each.step for each in checkpoints]
    stepped = None not in steps and len(set(steps)) > 1
    across = Axis("Training step") if stepped else Axis("Checkpoint", ticks=evenly(names))
    places = steps if stepped else range(len(names))
    failed = [name for name, each in zip(names, checkpoints, strict=True) if each.failures]
    warning = f"Failed questions lower the scores of {', '.join(failed)}." if failed else ""

    def lines(columns: Sequence[Mapping[str, Score | Average]]) -> list[Series]:
        return [
            Series(
                line,
                [
                    Point(x, own[line].score, y_interval=own[line].interval, name=f"{name}: {line}")
                    for x, name, own in zip(places, names, columns, strict=True)
                ],
                line=True,
            )
            for line in columns[0]
        ]

    few = len(checkpoints[0].tasks) <= _MOST_LINES
    scores = lines([each.tasks if few else _named_averages(each) for each in checkpoints])
    yield Plot("Over training", across, _SCORE, scores, warning=warning)
    smooth = [
        {
            name: task.right_probability
            for name, task in each.tasks.items()
            if task.right_probability
        }
        for each in checkpoints
    ]
    if smooth[0]:
        up = Axis("Right option's probability, %", percent=True)
        yield Plot("Likelihood over training", across, up, lines(smooth), warning=warning)


def _task_plot(results: Results) -> IntervalPlot:
    rows = []
    for name, task in results.tasks.items():
        guesses = [Figure(x, None, percent(x)) for x in (task.chance, task.best_shortcut) if x]
        rows.append((name, [Figure(task.score, task.interval, _shown(task)), *guesses]))
    guessable = any(len(figures) > 1 for _, figures in rows)
    legend = [*_short_names([results]), "Chance", "Best shortcut"] if guessable else []
    return IntervalPlot("Score by task", _SCORE, rows, legend)


def _by_length(results: Results) -> Iterator[Plot]:
    """A plot for each scenario, so that the lines stay few enough to tell apart."""
    for scenario in dict.fromkeys(task.scenario for task in results.tasks.values()):
        tasks = {name: t.by_length for name, t in results.tasks.items() if t.scenario == scenario}
        bands = sorted({band.under_tokens for own in tasks.values() for band in own})
        series = [
            Series(
                name,
                [Point(bands.index(b.under_tokens), b.score, y_interval=b.interval) for b in own],
                line=True,
            )
            for name, own in tasks.items()
        ]
        if len(bands) > 1:
            across = Axis("Prompt tokens", ticks=evenly(map(_band_name, bands)))
            subject = series[0].name if len(series) == 1 else scenario
            title = "Score by prompt length" + (f": {subject}" if subject else "")
            yield Plot(title, across, _SCORE, series)


def _named_averages(results: Results) -> dict[str, Average]:
    overall = {"all tasks": results.overall} if results.overall and len(results.tasks) > 1 else {}
    groups = results.scenarios | results.skills | overall
    return {f"{name} (partial)" if each.partial else name: each for name, each in groups.items()}


def _short_names(checkpoints: Sequence[Results]) -> list[str]:
    """The models' names, without the folders that all have in common."""
    names = [each.model.rstrip("/") for each in checkpoints]
    starts = (found.end() for found in re.finditer(r"^\w+:|/", names[0]))
    shared = (at for at in starts if all(name.startswith(names[0][:at]) for name in names))
    start = max(shared, default=0)
    return [name[start:] for name in names]


def _band_name(under_tokens: int) -> str:
    top = under_tokens // 1024
    return f"<{top}k" if under_tokens == SHORTEST_BAND else f"{top // 2}\N{EN DASH}{top}k"


def _shown(figure: Score | Average | None) -> str:
    return with_interval(figure.score, figure.interval) if figure else NOTHING
