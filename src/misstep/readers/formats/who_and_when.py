"""Who&When: a team's failed run, with the step and the agent that decided the failure."""

from misstep.core.errors import RecordError
from misstep.core.trajectory import Trajectory
from misstep.readers.dialects import team
from misstep.readers.formats import chat
from misstep.readers.records import located
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_id, as_index, as_text, joined_id


def _parse(record: Json) -> Trajectory:
    rest = dict(record)
    history = located(rest.pop("history", None), "history")
    step = as_index(rest.pop("mistake_step", None), "`mistake_step`")
    if step is not None and step >= len(history):
        raise RecordError(f"`mistake_step` is {step}, but `history` has {len(history)} messages")
    half = "generated" if any(each.get("name") for each in history) else "hand-crafted"
    task = as_id(rest.pop("question_ID", None))
    run = chat.parse(
        rest
        | {
            # The halves share their tasks, as they do their file names.
            "record_id": joined_id(half, task) if task else None,
            "task_id": task,
            # One for one: a generated run opens with an agent's message, which may be the mistake.
            "messages": list(map(team.spoken, history)),
            "final_label": -1,
            "half": half,
            "decisive_step": step,
        },
        tags="executed",
    )
    run.meta["decisive_agent"] = team.agent_of(as_text(run.meta.pop("mistake_agent", None))) or None
    question = as_text(record.get("question")).strip()
    if question not in run.messages[0].content:
        # A message of its own would move every step.
        run.messages[run.steps[0]].session_state = as_text({"task": question})
    return run


FORMAT = Format(lambda record: record.keys() >= {"history", "question", "mistake_step"}, _parse)
