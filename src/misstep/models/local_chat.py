"""A chat model in this process."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from threading import TIMEOUT_MAX, Event, Timer
from typing import Any

from jinja2 import TemplateError
from msgspec.structs import replace

from misstep.core.errors import FatalServiceError, MisstepError, UnscoredError
from misstep.core.jsonio import digest, printable
from misstep.models.chat import (
    BadReplyError,
    ChatModel,
    ChatRequest,
    ChatSettings,
    ContextOverflowError,
    Ending,
    Reply,
    Settings,
    Turn,
    cap_within,
)
from misstep.models.local import Checkpoint, LocalModel, libraries
from misstep.models.meter import Meter
from misstep.models.tokens import Usage


class LocalChatClient(ChatModel):
    """Making one loads nothing, and the weights stay on disk until a reply is not in the cache."""

    def __init__(self, checkpoint: Checkpoint, meter: Meter, settings: ChatSettings) -> None:
        temperature = settings.temperature or 0
        if temperature < 0:
            raise MisstepError(f"--temperature must be 0 or more, not {temperature}")
        super().__init__(meter, replace(settings, temperature=temperature))
        self._checkpoint = checkpoint
        self._generator = Generator(checkpoint, self._settings)
        # One thread does all the work, so its queue is the queue for the model.
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._failure: FatalServiceError | None = None

    @property
    def reply_cap(self) -> int:
        """A small model may never stop by itself, so there is always a cap."""
        return self._settings.max_tokens or cap_within(self.known_window())

    def as_run(self) -> LocalModel:
        return self._checkpoint.as_run(batch_size=1)

    def known_window(self) -> int | None:
        return self._settings.context_window or self._checkpoint.window

    async def close(self) -> None:
        await super().close()
        self._thread.submit(self._generator.unload)
        self._failure = None

    def _identity(self) -> dict[str, Any]:
        return self._checkpoint.fingerprint

    def _meter_estimate(self, request: ChatRequest, output_tokens: int) -> None:
        self._meter.add(len(self._generator.encode(request)), output_tokens, 0.0)

    async def _complete_reply(self, request: ChatRequest) -> str:
        stop = Event()
        try:
            return await asyncio.wrap_future(self._thread.submit(self._answer, request, stop))
        finally:
            stop.set()  # If the job was cancelled, the thread is still writing.

    def _answer(self, request: ChatRequest, stop: Event) -> str:
        if self._failure:  # Those in the queue must not each try to load it again.
            raise self._failure
        try:
            prompt, window = self._generator.encode(request), self.known_window()
            space = window - len(prompt) if window else self.reply_cap
            if space <= 0:
                sizes = f"{len(prompt):,} tokens, for a window of {window:,}"
                raise ContextOverflowError(f"the prompt is too long: {sizes}", window)
            self._generator.load()
        except FatalServiceError as error:
            self._failure = error
            raise
        reply = self._generate(request, prompt, min(space, self.reply_cap), stop)
        self._meter.add(reply.usage.input, reply.usage.output, 0.0)
        if reply.ending is Ending.COMPLETE:
            return reply.text
        if stop.is_set():
            raise UnscoredError(
                f"no reply within the deadline of {self._settings.deadline:g} s (--deadline)."
            )
        if space < self.reply_cap:
            raise ContextOverflowError(f"the reply {Ending.WINDOW_FULL.value}", window)
        raise BadReplyError(f"the reply {Ending.CUT_OFF.value}", cut_off=True)

    def _generate(self, request: ChatRequest, prompt: list[int], most: int, stop: Event) -> Reply:
        """The deadline starts here, so neither the queue nor loading uses it up."""
        deadline = Timer(min(self._settings.deadline, TIMEOUT_MAX), stop.set)
        deadline.start()
        try:
            return self._generator.generate(request, prompt, most, stop)
        finally:
            deadline.cancel()


class Generator:
    """Writes replies one at a time. Every call here blocks."""

    def __init__(self, checkpoint: Checkpoint, settings: Settings) -> None:
        self._checkpoint = checkpoint
        self._settings = settings
        self._model: Any = None

    def load(self) -> None:
        if self._model is None:
            self._model = self._checkpoint.model()

    def unload(self) -> None:
        self._model = None

    def encode(self, request: ChatRequest) -> list[int]:
        """Only the chat template writes special tokens. In a message they are plain text."""
        try:
            return self._encode(request, self._takes_system)
        except (TemplateError, ValueError) as error:
            raise UnscoredError(f"the model's chat template failed: {error}") from None

    def generate(self, request: ChatRequest, prompt: list[int], most: int, stop: Event) -> Reply:
        """Up to `most` tokens. Setting `stop` ends it after the token in hand."""
        torch, _ = libraries()
        ids = torch.tensor([prompt], device=self._model.device)
        own = self._model.generation_config.eos_token_id
        ends = {*(own if isinstance(own, list) else [own]), self._tokenizer.eos_token_id} - {None}
        gpus = [] if ids.device.type == "cpu" else [ids.device]
        try:
            # Each vote has a seed of its own, and the host program's random state is left alone.
            with torch.inference_mode(), torch.random.fork_rng(gpus, device_type=ids.device.type):
                torch.manual_seed(int(digest(request)[:15], 16))
                output = self._model.generate(
                    input_ids=ids,
                    attention_mask=torch.ones_like(ids),
                    max_new_tokens=most,
                    eos_token_id=sorted(ends) or None,
                    stopping_criteria=[lambda *_, **__: stop.is_set()],
                    **self._decoding(),
                )
        except torch.OutOfMemoryError:
            raise UnscoredError(f"{len(prompt):,} tokens do not fit the device's memory") from None
        written = output[0, len(prompt) :].tolist()
        ended = written[-1] in ends
        # Special tokens are kept, since some models mark their thinking with them.
        text = self._tokenizer.decode(written[:-1] if ended else written)
        ending = Ending.COMPLETE if ended else Ending.CUT_OFF
        return Reply(text, ending, usage=Usage(len(prompt), len(written)))

    def _decoding(self) -> dict[str, Any]:
        if temperature := self._settings.temperature:
            return {"do_sample": True, "num_beams": 1, "temperature": float(temperature)}
        # A checkpoint's own settings may ask for any of these.
        return {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0}

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = self._checkpoint.tokenizer()
        if not tokenizer.chat_template:
            raise FatalServiceError(
                f"{self._checkpoint.name} has no chat template, so it is probably a base model. "
                "Name its instruction-tuned version."
            )
        if not hasattr(tokenizer, "sanitize_control_tokens"):
            raise FatalServiceError(
                "this transformers cannot keep special tokens out of messages: "
                "run pip install --upgrade transformers"
            )
        return tokenizer

    @cached_property
    def _takes_system(self) -> bool:
        """Some templates refuse a system message, and some drop it without a word."""
        probe = ChatRequest("zebra", (Turn("user", "Hello"),))
        try:
            return probe.system in self._tokenizer.decode(self._encode(probe, as_system=True))
        except TemplateError:
            with self._checkpoint.loading():
                self._encode(probe, as_system=False)
            return False

    def _encode(self, request: ChatRequest, as_system: bool) -> list[int]:
        turns: list[tuple[str, str]] = [(turn.role, turn.text) for turn in request.turns]
        if request.system and as_system:
            turns.insert(0, ("system", request.system))
        elif request.system:
            turns[0] = ("user", f"{request.system}\n\n{turns[0][1]}")
        effort = self._settings.reasoning_effort
        thinking = {"reasoning_effort": effort, "enable_thinking": effort != "none"}
        ids: list[int] = self._tokenizer.apply_chat_template(
            [{"role": role, "content": printable(text)} for role, text in turns],
            add_generation_prompt=True,
            sanitize_control_tokens=True,
            return_dict=False,
            **(thinking if effort else {}),
        )
        return ids
