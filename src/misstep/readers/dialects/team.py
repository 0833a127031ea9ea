"""A team's chat, in which the role is a speaker's name, or says nothing of who is an agent.

Magentic-One writes roles such as "Orchestrator (-> WebSurfer)". AutoGen 0.2 and AG2 write one
member's view: it is the `assistant`, and every other member is a `user` with a `name`.
"""

import re
from collections.abc import Iterator
from typing import Any

from misstep.readers.dialects.content import said_text
from misstep.readers.shapes import Json, as_text, objects, role_of

_NOTED = re.compile(r"([^()]+) (\(.+\))")
_PERSON = re.compile(r"(user|human|admin)([ _-]?(proxy|admin|user))?([ _-]?agent)?", re.IGNORECASE)
_ROLES = {"system", "developer", "user", "human", "assistant", "tool", "function", ""}
# What other logs call the usual roles. To take these for speakers would make steps of results.
_OTHER_ROLES = re.compile(
    r"ai|agent|bot|chatbot|gpt|model|customer|client|ipython|env(ironment)?|observation"
    r"|action|thought|reasoning|(tool|function)[ _-]?(call|use|result|response|output)s?"
)


def recognises(items: list[Any]) -> bool:
    """Only on a sure sign, since several people may talk to one assistant too."""
    messages = objects(items)
    roles = set(map(role_of, messages))
    if names := roles - _ROLES:
        is_team = len(names) > 1 or any(map(_NOTED.fullmatch, names))
        return is_team and not any(map(_OTHER_ROLES.fullmatch, names))
    said = [each for each in messages if role_of(each) in ("user", "assistant")]
    if not said or not all(each.get("name") or each.get("tool_calls") for each in said[1:]):
        return False
    others = {as_text(each.get("name")) for each in said[1:] if role_of(each) == "user"}
    own = {as_text(each.get("name")) for each in said if role_of(each) == "assistant"}
    agents = {name for name in others if not _is_person(name)}
    return bool(agents) and (
        not own
        or not own.isdisjoint(agents)
        or any(map(_is_person, own))
        or (role_of(said[0]) == "assistant" and len(agents) > 1)
        or any(map(_is_autogens, messages))
    )


def _is_autogens(message: Json) -> bool:
    text = as_text(message.get("content"))
    return (
        "tool_responses" in message or text.startswith("exitcode: ") or text.endswith("TERMINATE")
    )


def _is_person(name: str) -> bool:
    return bool(_PERSON.fullmatch(name))


def as_chat(items: list[Json]) -> Iterator[Json]:
    """The first to speak sets the task. After that, all but people are agents."""
    has_task = False
    for item in items:
        role = role_of(item)
        if results := objects(item.get("tool_responses")):
            yield from ({"source": item.get("source")} | each for each in results)
        elif role in ("system", "developer", "tool", "function"):
            yield item
        else:
            message = spoken(item)
            is_viewpoint = role in _ROLES or item.get("name")
            if not has_task and is_viewpoint and not item.get("tool_calls"):
                message["role"] = "user"
            has_task = True
            yield message


def spoken(item: Json) -> Json:
    """The message as its speaker's. A note beside the name, such as "(thought)", opens the text."""
    role = role_of(item)
    if role in ("", "system", "developer", "tool", "function"):
        return item
    is_named = item.get("name") and not _NOTED.fullmatch(role)
    name = as_text(item["name" if is_named else "role"]).strip()
    content = item.get("content")
    if content == "None" and item.get("tool_calls"):
        content = None  # AG2 prints it.
    if noted := _NOTED.fullmatch(name):
        name, content = noted[1], f"{noted[2]}\n{said_text(content)}"
    role = "user" if _is_person(name) and not item.get("tool_calls") else "assistant"
    has_name = name not in _ROLES or is_named
    return item | {"role": role, "name": name if has_name else None, "content": content}


def agent_of(speaker: str) -> str:
    """The name without its note."""
    noted = _NOTED.fullmatch(speaker.strip())
    return noted[1] if noted else speaker.strip()
