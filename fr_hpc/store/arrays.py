"""Named arrays in one file, used in place: a magic word, a JSON header, then the arrays."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from fr_hpc.files import publishing
from fr_hpc.store.manifest import MAPPED_FROM_BYTES, damaged

Array = NDArray[Any]
Vectors = NDArray[np.float32]

_MAGIC = b"frhpc-arrays"
_HEADER_AT = len(_MAGIC) + 4
_ALIGNMENT = 64


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    header = orjson.dumps([[name, each.dtype.str, each.shape] for name, each in arrays.items()])
    with publishing(path) as file:
        file.write(_MAGIC + len(header).to_bytes(4, "little") + header)
        for array in arrays.values():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(array.reshape(-1).view(np.uint8).data)


def read_arrays(path: Path) -> dict[str, Array]:
    content = _map(path)
    if content[: len(_MAGIC)] != _MAGIC:
        raise damaged(path, "it is not a file of a store")
    at = _HEADER_AT + int.from_bytes(content[len(_MAGIC) : _HEADER_AT], "little")
    arrays = {}
    try:
        for name, dtype, shape in orjson.loads(content[_HEADER_AT:at]):
            at += -at % _ALIGNMENT
            arrays[name] = np.frombuffer(content, dtype, math.prod(shape), at).reshape(shape)
            at += arrays[name].nbytes
    except (ValueError, TypeError):
        raise damaged(path, "it is cut short or garbled") from None
    return arrays


def _map(path: Path) -> memoryview:
    if (size := path.stat().st_size) < MAPPED_FROM_BYTES:
        spacious = np.empty(size + _ALIGNMENT, np.uint8)  # faiss needs its codes aligned
        content = spacious[-spacious.ctypes.data % _ALIGNMENT :][:size].data
        with path.open("rb") as small:
            return content[: small.readinto(content)].toreadonly()
    # Python's own mmap holds a descriptor for each file, and a big store has more than the limit.
    import pyarrow

    with pyarrow.memory_map(str(path)) as file:
        return memoryview(file.read_buffer()).cast("B")
