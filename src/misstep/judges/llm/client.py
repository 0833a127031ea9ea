"""From a judge's SPEC and options to its chat model, served or local."""

from msgspec.structs import replace

from misstep.judges.base import JudgeOptions
from misstep.judges.deferral import deferring_client
from misstep.models.chat import ChatSettings
from misstep.models.client import ChatClient
from misstep.models.local import Checkpoint
from misstep.models.local_chat import LocalChatClient
from misstep.models.meter import Meter

SAMPLING_TEMPERATURE = 0.7
"""For votes, where the default would otherwise be greedy."""


def chat_client(spec: str, options: JudgeOptions, meter: Meter) -> ChatClient | LocalChatClient:
    given = {name: getattr(options, name) for name in ChatSettings.__struct_fields__}
    settings = ChatSettings(**given)
    kind, _, name = spec.partition(":")
    if kind != "hf":
        return (deferring_client.get() or ChatClient)(spec, meter, settings)
    if options.votes > 1 and options.temperature is None:
        settings = replace(settings, temperature=SAMPLING_TEMPERATURE)
    checkpoint = Checkpoint(
        name, trust_remote_code=options.trust_remote_code, device=options.device
    )
    return LocalChatClient(checkpoint, meter, settings)
