"""Numbers in memory that processes share. They can be read when their writer is stuck or dead."""

import mmap
import os
import sys
import tempfile
from typing import IO, TypeAlias

Cells: TypeAlias = "memoryview[float]"


def new_cells(count: int) -> IO[bytes]:
    """A nameless file of `count` zeros, whose descriptor can be sent to another process."""
    if sys.platform == "linux":
        file: IO[bytes] = os.fdopen(os.memfd_create("frhpc-cells"), "r+b")
    else:
        file = tempfile.TemporaryFile()  # noqa: SIM115
    file.truncate(8 * count)
    return file


def open_cells(descriptor: int) -> Cells:
    """They stay valid after the descriptor is closed."""
    return memoryview(mmap.mmap(descriptor, 0)).cast("d")
