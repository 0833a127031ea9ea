"""Printing and saving a scorecard, for every command that makes one."""

from collections.abc import Container

from misstep.cli.flags import ScoreOutputs
from misstep.cli.output import print_json, save, tell
from misstep.evaluation.error_tables import diagnosis_tables
from misstep.evaluation.score_tables import csv_rows, leaderboard_tables
from misstep.evaluation.scoring import Scored
from misstep.masking import Masking
from misstep.pages.tables import print_tables, to_csv, to_latex, to_markdown


def show_scorecard(
    scored: Scored, outputs: ScoreOutputs, mask: Masking, told: Container[str] = ()
) -> None:
    """`told` are the notes that the terminal has shown already, as warnings."""
    card = scored.card
    tables = leaderboard_tables(card) + (diagnosis_tables(card) if outputs.diagnose else [])
    if outputs.json:
        print_json(card)
    else:
        print_tables(tables, (note for note in card.notes if note not in told))
    if outputs.csv:
        save(outputs.csv, to_csv(csv_rows(card)))
    if outputs.markdown:
        save(outputs.markdown, to_markdown(tables, card.notes))
    if outputs.latex:
        save(outputs.latex, to_latex(tables, card.notes))
    if outputs.html:
        from misstep.evaluation.leaderboard import write_leaderboard

        write_leaderboard(scored, outputs.html, mask=mask)
        tell(f"Wrote {outputs.html}")
