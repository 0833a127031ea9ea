"""An audit of a question set, as tables."""

from misstep.pages.tables import NOTHING, Table, percent, with_interval
from misstep.probes.audit import SetAudit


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
