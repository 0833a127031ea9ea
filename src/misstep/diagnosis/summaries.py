"""A diagnosis in a terminal, and as Markdown to paste into a ticket or give to a coding agent."""

from collections.abc import Iterator

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from misstep.diagnosis.job import Diagnosed
from misstep.diagnosis.records import DiagnosisSummary, Pattern
from misstep.pages.pass_rates import pass_rate_line, pass_rate_tables
from misstep.pages.tables import code_span, print_tables, to_markdown
from misstep.pages.wording import count, one_line

_IN_THE_TERMINAL = 5
_IN_MARKDOWN = 10
_NAMED = 5
_LONGEST_REASON = 400
_LONGEST_FIX = 1200
_BASES = {
    "expected": "by the task's expected actions",
    "contrast": "by contrast with passing runs",
    "check": "by a built-in check",
    "model": "by a model",
    "rule": "by a rule",
}
WHY_UNEXPLAINED = (
    "Without --judge, a failure is explained only by its task's expected actions, by passing runs "
    "of that task, or by what its log proves. Two solutions of a coding task always differ."
)


def print_diagnosis(found: Diagnosed, console: Console) -> None:
    summary = found.summary
    for line in lead(summary):
        console.print(Text(line, "bold"))
    if agents := list(summary.by_agent.items())[:_NAMED]:
        console.print(
            Text(f"By agent: {', '.join(f'{one_line(name, 40)} {n:,}' for name, n in agents)}.")
        )
    for rank, pattern in enumerate(summary.patterns[:_IN_THE_TERMINAL]):
        console.print(Text(f"\n{rank + 1}. {one_line(pattern.title)}", "bold red"))
        said = " ".join(
            filter(None, [f"{_share(pattern, summary)}.", pattern.description, pattern.fix])
        )
        console.print(Padding.indent(Text(one_line(said, _LONGEST_FIX)), 3))
        for name, each in found.clearest(pattern):
            where = Text.assemble((one_line(name), "cyan"), f"  step {each.step}")
            console.print(Padding.indent(where, 3))
            console.print(Padding.indent(Text(one_line(each.reason, _LONGEST_REASON), "dim"), 5))
    if rest := _rest(summary, _IN_THE_TERMINAL):
        console.print(Text(f"\n{rest}"))
    if summary.unexplained > summary.explained:
        console.print(Text(f"\n{WHY_UNEXPLAINED}", "dim"))
    console.print()
    print_tables(pass_rate_tables(summary.pass_rates, rows=_NAMED + 3, longest=40))


def as_markdown(found: Diagnosed) -> bytes:
    return ("\n\n".join(_markdown_blocks(found)) + "\n").encode()


def _markdown_blocks(found: Diagnosed) -> Iterator[str]:
    summary = found.summary
    first, *others = lead(summary)
    yield f"## Misstep: {first}"
    yield from others
    if summary.by_agent:
        yield f"By agent: {_listed(summary.by_agent)}."
    for rank, pattern in enumerate(summary.patterns[:_IN_MARKDOWN]):
        yield f"### {rank + 1}. {code_span(pattern.title)}"
        facts = {
            "Accounts for": code_span(_share(pattern, summary)),
            "Tasks": _listed(pattern.tasks),
            "Models": _listed(pattern.models),
            "What it is": pattern.description and code_span(pattern.description, _LONGEST_FIX),
            "Suggested fix": code_span(pattern.fix, _LONGEST_FIX),
        }
        yield "\n".join(f"- **{name}:** {text}" for name, text in facts.items() if text)
        examples = (
            f"{number}. {code_span(name)}, step {each.step}, {_BASES[str(each.basis)]}: "
            + code_span(each.reason.replace("`", ""), _LONGEST_REASON)
            for number, (name, each) in enumerate(found.clearest(pattern), 1)
        )
        yield "\n".join(examples)
    if rest := _rest(summary, _IN_MARKDOWN):
        yield rest
    if summary.patterns:
        yield "A step is a message's index in its run, from 0. Quoted text is from the logs."
    if tables := pass_rate_tables(summary.pass_rates):
        yield to_markdown(tables, names_as_code=True).decode().rstrip()


def lead(summary: DiagnosisSummary) -> list[str]:
    if not summary.has_outcomes:
        return [
            f"Errors in {summary.failed:,} of {count(summary.runs, 'run')}",
            "No run has an outcome, so these are the first errors that a judge found. "
            "To diagnose real failures, give --outcomes.",
        ]
    bases = ", ".join(f"{n:,} {_BASES[basis]}" for basis, n in summary.by_basis.items())
    explained = f"{summary.explained:,} of {count(summary.failed, 'failure')} explained"
    told = f"{explained}{f' ({bases})' * bool(bases)}; {summary.unexplained:,} unexplained."
    if summary.unscored:
        told += f" The model gave no answer on {summary.unscored:,}."
    lines = [pass_rate_line(summary.pass_rates), told if summary.failed else "No run failed."]
    if summary.by_blame.keys() - {"agent"} or summary.by_agent:
        shares = [f"the {who} in {n:,}" for who, n in summary.by_blame.items()]
        lines.append(f"To blame: {', '.join(shares)}.")
    return lines


def _share(pattern: Pattern, summary: DiagnosisSummary) -> str:
    noun = "failure" if summary.has_outcomes else "faulty run"
    total = summary.failed
    if list(pattern.datasets.values()) == [pattern.count] and len(summary.failed_by_dataset) > 1:
        [dataset] = pattern.datasets
        total, noun = summary.failed_by_dataset[dataset], f"{one_line(dataset, 60)} {noun}"
    return f"{pattern.count:,} of {count(total, noun)}, in {count(len(pattern.tasks), 'task')}"


def _rest(summary: DiagnosisSummary, shown: int) -> str:
    rest = summary.patterns[shown:]
    runs = count(sum(each.count for each in rest), "run")
    return f"And {count(len(rest), 'smaller pattern')}, with {runs}." if rest else ""


def _listed(counts: dict[str, int]) -> str:
    named = [f"{code_span(name)} ({n:,})" for name, n in list(counts.items())[:_NAMED]]
    return ", ".join(named) + f" and {len(counts) - _NAMED:,} more" * (len(counts) > _NAMED)
