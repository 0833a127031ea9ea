"""Tables of text, for a terminal, Markdown, LaTeX or a spreadsheet. Names in them are untrusted."""

import csv
import io
import re
import shutil
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich import table as rich_table
from rich.console import Console
from rich.text import Text

from misstep.pages.wording import one_line, visible

NOTHING = "\N{EN DASH}"

_MARKDOWN = re.compile(r"[\\`*|<>\[\]&~$#@]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # A bracket that opens a row would be read as an argument of the line break before it.
    "[": "{[}",
    "]": "{]}",
    "“": "``",
    "”": "''",
    NOTHING: "--",
}
# What a spreadsheet would run as a formula, or turn into a number or a date.
_NOT_TEXT = re.compile(r"\s*[=+\-@]|[\t\r]|(?:[\d\s.,:/%-]+(?:e[+-]?\d+)?|true|false)$", re.I)


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """How many columns, from the left, hold names. The rest hold figures."""
    note: str = ""


def percent(rate: float | None, digits: int = 1, sign: str = "") -> str:
    return NOTHING if rate is None else f"{100 * rate:{sign}.{digits}f}"


def with_interval(
    rate: float | None, interval: tuple[float, float] | None, digits: int = 1, sign: str = ""
) -> str:
    ends = interval and f" [{', '.join(percent(end, 1, sign) for end in interval)}]"
    return percent(rate, digits, sign) + (ends or "")


def coefficient(value: float | None, interval: tuple[float, float] | None, digits: int = 2) -> str:
    """A figure that is no percentage, such as a correlation."""
    ends = interval and " [{:.2f}, {:.2f}]".format(*interval)
    return NOTHING if value is None else f"{value:.{digits}f}{ends or ''}"


def print_tables(tables: Iterable[Table], notes: Iterable[str] = ()) -> None:
    for table in tables:
        print_table(table)
        print()
    for note in notes:
        print(_wrapped(note))


def print_table(table: Table) -> None:
    # Wide enough that no figure is ever cut to fit.
    console = Console(width=1000, highlight=False)
    drawn = rich_table.Table(box=None, pad_edge=False, header_style="underline")
    for column, name in enumerate(table.header):
        drawn.add_column(Text(one_line(name)), justify=_side(table, column))  # type: ignore[arg-type]
    for row in table.rows:
        drawn.add_row(*(Text(one_line(cell)) for cell in row))
    console.print(Text(one_line(table.title), "bold"), drawn, sep="\n")
    if table.note:
        console.print(Text(_wrapped(table.note), "dim"))


def _wrapped(note: str) -> str:
    return textwrap.fill(visible(note), min(shutil.get_terminal_size((100, 24)).columns, 100))


def code_span(text: str, limit: int = 200) -> str:
    """A code span: the one place where GitHub links no @mention, issue number or address."""
    # Renderers disagree about escaped bars in a table, so a look-alike stands in.
    line = one_line(text, limit).replace("|", "\N{BROKEN BAR}")
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"


def to_markdown(
    tables: Iterable[Table], notes: Iterable[str] = (), *, names_as_code: bool = False
) -> bytes:
    """`names_as_code` is for names that come from a log, which must not turn into links."""

    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", one_line(text, 1000))

    blocks = []
    for table in tables:
        rule = [":--" if _side(table, n) == "left" else "--:" for n in range(len(table.header))]
        names = table.text_columns if names_as_code else 0
        rows = ([*map(code_span, row[:names]), *map(escape, row[names:])] for row in table.rows)
        lines = (f"| {' | '.join(row)} |" for row in (map(escape, table.header), rule, *rows))
        blocks += [f"### {escape(table.title)}", "\n".join(lines), escape(table.note)]
    blocks.append("\n".join(f"- {escape(note)}" for note in notes))
    return ("\n\n".join(filter(None, blocks)) + "\n").encode()


def to_latex(tables: Iterable[Table], notes: Iterable[str] = ()) -> bytes:
    """The notes go in the first table's caption, so that they reach the paper with its figures."""

    def escape(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in one_line(text, 1000))

    lines = [r"% Needs \usepackage{booktabs}."]
    for position, table in enumerate(tables):
        caption = [f"{table.title}.", table.note, *(() if position else notes)]
        header, *rows = (
            " & ".join(map(escape, row)) + r" \\" for row in (table.header, *table.rows)
        )
        columns = "".join(_side(table, column)[0] for column in range(len(table.header)))
        lines += [
            r"\begin{table}[htbp]\centering\small",
            rf"\caption{{{' '.join(map(escape, filter(None, caption)))}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    return ("\n".join(lines) + "\n").encode()


def to_csv(rows: Iterable[Sequence[str | float | None]]) -> bytes:
    """Numbers stay numbers and text stays text. Excel needs the byte-order mark to see UTF-8."""

    def cell(value: str | float | None) -> str | float | None:
        if not isinstance(value, str):
            return value
        return ("'" if _NOT_TEXT.match(value) else "") + visible(value)

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _side(table: Table, column: int) -> str:
    return "left" if column < table.text_columns else "right"
