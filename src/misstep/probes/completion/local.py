"""A base model in this process: text to tokens and back, around the thread that runs it."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from misstep.core.errors import FatalServiceError, UnscoredError
from misstep.core.jsonio import printable
from misstep.models.local import Checkpoint, LocalModel
from misstep.models.meter import Meter
from misstep.probes.completion.base import (
    DEFAULT_BATCH_SIZE,
    Completion,
    Decided,
    Likelihoods,
    Prompt,
    prompt_budget,
    split_options,
    without_middle,
)
from misstep.probes.completion.jobs import Generation, Job, Scoring

if TYPE_CHECKING:
    from misstep.probes.completion.engine import Engine

T = TypeVar("T")

_PROMPTS_TO_SORT = 256


class LocalCompleter:
    """One thread does all the work, so neither the model nor its tokenizer needs a lock."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        meter: Meter,
        dtype: str | None,
        batch_size: int | None,
        context_window: int | None,
    ) -> None:
        self.concurrency = max(_PROMPTS_TO_SORT, 2 * (batch_size or 0))
        self._checkpoint = checkpoint
        self._meter = meter
        self._dtype = dtype
        self._batch_size = batch_size or DEFAULT_BATCH_SIZE
        self._window = context_window
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="misstep-model")
        self._engine: Engine | None = None
        self._failure: FatalServiceError | None = None
        self._working = False

    @cached_property
    def fingerprint(self) -> dict[str, Any]:
        dtype = self._dtype or self._checkpoint.usual_dtype
        return self._checkpoint.fingerprint | {"dtype": dtype, "window": self._window}

    def as_run(self) -> LocalModel:
        return self._checkpoint.as_run(self._batch_size, self.fingerprint["dtype"])

    async def complete(self, prompt: Prompt, max_tokens: int, decided: Decided) -> Completion:
        def enough(written: list[int]) -> bool:
            text = self._decode(written)
            # A character can take several tokens, and reads as U+FFFD until its last.
            return not text.endswith("\ufffd") and decided(text)

        (whole,) = await self._encode([prompt.text])
        tokens = await self._on_thread(self._fit, prompt, whole, max_tokens)
        job = Generation(tokens, max_tokens, await self._on_thread(self._ends), enough)
        written = await self._run(job)
        self._meter.add(len(tokens), len(written), 0.0)
        text = await self._on_thread(self._decode, written)
        return Completion(text, len(tokens), len(tokens) < len(whole))

    async def likelihoods(self, prompt: Prompt, options: Sequence[str]) -> Likelihoods:
        whole, tails, _ = await split_options(prompt.text, options, self._encode)
        context = await self._on_thread(self._fit, prompt, whole, max(map(len, tails), default=0))
        by_stem = defaultdict(list)
        for tail in tails:
            by_stem[tail[:-1]].append(tail)
        jobs = [Scoring([*context, *stem], alike) for stem, alike in by_stem.items()]
        scores: dict[tuple[int, ...], float] = {}
        for job, figures in zip(jobs, await asyncio.gather(*map(self._run, jobs)), strict=True):
            scores.update(zip(job.tails, figures, strict=True))
        self._meter.add(len(context), 0, 0.0)
        return Likelihoods(
            [scores[tail] for tail in tails], len(context), len(context) < len(whole)
        )

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._unload))

    async def _on_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        def guarded() -> T:
            if self._failure:  # Those in the queue must not each try to load it again.
                raise self._failure
            try:
                return work(*arguments)
            except FatalServiceError as error:
                self._failure = error
                raise

        return await asyncio.wrap_future(self._thread.submit(guarded))

    async def _run(self, job: Job) -> Any:
        try:
            await self._on_thread(self._add, job)
            return await asyncio.wrap_future(job.result)
        finally:
            job.result.cancel()

    def _add(self, job: Job) -> None:
        self._load().add(job)
        if not self._working:
            self._working = True
            self._thread.submit(self._work)

    def _work(self) -> None:
        """Each step goes to the back of the thread's queue, so new prompts join between steps."""
        self._working = bool(self._engine and self._engine.jobs)
        if self._engine and self._working:
            self._engine.step()
            self._thread.submit(self._work)

    def _load(self) -> "Engine":
        if self._engine is None:
            model = self._checkpoint.model(dtype=self.fingerprint["dtype"])
            from misstep.probes.completion.engine import Engine

            self._engine = Engine(model, self._batch_size)
            if not self._engine.is_packing:
                self._batch_size = 1
        return self._engine

    def _unload(self) -> None:
        for job in self._engine.jobs if self._engine else []:
            job.result.cancel()
        self._engine = self._failure = None

    @cached_property
    def _tokenizer(self) -> Any:
        return self._checkpoint.tokenizer()

    async def _encode(self, texts: list[str]) -> list[list[int]]:
        texts = list(map(printable, texts))
        return await self._on_thread(lambda: list(self._tokenizer(texts)["input_ids"]))

    def _ends(self) -> set[int]:
        return self._load().ends | {self._tokenizer.eos_token_id}

    def _decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True))

    def _fit(self, prompt: Prompt, tokens: list[int], reply: int) -> list[int]:
        if not tokens:
            raise UnscoredError("the prompt is empty")
        window = self._window or self._checkpoint.window
        budget = prompt_budget(window, reply)
        prompt.check_cut(len(tokens) > budget)
        return without_middle(tokens, budget)
