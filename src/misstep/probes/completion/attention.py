"""Attention for pieces of many prompts, laid end to end in one row with no padding.

transformers lets a caller supply the attention function, so all else is the model's own code.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

Numbers = NDArray[np.int64]

NAME = "misstep_packed"

_MOST_QUERIES = 256
"""In a group. More would waste work above the diagonal, and memory on the mask."""
# Costs as measured on a CPU, where one query against one key is 1.
_COST_OF_FETCHING_A_KEY = 6
_COST_OF_A_CALL = 1500
_PAIRS_WORTH_A_SECOND_CALL = 2**16
_UNSUPPORTED = ("sliding_window", "softcap", "s_aux", "position_bias")

# Unlike the public function, it also gives the logarithm of each softmax's denominator.
_cpu_kernel: Any = getattr(torch, "_scaled_dot_product_flash_attention_for_cpu", None)


@dataclass(frozen=True)
class Span:
    """The last `length` tokens of a text whose tokens have these slots."""

    slots: Numbers
    length: int

    @property
    def start(self) -> int:
        return len(self.slots) - self.length


class KVCache:
    """Each layer's keys and values, by slot."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._layers: list[list[torch.Tensor]] = []

    @property
    def bytes_per_slot(self) -> int:
        return sum(table[0].nbytes for layer in self._layers for table in layer)

    def write(self, layer: int, slots: torch.Tensor, *states: torch.Tensor) -> list[torch.Tensor]:
        """Keep a layer's new keys and values, and return all that it has."""
        rows = [state[0].transpose(0, 1) for state in states]
        if layer == len(self._layers):
            self._layers.append([new.new_empty(self._capacity, *new.shape[1:]) for new in rows])
        for table, new in zip(self._layers[layer], rows, strict=True):
            table.index_copy_(0, slots, new)
        return self._layers[layer]


class _Group:
    """Spans that attend in one call, to one copy of the keys that they share."""

    def __init__(self, spans: Sequence[Span], slots: Numbers, device: torch.device) -> None:
        self.queries = sum(span.length for span in spans)
        self._spans = spans
        self._device = device
        # Where each key stands in each span's text. One that is not in it comes after the end.
        positions = np.full((len(spans), len(slots)), np.iinfo(np.int64).max)
        for own, span in zip(positions, spans, strict=True):
            own[np.searchsorted(slots, span.slots)] = np.arange(len(span.slots))
        seen_by_all = (positions < [[span.start] for span in spans]).all(axis=0)
        order = np.argsort(~seen_by_all, kind="stable")
        self._common = int(seen_by_all.sum())
        """How many keys come before every span. They are put first."""
        self._slots = torch.from_numpy(slots[order]).to(device)
        self._positions = torch.from_numpy(positions[:, order]).to(device)
        self._masks: dict[tuple[int, int], torch.Tensor] = {}

    def attend(
        self, query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float | None
    ) -> torch.Tensor:
        """`query` is [heads, tokens, width], and the result [tokens, heads, width]."""
        heads, key_heads = len(query), keys.shape[1]
        # Heads that share keys become further queries, so keys are neither repeated nor reread.
        query = query.reshape(1, key_heads, -1, query.shape[-1])
        keys, values = (
            table.index_select(0, self._slots).transpose(0, 1)[None] for table in (keys, values)
        )
        can_split = _cpu_kernel and self._device.type == "cpu" and keys.shape == values.shape
        if can_split and self.queries * self._common >= _PAIRS_WORTH_A_SECOND_CALL:
            output = self._attend_in_two(query, keys, values, scale)
        else:
            mask = self._mask(query, first_key=0)
            output = scaled_dot_product_attention(query, keys, values, mask, scale=scale)
        return output.reshape(heads, self.queries, -1).transpose(0, 1)

    def _attend_in_two(
        self, query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, scale: float | None
    ) -> torch.Tensor:
        """A mask slows the kernel, and the common keys need none. Their softmaxes are joined."""
        cut = self._common
        common, common_mass = _cpu_kernel(query, keys[:, :, :cut], values[:, :, :cut], scale=scale)
        rest, rest_mass = _cpu_kernel(
            query,
            keys[:, :, cut:],
            values[:, :, cut:],
            attn_mask=self._mask(query, cut),
            scale=scale,
        )
        share = torch.sigmoid(rest_mass - common_mass)[..., None]
        return torch.lerp(common.float(), rest.float(), share).to(query.dtype)

    def _mask(self, query: torch.Tensor, first_key: int) -> torch.Tensor:
        folds = query.shape[2] // self.queries
        if (folds, first_key) not in self._masks:
            hidden = torch.cat(
                [
                    keys > torch.arange(span.start, len(span.slots), device=self._device)[:, None]
                    for span, keys in zip(self._spans, self._positions[:, first_key:], strict=True)
                ]
            )
            mask = query.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
            self._masks[folds, first_key] = mask.repeat(folds, 1)
        return self._masks[folds, first_key]


class Packing:
    """One forward pass. A span may rest on slots that an earlier span fills in the same pass."""

    def __init__(self, spans: Sequence[Span], cache: KVCache, device: torch.device) -> None:
        self._cache = cache
        self._layer = 0
        self._groups = [_Group(members, slots, device) for members, slots in _grouped(spans)]
        written = np.concatenate([span.slots[span.start :] for span in spans])
        self._written = torch.from_numpy(written).to(device)

    def attend(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float | None
    ) -> torch.Tensor:
        keys, values = self._cache.write(self._layer, self._written, key, value)
        self._layer += 1
        queries = torch.split(query[0], [group.queries for group in self._groups], dim=1)
        parts = zip(self._groups, queries, strict=True)
        return torch.cat([group.attend(own, keys, values, scale) for group, own in parts])[None]


def _grouped(spans: Sequence[Span]) -> Iterator[tuple[list[Span], Numbers]]:
    """Neighbours go together when the keys that they share outweigh those masked from them."""
    members: list[Span] = []
    slots, queries = np.zeros(0, dtype=np.int64), 0
    for span in _pieces(spans):
        merged = np.union1d(slots, span.slots)
        apart = _cost(queries, slots) + _cost(span.length, span.slots)
        together = queries + span.length
        if members and (together > _MOST_QUERIES or _cost(together, merged) > apart):
            yield members, slots
            members, merged, together = [], np.sort(span.slots), span.length
        members.append(span)
        slots, queries = merged, together
    yield members, slots


def _pieces(spans: Sequence[Span]) -> Iterator[Span]:
    for span in spans:
        for start in range(span.start, len(span.slots), _MOST_QUERIES):
            slots = span.slots[: start + _MOST_QUERIES]
            yield Span(slots, len(slots) - start)


def _cost(queries: int, slots: Numbers) -> int:
    return _COST_OF_A_CALL + len(slots) * (queries + _COST_OF_FETCHING_A_KEY)


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    *,
    packing: Packing,
    scaling: float | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    if attention_mask is not None or any(options.get(name) is not None for name in _UNSUPPORTED):
        raise NotImplementedError(f"{type(module).__name__} is not plain causal attention")
    return packing.attend(query, key, value, scaling), None


AttentionInterface.register(NAME, _attend)
