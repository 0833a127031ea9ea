"""A reward model's score for each step: from vLLM, or from a checkpoint in this process."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

from misstep.core.errors import FatalServiceError, UnscoredError
from misstep.core.jsonio import digest
from misstep.judges.base import JudgeOptions
from misstep.judges.prm.families import Family, family_of_checkpoint
from misstep.judges.prm.layouts import Chat, Encoded, Layout, Marked, Part, encode, special_tokens
from misstep.judges.prm.solution import Solution
from misstep.models.batcher import Batcher
from misstep.models.cache import Cache
from misstep.models.local import Checkpoint, libraries
from misstep.models.meter import Meter
from misstep.models.pooling import PoolingClient

_ROUNDING = 0.02
_SEE_THE_GUIDE = "Check --prm-family and the server's --pooler-config (docs/reward-models.md)."

DEFAULT_BATCH_SIZE = 8
_TRIAL = Solution("What is 1 + 1?", ["It is 2."])

T = TypeVar("T")


class ServedScorer:
    """The server tokenises, so this needs neither torch nor transformers."""

    def __init__(self, client: PoolingClient, family: Family, cache: Cache, meter: Meter) -> None:
        self._client = client
        self._family = family
        self._cache = cache
        self._meter = meter

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        return self._client.fingerprint

    async def score(self, solution: Solution) -> list[float]:
        layout = self._family.layout(solution)
        key = digest([self.fingerprint, self._family.name, layout])
        if isinstance(cached := self._cache.get(key), list):
            self._meter.cached_calls += 1
            return cached
        scores = [self._chance(row) for row in await self._step_rows(layout)]
        if not any(map(math.isnan, scores)):
            self._cache.put(key, scores)
        return scores

    def estimate(self, tokens: int) -> None:
        self._client.estimate(tokens)

    async def close(self) -> None:
        self._cache.close()
        await self._client.close()

    async def _step_rows(self, layout: Layout) -> list[Any]:
        if isinstance(layout, Marked):  # The server finds the markers.
            return await self._rows(
                await self._request(layout.whole, "input"), layout.steps, "step"
            )
        requests = [await self._request(part, "prompt") for part in layout.parts]
        encoded = layout.join([await self._client.tokenize(request) for request in requests])
        rows = await self._rows({"input": encoded.tokens}, len(encoded), "token")
        return [rows[position] for position in encoded.positions]

    async def _request(self, part: Part, text_field: str) -> dict[str, Any]:
        if isinstance(part, Chat):
            return {"messages": part.messages, "add_generation_prompt": part.awaits_reply}
        if part.start == "bos" and (bos := await self._client.bos_token()) is not None:
            return {text_field: bos + part.text, "add_special_tokens": False}
        return {text_field: part.text, "add_special_tokens": part.start != "bare"}

    async def _rows(self, request: dict[str, Any], expected: int, unit: str) -> list[Any]:
        if self._family.classes == 1:
            # Nothing in one number shows whether a sigmoid was applied, so we apply it.
            request = {**request, "use_activation": False}
        rows = await self._client.classify(request)
        if len(rows) != expected:
            raise UnscoredError(
                f"the server gave {len(rows)} rows for {expected} {unit}s. {_SEE_THE_GUIDE}"
            )
        return rows

    def _chance(self, row: Any) -> float:
        values = row if isinstance(row, list) else [row]
        if len(values) != self._family.classes:
            raise UnscoredError(
                f"the server gave rows of {len(values)} numbers, not {self._family.classes}. "
                + _SEE_THE_GUIDE
            )
        if not all(type(value) in (int, float) and math.isfinite(value) for value in values):
            return math.nan
        if len(values) == 1:
            return (1 + math.tanh(values[0] / 2)) / 2  # A sigmoid that cannot overflow.
        if abs(sum(values) - 1) > _ROUNDING or not all(0 <= value <= 1 for value in values):
            raise UnscoredError(f"the server gave {values}, not probabilities. {_SEE_THE_GUIDE}")
        return float(values[self._family.good])


class LocalScorer:
    """The model is loaded for the first solution, and kept for as long as the scorer is."""

    def __init__(
        self, checkpoint: Checkpoint, family: Family | None, options: JudgeOptions, meter: Meter
    ) -> None:
        self._checkpoint = checkpoint
        self._family = family
        self._window = options.context_window
        self._meter = meter
        self._model = once(self._load)
        self._batcher = Batcher(self._score_batch, options.batch_size or DEFAULT_BATCH_SIZE)

    @property
    def fingerprint(self) -> Mapping[str, Any]:
        return {**self._checkpoint.fingerprint, "context_window": self._window}

    async def score(self, solution: Solution) -> list[float]:
        scores, tokens = await self._batcher.run(lambda: self._encode(solution))
        self._meter.add(tokens, 0, cost=0)
        return scores

    def estimate(self, tokens: int) -> None:
        self._meter.add(tokens, 0, cost=0)

    async def close(self) -> None:
        """There is no connection to let go of."""

    def _encode(self, solution: Solution) -> Encoded:
        model = self._model()
        encoded, window = model.encode(solution), self._window or model.window
        if window and len(encoded) > window:
            raise UnscoredError(
                f"it takes {len(encoded):,} tokens, and the model's window holds {window:,}"
            )
        return encoded

    def _score_batch(self, batch: list[Encoded]) -> list[tuple[list[float], int]]:
        return list(zip(self._model().score(batch), map(len, batch), strict=True))

    def _load(self) -> "_RewardModel":
        with self._checkpoint.loading():
            family = self._family or family_of_checkpoint(self._checkpoint)
            return _RewardModel(self._checkpoint, family)


class _RewardModel:
    def __init__(self, checkpoint: Checkpoint, family: Family) -> None:
        self._torch, _ = libraries()
        self._family = family
        self._device = checkpoint.device
        self._tokenizer = checkpoint.tokenizer()
        self._special_tokens = special_tokens(self._tokenizer)
        # A trial turns what would fail every record into one failure to load.
        trial = self.encode(_TRIAL)
        self._network = family.load(checkpoint, self._tokenizer)
        self.score([trial])
        config = self._network.config.get_text_config()
        self.window: int | None = getattr(config, "max_position_embeddings", None)

    def encode(self, solution: Solution) -> Encoded:
        return encode(self._family.layout(solution, self._special_tokens), self._tokenizer)

    def score(self, batch: list[Encoded]) -> list[list[float]]:
        torch, width = self._torch, max(map(len, batch))
        # On the right, padding moves no position. A row's own token needs no pad token to exist.
        tokens = [each.tokens + each.tokens[-1:] * (width - len(each)) for each in batch]
        mask = [[1] * len(each) + [0] * (width - len(each)) for each in batch]
        with torch.inference_mode():
            logits = self._network(
                input_ids=torch.tensor(tokens, device=self._device),
                attention_mask=torch.tensor(mask, device=self._device),
                use_cache=False,
            )[0]
            if logits.shape != (len(batch), width, self._family.classes):
                raise UnscoredError(
                    f"it gives {logits.shape[-1]} logits for each token, where the family "
                    f"{self._family.name} has {self._family.classes}"
                )
            rows = logits.float().cpu()
            return [self._chances(rows[row, each.positions]) for row, each in enumerate(batch)]

    def _chances(self, logits: Any) -> list[float]:
        chances = logits.sigmoid() if self._family.classes == 1 else logits.softmax(dim=-1)
        # An overflow would otherwise read as certainty.
        sound = chances[:, self._family.good].where(logits.isfinite().all(dim=-1), math.nan)
        return list(sound.tolist())


def once(load: Callable[[], T]) -> Callable[[], T]:
    """Load on first use. A failure is kept too, so that queued calls do not each try again."""

    @cache
    def outcome() -> T | FatalServiceError:
        try:
            return load()
        except FatalServiceError as error:
            return error

    def loaded() -> T:
        if isinstance(found := outcome(), FatalServiceError):
            raise found
        return found

    return loaded
