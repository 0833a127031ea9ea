"""PRM800K's raw rows: a solution in which each step has rated alternatives.

The path that the labeller followed is one run. Each other rated alternative is a run too, which
ends with it and labels nothing else, so that no rating counts twice.
"""

from collections.abc import Iterable, Iterator

from misstep.core.errors import RecordError
from misstep.readers.formats import solution
from misstep.readers.records import Record
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_index, as_list, as_object, as_text, fields

_TESTS_OF_LABELLERS = ("is_quality_control_question", "is_initial_screening_question")
_UNFINISHED = ("bad_problem", "give_up")


def _recognises(record: Json) -> bool:
    return "problem" in fields(record.get("question")) and "steps" in fields(record.get("label"))


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    return (path for record in records for path in record.split(_paths))


def _paths(row: Json) -> list[Json]:
    question, label = row["question"], row["label"]
    followed: list[Json] = []
    branches: list[list[Json]] = []
    for step in as_list(label["steps"], "`steps`"):
        chosen, others = _choice(as_object(step, "a step"))
        context = [{"text": each.get("text")} for each in followed]
        branches += ([*context, other] for other in others if _rating(other) is not None)
        if chosen is None:
            break
        followed.append(chosen)
    is_test = any(row.get(name) is True for name in _TESTS_OF_LABELLERS)
    is_trusted = not is_test and label.get("finish_reason") not in _UNFINISHED
    return [
        {
            "problem": question["problem"],
            "answer": question.get("ground_truth_answer"),
            "steps": [each.get("text") for each in path],
            "step_labels": {
                str(index): _rating(each) for index, each in enumerate(path, 1) if is_trusted
            },
            "labelled_by": "person",
        }
        for path in filter(None, [followed, *branches])
    ]


def _choice(step: Json) -> tuple[Json | None, list[Json]]:
    """The completion that was followed, if any was, and the others."""
    given = as_list(step.get("completions"), "`completions`")
    completions = [as_object(each, "a completion") for each in given]
    index = as_index(step.get("chosen_completion"), "`chosen_completion`")
    if index is not None:
        if index >= len(completions):
            raise RecordError(f"`chosen_completion` is {index}, of {len(completions)} completions")
        return completions.pop(index), completions
    # In phase 1, a labeller who liked none wrote a right step.
    written = step.get("human_completion")
    text = written.get("text") if isinstance(written, dict) else as_text(written)
    return ({"text": text, "rating": 1} if text else None), completions


def _rating(completion: Json) -> object:
    return None if completion.get("flagged") is True else completion.get("rating")


FORMAT = Format(_recognises, solution.parse, _runs)
