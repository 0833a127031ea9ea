"""Who took each step, where a log says so beside its messages and not in them."""

import re
from collections.abc import Mapping

from misstep.core.trajectory import SPEAKERS_ADDED, Trajectory

# How the OpenAI Agents SDK answers a hand-off. It never names the agent that started.
_HANDED_TO = re.compile(r"""\{["']assistant["']: ?["']([^\n]{1,200})["']\}""")
_FIRST_AGENT = "first agent"


def name_by_source(run: Trajectory, agents: Mapping[str | None, str]) -> Trajectory:
    """`agents` is by a step's `source`. A name in the message itself comes first."""
    if SPEAKERS_ADDED in run.meta or _is_nameless(run):
        _name(run, {step: agents.get(run.messages[step].source) for step in run.steps})
    return run


def name_by_handoffs(run: Trajectory) -> Trajectory:
    handoffs = {
        position: found[1]
        for position, message in enumerate(run.messages)
        if message.role == "tool" and (found := _HANDED_TO.fullmatch(message.content))
    }
    if handoffs and _is_nameless(run):
        agent, names = _FIRST_AGENT, {}
        for position, message in enumerate(run.messages):
            agent = handoffs.get(position, agent)
            if message.role == "assistant":
                names[position] = agent
        _name(run, names)
    return run


def _is_nameless(run: Trajectory) -> bool:
    return not any(run.messages[step].name for step in run.steps)


def _name(run: Trajectory, names: Mapping[int, str | None]) -> None:
    """A single agent stays nameless, so that a judge is asked the same about it."""
    if len(set(filter(None, names.values()))) > 1:
        run.meta[SPEAKERS_ADDED] = True
        for step, name in names.items():
            run.messages[step].name = name or None
