"""Short ways to put questions to a loopback service."""

import asyncio

from misstep.models.chat import ChatRequest, ChatSettings, Turn
from misstep.models.client import ChatClient
from misstep.models.meter import Meter
from tests.loopback import Reply

SCHEMA = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}


def question(text="Which step went wrong?", **fields):
    return ChatRequest("You grade runs.", (Turn("user", text),), **fields)


def connect(server, kind="openai", meter=None, model="judge", **options):
    return ChatClient(f"{kind}:{model}", meter or Meter(), ChatSettings(server.url, **options))


def run(client, work):
    async def main():
        try:
            return await work
        finally:
            await client.close()

    return asyncio.run(main())


def ask(client, request=None, parse=str):
    return run(client, client.ask(request or question(), parse))


def ask_many(client, count, at_once=1, **fields):
    """The text or the exception for each of so many different questions."""

    async def main():
        slots = asyncio.Semaphore(at_once)

        async def one(number):
            async with slots:
                return await client.ask(question(f"Run {number}", **fields), str)

        return await asyncio.gather(*map(one, range(count)), return_exceptions=True)

    return run(client, main())


def error(status, message, headers=None, **fields):
    return Reply(
        status=status, headers=headers or {}, body={"error": {"message": message} | fields}
    )


def gemini_error(status, message, name, *details):
    fields = {"code": status, "message": message, "status": name, "details": details}
    return Reply(status=status, body=[{"error": fields}])


def completion(finish="stop", usage=None, **message):
    return Reply(body={"choices": [{"message": message, "finish_reason": finish}], "usage": usage})


def message(*blocks, usage=None):
    return Reply(body={"content": blocks, "stop_reason": "end_turn", "usage": usage})
