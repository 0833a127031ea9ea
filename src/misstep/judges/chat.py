"""What the judges that ask a chat model share: the model, and verdicts keyed on the request."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from misstep.core.errors import UnscoredError
from misstep.core.trajectory import Trajectory
from misstep.judges.base import Connect, Judge, JudgeOptions, Traits
from misstep.masking import Masker
from misstep.models.backends import VARIABLES
from misstep.models.chat import ChatModel, ChatSettings
from misstep.models.client import ChatClient
from misstep.models.command_chat import CommandChatClient
from misstep.models.local import Checkpoint, LocalModel
from misstep.models.local_chat import LocalChatClient
from misstep.models.meter import Meter

SAMPLING_TEMPERATURE = 0.7
"""For votes, where the default would otherwise be greedy."""


class ChatJudge(Judge):
    role = "chat"

    def __init__(self, spec: str, options: JudgeOptions, meter: Meter) -> None:
        self.name = spec
        self._options, self._meter = options, meter
        self._client = chat_client(spec, options, meter)
        if isinstance(self._client, LocalChatClient):
            self.traits = Traits(keyed_on_request=True, holds_weights=True, variables=("HF_TOKEN",))
        elif isinstance(self._client, CommandChatClient):
            self.traits = Traits(calls_service=True, costs_money=True, keyed_on_request=True)
        else:
            self.traits = Traits(
                calls_service=True,
                costs_money=True,
                can_use_processes=True,
                can_batch=True,
                keyed_on_request=True,
                variables=VARIABLES[spec.partition(":")[0]],
            )

    @abstractmethod
    def prompt(self, trajectory: Trajectory) -> object:
        """What the model is sent about this run, as JSON."""

    def request(self, trajectory: Trajectory) -> object:
        """No code and no template is in it: only a change in what is sent is paid for."""
        try:
            return [self._how_asked, trajectory.steps, self.prompt(trajectory)]
        except UnscoredError:  # The rubric fails on this run, which `judge` will report.
            return super().request(trajectory)

    def local_models(self) -> list[LocalModel]:
        return [self._client.as_run()] if isinstance(self._client, LocalChatClient) else []

    def reconnect(self, connect: Connect) -> None:
        if self.traits.can_batch:
            self._client = connect(self.name, self._meter, _settings(self._options))

    async def close(self) -> None:
        await self._client.close()

    @cached_property
    def _how_asked(self) -> Mapping[str, Any]:
        return {**self._client.fingerprint, "votes": self._options.votes}


def chat_client(spec: str, options: JudgeOptions, meter: Meter) -> ChatModel:
    settings = _settings(options)
    kind, _, name = spec.partition(":")
    if kind == "command":
        return CommandChatClient(name, meter, settings, Masker(options.mask).text)
    if kind != "hf":
        return ChatClient(spec, meter, settings)
    if options.votes > 1 and options.temperature is None:
        settings = replace(settings, temperature=SAMPLING_TEMPERATURE)
    checkpoint = Checkpoint(
        name, trust_remote_code=options.trust_remote_code, device=options.device
    )
    return LocalChatClient(checkpoint, meter, settings)


def _settings(options: JudgeOptions) -> ChatSettings:
    return ChatSettings(**{name: getattr(options, name) for name in ChatSettings.__struct_fields__})
