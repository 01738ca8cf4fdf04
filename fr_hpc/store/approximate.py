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
_ID_BYTES = 8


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
    apart = _take_lists(index)
    write_arrays(path, {"faiss": faiss.serialize_index(index), **apart})


def _take_lists(index: Any) -> dict[str, Array]:
    """Empty the index, and return its lists laid out as faiss's OnDiskInvertedLists reads them.

    faiss copies the lists of a fast-scan index into every process that opens it. Kept apart, they
    can be mapped. Each list is its codes and then its ids, both padded to whole blocks.
    """
    import faiss

    lists = index.invlists
    sizes = np.array([lists.list_size(number) for number in range(index.nlist)], "<i8")
    capacities, starts = _places(index, sizes)
    content = np.zeros(starts[-1], np.uint8)
    for number in np.flatnonzero(sizes).tolist():
        codes = faiss.rev_swig_ptr(
            lists.get_codes(number), int(capacities[number] * index.code_size)
        )
        ids = faiss.rev_swig_ptr(lists.get_ids(number), int(sizes[number]))
        both = np.concatenate([codes, ids.view(np.uint8)])
        content[starts[number] : starts[number] + len(both)] = both
    index.reset()
    return {"list_sizes": sizes, "lists": content}


def _attach_lists(index: Any, sizes: Array, content: Array) -> None:
    import faiss

    lists = faiss.OnDiskInvertedLists(index.nlist, index.code_size, "")
    lists.lists.clear()
    capacities, starts = _places(index, sizes)
    for place in np.column_stack([sizes, capacities, starts[:-1]]).tolist():
        one = faiss.OnDiskOneList()
        one.size, one.capacity, one.offset = place
        lists.lists.push_back(one)
    lists.ptr, lists.prefetch_nthread = faiss.swig_ptr(content), 0
    lists.this.disown()  # its destructor would unmap memory that is not its own
    index.replace_invlists(lists, False)
    index.ntotal = int(sizes.sum())


def _places(index: Any, sizes: Array) -> tuple[Array, Array]:
    """How many chunks each list has room for, and the byte at which it starts."""
    capacities = sizes + -sizes % index.bbs
    return capacities, np.cumsum([0, *capacities * (index.code_size + _ID_BYTES)])


class ApproximateIndex:
    def __init__(self, path: Path, parts: int) -> None:
        self.parts = parts
        self._path = path
        self._arrays = read_arrays(path)
        self.is_mapped = "lists" in self._arrays  # release 0.1.0 left them inside the index

    def candidates(self, queries: Vectors, k: int) -> Array:
        """More than k chunk numbers for each query, as the codes rank them only roughly."""
        return np.asarray(self._index.search(queries, 3 * k + 20)[1])

    @cached_property
    def _index(self) -> Any:
        import faiss

        try:
            index = faiss.deserialize_index(self._arrays["faiss"])
        except RuntimeError as error:
            raise damaged(self._path, error) from None
        if self.is_mapped:
            _attach_lists(index, self._arrays["list_sizes"], self._arrays["lists"])
        index.nprobe = max(_LEAST_PROBES, int(_PROBED_SHARE * index.nlist))
        return index
