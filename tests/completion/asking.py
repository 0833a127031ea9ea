"""Blocking doors to a completer. Each asks all its prompts at once, and then closes it."""

import asyncio

from misstep.core.errors import UnscoredError
from misstep.models.meter import Meter
from misstep.probes.completion import Prompt, load_completer


def never(_):
    return False


def load(spec, meter=None, **options):
    return load_completer(spec, meter or Meter(), **{"cache": False, **options})


def complete(completer, texts, most=6, decided=never, shared=0):
    return _ask(
        completer, lambda text: completer.complete(Prompt(text, shared), most, decided), texts
    )


def likelihoods(completer, texts, options):
    return _ask(completer, lambda text: completer.likelihoods(Prompt(text), options), texts)


def _ask(completer, call, texts):
    """An unscored prompt gives its error in place of an answer."""

    async def one(text):
        try:
            return await call(text)
        except UnscoredError as error:
            return error

    async def main():
        calls = [asyncio.create_task(one(text)) for text in texts]
        try:
            return await asyncio.gather(*calls)
        finally:
            # One that went on would open a connection after the completer is closed.
            for each in calls:
                each.cancel()
            await asyncio.gather(*calls, return_exceptions=True)
            await completer.close()

    return asyncio.run(main())
