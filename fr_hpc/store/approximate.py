"""The approximate index: faiss's inverted lists of 4-bit codes, a sixteenth of the vectors' size.

It only proposes candidates. They are scored from the vectors themselves, so scores are exact.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fr_hpc.store.arrays import Array, Vectors, read_arrays, write_arrays
from fr_hpc.store.manifest import damaged

# faiss needs this many to train on, and below it exact search is as quick.
LEAST_CHUNKS = 2000
_SAMPLES_A_LIST = 50
# A query reads this many lists, or this share of them if that is more. It keeps recall above 0.95.
_LEAST_PROBES = 96
_PROBED_SHARE = 0.03


def write_index(path: Path, blocks: Sequence[Vectors]) -> None:
    import faiss

    chunks, dimensions = sum(map(len, blocks)), blocks[0].shape[1]
    lists = min(2 * math.isqrt(chunks), chunks // _SAMPLES_A_LIST)
    codes = dimensions if dimensions % 2 else dimensions // 2
    # For unit vectors, distance gives the cosine's order, and suffers less from the codes' errors.
    index = faiss.index_factory(dimensions, f"IVF{lists},PQ{codes}x4fs", faiss.METRIC_L2)
    random = np.random.default_rng(0)
    share = _SAMPLES_A_LIST * lists / chunks
    index.train(np.concatenate([block[random.random(len(block)) < share] for block in blocks]))
    for block in blocks:
        index.add(block)
    write_arrays(path, {"faiss": faiss.serialize_index(index)})


class ApproximateIndex:
    def __init__(self, path: Path, parts: int) -> None:
        self.parts = parts
        self._path = path
        self._content = read_arrays(path)["faiss"]

    def candidates(self, queries: Vectors, k: int) -> Array:
        """More than k chunk numbers for each query, as the codes rank them only roughly."""
        return np.asarray(self._index.search(queries, 3 * k + 20)[1])

    @cached_property
    def _index(self) -> Any:
        import faiss

        try:
            index = faiss.deserialize_index(self._content)
        except RuntimeError as error:
            raise damaged(self._path, error) from None
        index.nprobe = max(_LEAST_PROBES, int(_PROBED_SHARE * index.nlist))
        return index
