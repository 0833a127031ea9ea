"""The words of members' reasons, counted."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

_WORD = re.compile(r"[^\W\d_]{2,}")
# A term that under a fifth of the members use is noise, and would double the time to fit.
_LEAST_SHARE_OF_MEMBERS = 0.2


@dataclass(frozen=True)
class Words:
    counts: sparse.csr_array
    """A row for each thing that was explained: how many members used each term for it."""
    terms: Sequence[str]
    """Words, and pairs of words."""

    @classmethod
    def of(cls, rows: Iterable[Sequence[str]]) -> Self:
        """Each row holds every member's reason for one thing."""
        columns: dict[str, int] = {}
        cells: list[int] = []
        counts: list[int] = []
        row_ends = [0]
        for reasons in rows:
            used: Counter[str] = Counter()
            for reason in filter(None, reasons):
                words = _WORD.findall(reason.lower())
                used.update({*words, *map(" ".join, pairwise(words))})
            fewest = _LEAST_SHARE_OF_MEMBERS * len(reasons)
            kept = [term for term, count in used.items() if count >= fewest]
            cells += [columns.setdefault(term, len(columns)) for term in kept]
            counts += map(used.__getitem__, kept)
            row_ends.append(len(cells))
        matrix = (np.array(counts, dtype=float), np.array(cells, dtype=np.int64), row_ends)
        return cls(sparse.csr_array(matrix, shape=(len(row_ends) - 1, len(columns))), list(columns))

    def take(self, rows: NDArray[np.bool_]) -> Self:
        return type(self)(self.counts[rows], self.terms)

    def blank(self) -> Self:
        return type(self)(self.counts[:, :0], ())

    def among(self, vocabulary: Sequence[str]) -> sparse.csr_array:
        """The columns for these terms, each row scaled to length 1."""
        wanted = {term: column for column, term in enumerate(vocabulary)}
        found = [(own, wanted[term]) for own, term in enumerate(self.terms) if term in wanted]
        picks = tuple(np.array(found, dtype=np.int64).reshape(-1, 2).T)
        shape = (len(self.terms), len(vocabulary))
        chosen = self.counts @ sparse.csr_array((np.ones(len(found)), picks), shape=shape)
        # Sums must not depend on the order in which a set gave its terms.
        chosen.sort_indices()
        norms = np.sqrt(chosen.power(2).sum(axis=1))
        return sparse.csr_array(sparse.diags_array(1 / np.maximum(norms, 1e-9)) @ chosen)
