"""What the agent is asked to do. A task is a JSON object, which its environment gets whole."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.text import read_text


class Task(Struct, frozen=True):
    id: str
    prompt: str
    """The user's first message. Without one, the simulated user writes it."""
    user_script: str
    fields: dict[str, Any]

    @property
    def reference(self) -> dict[str, Any] | None:
        """All that the agent was not shown."""
        hidden = {k: v for k, v in self.fields.items() if k not in ("task_id", "prompt")}
        return hidden or None


def read_nonempty(path: Path) -> str:
    try:
        text = read_text(path)
    except UnicodeError:
        raise MisstepError(f"{path} is not UTF-8 text: save it as that") from None
    if not text.strip():
        raise MisstepError(f"{path} is empty")
    return text


def read_tasks(path: Path) -> list[Task]:
    """JSON lines, or one JSON list."""
    return _checked(_records(read_nonempty(path), path), str(path))


def given_tasks(tasks: object, where: str) -> list[Task]:
    """An environment's own, passed through JSON so that they are stored as they are used."""
    try:
        listed = jsonio.loads(jsonio.dumps(tasks))
    except (TypeError, ValueError) as error:
        raise MisstepError(f"{where} must be a list of JSON objects: {error}") from None
    return _checked(_numbered(listed if isinstance(listed, list) else [listed], where), where)


def chosen_tasks(tasks: list[Task], ids: list[str]) -> list[Task]:
    known = [task.id for task in tasks]
    if unknown := [id for id in ids if id not in known]:
        raise MisstepError(f"no task has the id {unknown[0]!r}. The first are {known[:12]}")
    return [task for task in tasks if not ids or task.id in ids]


def _records(text: str, path: Path) -> Iterator[tuple[str, object]]:
    is_list = text.lstrip().startswith("[")
    for number, line in enumerate([text] if is_list else text.split("\n"), 1):
        where = str(path) if is_list else f"{path}:{number}"
        if line.strip():
            try:
                value = jsonio.loads(line)
            except ValueError as error:
                advice = "Give one JSON task on each line, or one JSON list."
                raise MisstepError(f"{where} is not JSON ({error}). {advice}") from None
            yield from _numbered(value, where) if is_list else [(where, value)]


def _numbered(values: list[object], where: str) -> Iterator[tuple[str, object]]:
    return ((f"{where}[{position}]", value) for position, value in enumerate(values))


def _checked(records: Iterable[tuple[str, object]], source: str) -> list[Task]:
    tasks: dict[str, Task] = {}
    for where, record in records:
        task = _task(record, where)
        if tasks.setdefault(task.id, task) is not task:
            raise MisstepError(f"{where}: another task has the id {task.id!r}. Give each its own")
    if not tasks:
        raise MisstepError(f"{source} holds no tasks")
    return list(tasks.values())


def _task(record: object, where: str) -> Task:
    if not isinstance(record, Mapping):
        raise MisstepError(f"{where}: a task is an object, with `task_id` and `prompt`")
    id, texts = record.get("task_id"), [record.get(k) or "" for k in ("prompt", "user_script")]
    if type(id) not in (str, int) or id == "":
        raise MisstepError(f"{where}: the task needs a `task_id`, as text or a whole number")
    if not all(isinstance(text, str) for text in texts) or not "".join(texts).strip():
        raise MisstepError(f"{where}: the task needs a `prompt` or a `user_script`, as text")
    return Task(str(id), texts[0].strip(), texts[1].strip(), dict(record))
