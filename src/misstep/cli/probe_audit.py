import typer

from misstep.cli import flags
from misstep.cli.output import Exit, print_json, tell
from misstep.cli.probe_run import AcceptedOnly


def audit(
    *,
    data: flags.ProbeData = None,
    task: flags.ProbeTasks = None,
    accepted_only: AcceptedOnly = False,
    json: flags.Json = False,
) -> None:
    """See how far a guesser gets that never reads the questions."""
    from misstep.cli.reading import Skips
    from misstep.pages.tables import print_tables
    from misstep.probes.audit import audit_set
    from misstep.probes.audit_tables import audit_tables
    from misstep.probes.loading import load_questions

    questions = load_questions(data, task or (), on_skip=Skips(), accepted_only=accepted_only)
    for note in questions.review.notes():
        tell(f"note: {note}.")
    result = audit_set(questions.tasks, pool=not questions.official)
    if json:
        print_json({"tasks": result.tasks, "pooled": result.pooled, "review": questions.review})
    else:
        print_tables(audit_tables(result))
    raise typer.Exit(Exit.INCOMPLETE if questions.skipped else Exit.DONE)
